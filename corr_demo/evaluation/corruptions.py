"""ImageNet-C's Gaussian noise and blur (Hendrycks and Dietterich, ICLR 2019)."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from corr_demo.errors import CorrDemoError
from corr_demo.images.photos import Photo

SHORT_SIDE = 256
_LONGEST_SIDE = 4096
# The standard deviation at each severity. That of noise is for values from 0 to 1, and that of blur is in pixels.
_DEVIATIONS = {"noise": (0.08, 0.12, 0.18, 0.26, 0.38), "blur": (1, 2, 3, 4, 6)}


def at_imagenet_scale(photo: Photo) -> Image.Image:
    """Resize a photo to the scale that the severities are defined at. A network would shrink away finer noise."""
    scale = min(SHORT_SIDE / min(photo.size), _LONGEST_SIDE / max(photo.size))
    width, height = (max(round(side * scale), 1) for side in photo.size)
    return photo.image.resize((width, height), Image.Resampling.BILINEAR)


@dataclass(frozen=True)
class Corruption:
    """Noise and blur, each with a severity from 1 to 5, or 0 for none. Blur is applied first, as in a camera."""

    noise: int = 0
    blur: int = 0

    def __post_init__(self) -> None:
        for name, severity in vars(self).items():
            if severity not in range(len(_DEVIATIONS[name]) + 1):
                raise CorrDemoError(f"{name} must be a severity from 1 to 5, or 0 for none, not {severity!r}")

    def __call__(self, photo: Photo) -> Photo:
        """Return the corrupted photo. Its pixels seed the noise, so that it is the same in every run."""
        if not (self.noise or self.blur):
            return photo
        pixels = np.asarray(at_imagenet_scale(photo))
        values = pixels / 255
        if self.blur:
            values = gaussian_filter(values, _DEVIATIONS["blur"][self.blur - 1], mode="nearest", axes=(0, 1))
        if self.noise:
            random = np.random.default_rng(crc32(pixels.tobytes()))
            values += random.normal(0, _DEVIATIONS["noise"][self.noise - 1], values.shape)
        return Photo(Image.fromarray((values.clip(0, 1) * 255).round().astype(np.uint8)), photo.size)
