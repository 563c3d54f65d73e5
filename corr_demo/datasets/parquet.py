"""Read a Parquet image data set from the Hub, with the `datasets` library."""

from functools import partial
from pathlib import PureWindowsPath
from typing import Any

from corr_demo.common.hub import Address, downloading
from corr_demo.datasets.columns import heading_for, headings_for
from corr_demo.datasets.names import group_named
from corr_demo.datasets.objects import is_label
from corr_demo.datasets.photos import LabelledPhoto, Listing
from corr_demo.datasets.splits import Split, split_among
from corr_demo.errors import CorrDemoError
from corr_demo.images.photos import PackedFile


def list_hub_data_set(source: str, split: Split) -> Listing:
    """List the photos of the data set at "hf://owner/name[/config][@revision][#label_column]"."""
    try:
        import datasets
    except ImportError as error:
        raise CorrDemoError(f'Reading {source} needs the datasets library: pip install ".[datasets]"') from error
    name, _, chosen = source.partition("#")
    address = Address.parse(name, config=True)
    with downloading(address):
        splits = datasets.load_dataset(f"hf://datasets/{address.repository}", address.config, revision=address.revision)
    features = next(iter(splits.values())).features

    def of_kind(kind: type) -> list[str]:
        return [column for column, feature in features.items() if isinstance(feature, kind)]

    images = headings_for("path", of_kind(datasets.Image)) or of_kind(datasets.Image)
    labels = [chosen] if chosen else headings_for("label", features) or of_kind(datasets.ClassLabel)
    if len(images) != 1:
        raise CorrDemoError(f"{source} should have one column of images, and has {len(images)}")
    if len(labels) != 1 or not isinstance(features.get(labels[0]), datasets.ClassLabel | datasets.Value):
        raise CorrDemoError(f"Name the column with one label a photo, as {name}#COLUMN. It has {', '.join(features)}")
    [image], [label] = images, labels

    def labels_of(rows: Any) -> list[str | None]:
        values = rows.data[label].to_pylist()
        if isinstance(kind := features[label], datasets.ClassLabel):  # there, -1 means that the label is withheld
            return [kind.names[value] if value in range(len(kind.names)) else None for value in values]
        return [str(value).strip() if is_label(value) else None for value in values]

    labelled = {each: names for each, rows in splits.items() if any(names := labels_of(rows))}
    if not labelled:
        raise CorrDemoError(f"No labelled photos in {source}")
    part = next(iter(splits)) if len(splits) == 1 else split_among(labelled, split, source)
    files, group = splits[part].data[image], heading_for("group", features, source)
    groups = splits[part].data[group].to_pylist() if group else [None] * len(files)
    photos = []
    for row, (found, member_of) in enumerate(zip(labelled[part], groups, strict=True)):
        stored = files[row]["path"].as_py() if files[row].is_valid else None
        shown = f"{found}/{row}" + (f"_{PureWindowsPath(stored).name}" if stored else "")
        file = PackedFile(f"row {row} of {source}", partial(_content, files, row, found))
        photos.append(LabelledPhoto(file, shown, found or "", group_named(member_of)))
    return Listing(photos, f"the split {part} of {name} (labels from {label!r})", is_split=True)


def _content(files: Any, row: int, label: str | None) -> bytes:
    """Return the image bytes stored in a row. Its path or URL is never followed, since that could lead anywhere."""
    if not label:
        raise OSError("it has no label")
    if not files[row].is_valid or (content := files[row]["bytes"].as_py()) is None:
        raise OSError("the data set holds no bytes for it, as one in Parquet would")
    return content
