"""The ways in which a dino recipe can look at a photo."""

from dataclasses import dataclass
from itertools import product

from corr_demo.errors import CorrDemoError

OPTIONS: dict[str, tuple[str | int, ...]] = {
    "frame": ("subject", "whole"),
    "layers": ("last", "mixed"),
    "resolution": (224, 336, 448),
}


@dataclass(frozen=True)
class Encoding:
    """How a gallery's photos and its queries go through the network. The defaults are the usual way.

    Attributes:
        frame: "subject" for a crop around what the photo shows, or "whole" for all of the photo.
        layers: "last" for the network's last block, or "mixed" to add earlier ones, which see more of the texture.
        resolution: The side, in pixels, of the square that the frame is resized to.
    """

    frame: str = "subject"
    layers: str = "last"
    resolution: int = 224

    def __post_init__(self) -> None:
        for name, options in OPTIONS.items():
            if (value := getattr(self, name)) not in options:
                raise CorrDemoError(f"{name} must be {', '.join(map(str, options))} or auto, not {value!r}")
        object.__setattr__(self, "resolution", int(self.resolution))  # NumPy's numbers are not JSON

    def __str__(self) -> str:
        frame = "the subject" if self.frame == "subject" else "the whole photo"
        return f"{frame} at {self.resolution} px, {'last layer' if self.layers == 'last' else 'mixed layers'}"

    @classmethod
    def every(cls) -> list["Encoding"]:
        return [cls(**dict(zip(OPTIONS, values, strict=True))) for values in product(*OPTIONS.values())]  # type: ignore[arg-type]
