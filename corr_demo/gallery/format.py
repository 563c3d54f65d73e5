"""A gallery's files and their contents. docs/gallery-format.md describes the format."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from corr_demo.common.digests import digest, file_digest, to_json
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.edits import Edits, parse_edits
from corr_demo.gallery.index import Index

FORMAT = "corr-demo-gallery"
VERSION = 5
MANIFEST = "manifest.json"
SHARD_PARTS = ("patches", "descriptions", "photos")
# Every other file lies in its kind's folder, named by a hash, so a new build never rewrites what a manifest lists.
_TENSOR_FILES = (*SHARD_PARTS, "checksums", "matcher", "metric", "familiarity", "linear", "backbone")
SUFFIXES = dict.fromkeys(_TENSOR_FILES, ".safetensors") | {
    "index": ".json",
    "fitted": ".json",
    "edits": ".json",
    "credits": ".csv",
    "search": ".faiss",
}
_NAME_PATTERN = "[0-9a-f]" * 64  # both a glob and a regular expression


def file_pattern(kind: str) -> str:
    return f"{kind}/{_NAME_PATTERN}{SUFFIXES[kind]}"


FILE_PATTERNS = [MANIFEST, *map(file_pattern, SUFFIXES)]


def file_path(folder: Path, kind: str, name: str) -> Path:
    if not re.fullmatch(_NAME_PATTERN, name):  # so that a downloaded manifest cannot reach outside its folder
        raise ValueError(f"{name!r} is not a hash")
    return folder / f"{kind}/{name}{SUFFIXES[kind]}"


def part_with(key: str) -> str:
    """Return which of a shard's files holds the tensor called `key`."""
    if key in ("sha256", "sizes", "jpegs", "offsets"):
        return "photos"
    return "descriptions" if key == "descriptions" else "patches"


def shard_parts(patches: bool) -> tuple[str, ...]:
    return tuple(part for part in SHARD_PARTS if patches or part != "descriptions")


def shard_name(fingerprint: str, hashes: Iterable[str], *, patches: bool) -> str:
    return digest("".join([fingerprint, "" if patches else "no patches", *hashes]).encode())


def load_shard(folder: Path, name: str, *, patches: bool) -> dict[str, Tensor]:
    """Load the tensors of a shard's files, memory-mapped."""
    files = (load_file(file_path(folder, part, name)) for part in shard_parts(patches))
    return {key: tensor for tensors in files for key, tensor in tensors.items()}


def own_files(folder: Path) -> Iterator[Path]:
    """Yield the files that a build wrote, whether or not a manifest lists them."""
    for kind, suffix in SUFFIXES.items():
        yield from (path for path in (folder / kind).glob(f"*{suffix}") if re.fullmatch(_NAME_PATTERN, path.stem))


def is_built(folder: Path) -> bool:
    """Return whether a build has written to the folder, even if it never finished."""
    return any(own_files(folder))


def read_index(folder: Path, name: str) -> Index:
    index = Index(**json.loads(file_path(folder, "index", name).read_bytes()))
    if not len(index.sources) == len(index.labels) == len(index.rows):
        raise ValueError("its index has lists of different lengths")
    return index


def read_edits(folder: Path, manifest: "Manifest") -> Edits:
    return parse_edits(file_path(folder, "edits", manifest.edits).read_bytes()) if manifest.edits else ()


@dataclass(frozen=True)
class RecipeRecord:
    """How a manifest describes its recipe."""

    name: str
    backbone: str
    short_side: int | None
    crop: int
    grid: int
    settings: dict[str, Any]
    encoding: dict[str, Any] | None = None  # None for the recipe's usual one


@dataclass(frozen=True)
class Manifest:
    recipe: RecipeRecord
    fingerprint: str  # a hash of everything that determines a photo's features
    backbone_sha256: str
    matcher_name: str
    matcher_backbone_sha256: str
    matcher: str  # from here to `searches`, the values are hashes that name files
    index: str
    fitted: str
    credits: str | None
    shards: list[str]
    metric: str | None = None
    familiarity: str | None = None
    searches: dict[str, str] = field(default_factory=dict)  # compressed indexes, for "embeddings" and "metric"
    compress: bool | None = None  # what the owner asked for; None leaves it to the gallery's size
    patches: bool = True  # whether the shards have patch features
    linear: str | None = None  # the linear baseline's file; None if the network's own classifier is used
    backbone: str | None = None  # weights that the owner supplied
    k: int | None = None  # what the owner asked for; None leaves it to the build
    asked: dict[str, Any] = field(default_factory=dict)  # the same for the encoding's fields and `whole_photo`
    whole_photo: float | None = None  # the share that goes with a chosen encoding
    changes: int | None = None  # the photos that have come or gone since it was chosen; None if it never was
    recalibrated: int | None = None  # on how many photos, since it was built
    fitted_by_build: str | None = None  # what `fitted` was before that
    edits: str | None = None  # the file that records them
    unfitted: list[int] = field(default_factory=list)  # the photos that have been added or relabelled since the fit
    edited: dict[str, int] = field(default_factory=dict)  # how many photos each class has gained or lost since then
    version: int = VERSION

    @property
    def has_checksums(self) -> bool:
        return self.version > 4

    @property
    def files_of_a_shard(self) -> tuple[str, ...]:
        return shard_parts(self.patches) + (("checksums",) if self.has_checksums else ())

    def files(self, folder: Path) -> set[Path]:
        parts = [(part, shard) for part in self.files_of_a_shard for shard in self.shards]
        return {file_path(folder, kind, name) for kind, name in self._hashed_files() + parts}

    def check(self, folder: Path) -> None:
        """Raise ValueError if a file is missing, or if any but a shard's does not match the hash in its name.

        This also keeps a link from passing some other file off as the gallery's.
        """
        if missing := [path for path in self.files(folder) if not path.is_file()]:
            raise ValueError(f"{min(missing).relative_to(folder)} is missing")
        if changed := self.changed_files(folder):
            raise ValueError(f"{changed[0].relative_to(folder)} has been changed")

    def changed_files(self, folder: Path) -> list[Path]:
        """Return the files that are missing or do not match the hash in their names. Shards are not checked."""
        paths = (file_path(folder, kind, name) for kind, name in self._hashed_files())
        return [path for path in paths if not path.is_file() or file_digest(path) != path.stem]

    def _hashed_files(self) -> list[tuple[str, str]]:
        kinds = (kind for kind in SUFFIXES if kind not in (*SHARD_PARTS, "checksums", "search"))
        singles = [(kind, getattr(self, kind)) for kind in kinds] + [("fitted", self.fitted_by_build)]
        return [each for each in singles if each[1] is not None] + [("search", name) for name in self.searches.values()]

    def serialise(self) -> bytes:
        return to_json({"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        content = json.loads((folder / MANIFEST).read_bytes())
        if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
            raise CorrDemoError(f"{folder} is not a gallery: its {MANIFEST} belongs to something else")
        if (version := content["version"]) not in range(1, VERSION + 1):
            raise CorrDemoError(
                f"{folder} has gallery format {version}, and this release reads up to {VERSION}; upgrade corr-demo"
            )
        return cls(recipe=RecipeRecord(**content.pop("recipe")), **content)
