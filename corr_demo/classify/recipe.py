"""What a recipe is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from corr_demo.classify.scoring.scorer import Scorer
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Aggregator
from corr_demo.errors import CorrDemoError
from corr_demo.models.encoders import EncoderConfig
from corr_demo.models.encoding import Encoding


@dataclass(frozen=True)
class Recipe:
    """The encoder computes features, the scorer ranks candidates, and the aggregator gives class probabilities."""

    name: str
    encoder: EncoderConfig
    scorer: type[Scorer]
    aggregator: type[Aggregator]
    settings: Settings  # where fitting starts from

    @property
    def grid(self) -> int:
        """The patches along each side of a frame."""
        return self.encoder.grid

    @property
    def span(self) -> int:
        """The patches along each side of a box."""
        return self.scorer.span

    @property
    def finds_subject(self) -> bool:
        """Whether the frame follows the photo's subject, or a focus, and is not a fixed crop."""
        return self.encoder.kind.finds_subject

    @property
    def sees_anywhere(self) -> bool:
        """Whether any point of a photo can be in focus."""
        return self.encoder.kind.short_side is None

    def with_encoding(self, encoding: Encoding | None) -> "Recipe":
        return self if encoding is None else replace(self, encoder=self.encoder.with_encoding(encoding))

    def with_fixed(self, fixed: Mapping[str, Any]) -> "Recipe":
        """Change the named fields of the recipe's encoding."""
        if not fixed:
            return self
        if self.encoder.encoding is None:
            raise CorrDemoError(f"The {self.name} recipe has no choice of {' or '.join(fixed)}")
        return self.with_encoding(replace(self.encoder.encoding, **fixed))

    def with_backbone(self, backbone: str) -> "Recipe":
        return replace(self, encoder=replace(self.encoder, backbone=backbone))

    def needs_matcher(self, methods: Sequence[str]) -> bool:
        """Tell whether a photo needs the matcher's descriptions for any of these methods."""
        return any(method in self.scorer.matcher_methods for method in methods)

    def can_focus(self, method: str) -> bool:
        """Tell whether a method takes a focus. kNN does only if the embedding can follow it, and `linear` never."""
        return method in ("emd", "chm") or (method == "knn" and self.encoder.kind.has_attention)

    def check(self, settings: Settings, photos: int) -> None:
        """Raise if a gallery of so many photos cannot be asked with these settings."""
        if settings.n > photos:
            raise CorrDemoError(f"n ({settings.n}) cannot exceed the gallery's {photos} photos")
        if settings.boxes > (cells := (self.grid // self.span) ** 2):
            raise CorrDemoError(f"boxes ({settings.boxes}) cannot exceed a photo's {cells} cells")

    def settings_for(self, labels: Sequence[str], k: int | None, *, to_the_letter: bool = True) -> Settings:
        """Suit the recipe's settings to a gallery with these labels. `k` is what its owner asked for."""
        if len(classes := set(labels)) < 2:
            found = f"only {min(classes)!r}" if classes else "none"
            raise CorrDemoError(f"A gallery needs readable photos of at least 2 classes, and this source has {found}")
        if k is not None and k > (n := min(self.settings.n, len(labels))):
            raise CorrDemoError(
                f"k ({k}) cannot exceed the {n} candidates that this gallery offers; pass a lower --k, or auto"
            )
        return self.aggregator.settings_for(labels, self.settings, k, to_the_letter=to_the_letter)
