"""Test photos, each with all the labels that are right for it."""

import json
import os
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import eq
from pathlib import Path, PurePosixPath

from corr_demo.common.numbering import grouped
from corr_demo.datasets.names import imagenet_names, labels_among, path_spelling
from corr_demo.datasets.photos import LabelledPhoto, spread_sample
from corr_demo.datasets.sources import SourceLike, list_any_photos, list_photos, name_of
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.gallery import Gallery

_VALIDATION_PHOTO = re.compile(r"ILSVRC2012_val_(\d{8})", re.IGNORECASE)


@dataclass(frozen=True)
class GroundTruth:
    truths: dict[LabelledPhoto, tuple[str, ...]]  # each photo's right labels, as the gallery spells them
    classes: set[str]  # the classes of the whole source, even if only a sample is tested
    unlabelled: int = 0  # how many photos were left out because the gallery has none of their labels

    @property
    def photos(self) -> list[LabelledPhoto]:
        return list(self.truths)

    @classmethod
    def of(
        cls,
        source: SourceLike,
        gallery: Gallery,
        *,
        limit: int | None = None,
        labels: str | os.PathLike[str] | None = None,
    ) -> "GroundTruth":
        """List a source's test photos with their labels. A `labels` file overrides them for the photos it names."""
        photos = list_any_photos(source, gallery.classes) if labels else list_photos(source, "test", gallery.classes)
        given = _read_labels(Path(labels).expanduser(), photos, gallery.classes) if labels else {}
        own = labels_among({photo.label for photo in photos}, gallery.classes)
        if unknown := sorted({photo.label for photo in photos if photo not in given} - own.keys() - {""}):
            raise CorrDemoError(
                f"The gallery does not know {len(unknown)} of the classes in {name_of(source)}, such as {unknown[0]!r}"
            )
        truths = {}
        for photo in photos:
            right = given.get(photo, [own[photo.label]] if photo.label in own else [])
            if right:
                truths[photo] = tuple(sorted(right, key=lambda label: label != own.get(photo.label)))
        if not truths:
            raise CorrDemoError(f"{labels} gives no photo of {name_of(source)} a label that the gallery knows")
        classes = {label for right in truths.values() for label in right}
        sample = spread_sample(list(truths), limit)
        return cls({photo: truths[photo] for photo in sample}, classes, len(photos) - len(truths))


def _read_labels(
    path: Path, photos: Sequence[LabelledPhoto], classes: Collection[str]
) -> dict[LabelledPhoto, list[str]]:
    try:
        content = json.loads(path.read_bytes())
        given = _by_number(content, photos) if isinstance(content, list) else _by_name(content, photos, path)
        known = labels_among(named := {label for labels in given.values() for label in labels}, classes)
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise CorrDemoError(
            f'{path} is neither ReaL\'s real.json nor of the form {{"photo.jpg": ["a label", "another"]}}: '
            + first_line(error)
        ) from error
    if not given:
        raise CorrDemoError(f"{path} names none of the test photos")
    # ReaL may name ImageNet classes that the gallery lacks. In the user's own file, an unknown class is a typo.
    if isinstance(content, dict) and (unknown := sorted(named - known.keys())):
        raise CorrDemoError(f"The gallery has no class {unknown[0]!r}, which {path} names")
    return {photo: [known[each] for each in labels if each in known] for photo, labels in given.items()}


def _by_number(real: list[list[int]], photos: Sequence[LabelledPhoto]) -> dict[LabelledPhoto, list[str]]:
    """Read ReaL's labels (Beyer et al., 2020), a list of class numbers for each ImageNet validation photo."""
    found = {photo: _VALIDATION_PHOTO.search(photo.source) for photo in photos}
    return {
        photo: [imagenet_names()[each] for each in real[int(number[1]) - 1]]
        for photo, number in found.items()
        if number
    }


def _by_name(
    content: dict[str, str | list[str]], photos: Sequence[LabelledPhoto], path: Path
) -> dict[LabelledPhoto, list[str]]:
    """Match the names in a labels file to photos, and return each photo's labels.

    A name matches a path if one ends in the other. Their suffixes may differ, as they do after `patch`.
    """
    by_stem = grouped(photos, lambda photo: _without_suffix(photo.source)[-1])
    given: dict[LabelledPhoto, list[str]] = {}
    for name, labels in content.items():
        parts = _without_suffix(name)
        alike = [each for each in by_stem[parts[-1]] if all(map(eq, parts[::-1], _without_suffix(each.source)[::-1]))]
        matches = [each for each in alike if path_spelling(each.source)[-1] == path_spelling(name)[-1]] or alike
        if len(matches) > 1:
            raise CorrDemoError(
                f"In {path}, {name!r} could be {matches[0].source} or {matches[1].source}; add its folder"
            )
        if matches and matches[0] in given:
            raise CorrDemoError(f"{path} has two entries that could be {matches[0].source}; one is {name!r}")
        given |= {photo: list(map(str, labels if isinstance(labels, list) else [labels])) for photo in matches}
    if 0 < len(given) < len(content):
        print(
            f"{len(content) - len(given)} of the {len(content)} names in {path} are of no test photo", file=sys.stderr
        )
    return given


def _without_suffix(path: str) -> tuple[str, ...]:
    *folders, name = path_spelling(path)
    return *folders, PurePosixPath(name).stem
