"""List labelled photos that are given in Python, as (photo, label) pairs or as a DataFrame."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from corr_demo.common.spelling import is_missing
from corr_demo.datasets.columns import heading_for
from corr_demo.datasets.names import as_shown, group_named
from corr_demo.datasets.photos import LabelledPhoto, Listing
from corr_demo.datasets.splits import Split, split_among
from corr_demo.errors import CorrDemoError
from corr_demo.images.photos import is_photo, snapshot

NAME = "the given data"  # what messages call such a source, since it has no path


def list_objects(source: Any, split: Split) -> Listing:
    """List (photo, label) or (photo, label, group) rows, a mapping from photos to labels, or a DataFrame."""
    if hasattr(source, "columns"):
        rows, how = _rows_of(source, split)
    elif np.iterable(source) and not is_photo(source):
        rows, how = source.items() if isinstance(source, Mapping) else source, "the given pairs"
    else:
        raise CorrDemoError(
            f"Labelled photos must be a path, (photo, label) pairs or a DataFrame, not {type(source).__name__}"
        )
    if not (photos := labelled_photos(_checked(rows))):
        raise CorrDemoError(f"No labelled photos in {NAME}")
    return Listing(sorted(photos, key=lambda photo: photo.source), how)


def labelled_photos(rows: Iterable[tuple[Any, str, object]]) -> list[LabelledPhoto]:
    """Turn (photo, label, group) rows into labelled photos, each named by its file name or else by its position."""
    photos = []
    for position, (photo, label, group) in enumerate(rows):
        held = snapshot(photo, f"photo {position}")
        name = as_shown(held.name) if isinstance(held, Path) else position
        photos.append(LabelledPhoto(held, f"{label}/{name}", label, group_named(python_scalar(group))))
    uses = Counter(photo.source for photo in photos)
    return [
        replace(photo, source=f"{photo.label}/{position}_{photo.source.removeprefix(f'{photo.label}/')}")
        if uses[photo.source] > 1
        else photo
        for position, photo in enumerate(photos)
    ]


def _checked(rows: Iterable[Any]) -> Iterator[tuple[Any, str, object]]:
    for position, row in enumerate(rows):
        if not isinstance(row, tuple | list) or len(row) not in (2, 3):
            raise CorrDemoError(f"Item {position} of {NAME} must be (photo, label) or (photo, label, group)")
        photo, label, group = row[0], python_scalar(row[1]), row[2] if len(row) > 2 else None
        if not is_label(label):
            raise CorrDemoError(f"Item {position} of {NAME} has no label; give it one, or leave it out")
        if not isinstance(label, str | int | float):
            raise CorrDemoError(f"The label of item {position} must be text or a number, not {type(label).__name__}")
        if not is_photo(photo):
            raise CorrDemoError(f"Item {position} of {NAME} must start with a photo, not {type(photo).__name__}")
        yield photo, str(label).strip(), group


def is_label(value: object) -> bool:
    return value is not None and not is_missing(str(value))


def python_scalar(value: Any) -> Any:
    """Convert a NumPy or torch scalar to a Python one, so that it prints as a plain number."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _rows_of(frame: Any, split: Split) -> tuple[Iterable[Any], str]:
    """Return a DataFrame's rows for the split, and a description of the columns that were used.

    Columns are recognised by their headings, as in a table. Of two unknown columns, the first holds the photos.
    """
    columns = {str(name): frame[name] for name in frame.columns}
    path, label, group, splits = (heading_for(role, columns, NAME) for role in ("path", "label", "group", "split"))
    others = [name for name in columns if name not in (path, label, group, splits)]
    label = label or heading_for("other label", others, NAME)
    others = [name for name in others if name != label]
    if len(others) == [path, label].count(None):
        path, label = path or others.pop(0), label or others.pop()
    if not (path and label):
        raise CorrDemoError(f'Cannot tell the columns of {NAME} apart: name one "photo" and another "label"')
    rows = list(zip(*(columns[name] for name in (path, label, group) if name), strict=True))
    how = f"the given DataFrame (photos from {path!r}, labels from {label!r}"
    if splits:
        names = [str(name).strip().lower() for name in columns[splits]]
        labelled = {name for name, row in zip(names, rows, strict=True) if is_label(row[1])}
        part = split_among(labelled, split, NAME)
        rows, how = [row for name, row in zip(names, rows, strict=True) if name == part], f"{how}; the split {part}"
    return rows, f"{how})"
