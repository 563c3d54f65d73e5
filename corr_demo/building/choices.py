"""Settle a build's options. Any that the owner leaves out keeps the value that the gallery already has."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from corr_demo.classify.recipe import Recipe
from corr_demo.classify.settings import given
from corr_demo.common.bundled import MATCHER_WEIGHTS
from corr_demo.common.digests import file_digest
from corr_demo.errors import CorrDemoError, choose
from corr_demo.gallery.format import Manifest, file_path
from corr_demo.models import inaturalist
from corr_demo.models.encoding import OPTIONS, Encoding
from corr_demo.persistence import asked_k
from corr_demo.recipes import DEFAULT_RECIPE, RECIPES

_BUNDLED = "bundled"

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Choices:
    recipe: Recipe  # including the chosen backbone
    weights: bytes | None  # the backbone's weights, if timm does not have them
    matcher: Path
    k: int | None  # None leaves it to the build
    compress: bool | None
    patches: bool
    asked: dict[str, Any]  # the encoding's fields and the `whole_photo` that the owner has fixed
    changes: int | None  # since an earlier build chose the others; None if they are yet to be chosen
    whole_photo: float | None  # the share that that build chose

    @property
    def fixed_encoding(self) -> dict[str, Any]:
        return {name: value for name, value in self.asked.items() if name in OPTIONS}


def settle_choices(
    folder: Path,
    previous: Manifest | None,
    *,
    recipe: str | None,
    backbone: PathLike | None,
    matcher: PathLike | None,
    k: int | Literal["auto"] | None,
    compress: bool | None,
    patches: bool | None,
    **choosable: Any,
) -> Choices:
    """Fill in each option that is None from the `previous` build. A new recipe brings its own backbone.

    The `choosable` options are those that a build can choose by itself, which "auto" asks it to do afresh.
    """
    chosen, weights = choose("recipe", recipe or (previous.recipe if previous else DEFAULT_RECIPE).name, RECIPES), None
    if backbone:
        name, weights = _backbone(os.fspath(backbone))
        chosen = chosen.with_backbone(name)
    elif previous and previous.recipe.name == chosen.name:
        chosen = chosen.with_backbone(previous.recipe.backbone)
        weights = _stored(folder, "backbone", previous.backbone).read_bytes() if previous.backbone else None
    if previous:
        if not matcher and previous.matcher != file_digest(MATCHER_WEIGHTS):
            matcher = _stored(folder, "matcher", previous.matcher)
        k = asked_k(folder, previous) if k is None else k
        compress = previous.compress if compress is None else compress
        patches = previous.patches if patches is None else patches
    matcher_file = MATCHER_WEIGHTS if not matcher or matcher == _BUNDLED else Path(matcher).expanduser()
    asked = dict(previous.asked) if previous else {}
    if not chosen.encoder.encoding:  # those that were fixed for another recipe do not apply
        asked = {name: value for name, value in asked.items() if name not in OPTIONS}
    asked |= given(**choosable)
    asked = {name: value for name, value in asked.items() if value != "auto"}
    changes = share = None
    if previous and (previous.recipe.name, previous.recipe.backbone) == (chosen.name, chosen.encoder.backbone):
        chosen = chosen.with_fixed(previous.recipe.encoding or {})
        if "auto" not in choosable.values():
            changes, share = previous.changes, previous.whole_photo
    chosen = chosen.with_fixed({name: value for name, value in asked.items() if name in OPTIONS})
    checked = asdict(chosen.settings.replace(whole_photo=asked.get("whole_photo")))
    checked |= asdict(chosen.encoder.encoding or Encoding())
    asked, k = {name: checked[name] for name in sorted(asked)}, None if k == "auto" else k
    return Choices(chosen, weights, matcher_file, k, compress, patches is not False, asked, changes, share)


def _backbone(name_or_file: str) -> tuple[str, bytes | None]:
    """Return the name that a recipe uses for the backbone, and its weights if timm does not have them."""
    path = Path(name_or_file).expanduser()
    if path.is_file():
        return inaturalist.NAME, inaturalist.converted(path)
    if path.suffix.lower() in (".pth", ".pt") or name_or_file == inaturalist.NAME:
        raise CorrDemoError(f"No iNaturalist checkpoint at {path}; name the file that you downloaded")
    return name_or_file, None


def _stored(folder: Path, kind: str, name: str) -> Path:
    """Return the path of the gallery's copy of its backbone or matcher. Raise if that copy is damaged."""
    if not (path := file_path(folder, kind, name)).is_file() or file_digest(path) != name:
        raise CorrDemoError(f"The gallery's copy of its {kind} is damaged; pass --{kind} again")
    return path
