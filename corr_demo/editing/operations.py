"""The edits. Each takes a gallery and returns the edited one, or raises. None touches a file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from corr_demo.common.outputs import numbered
from corr_demo.common.spelling import some_names
from corr_demo.editing.additions import Additions
from corr_demo.editing.naming import class_for, classes_for, clean_label
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.edits import UNDOABLE_EDITS, Edit, Edits, photo_key, renamed, settle, tombstone
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.index import Entry, Index
from corr_demo.gallery.store import PhotoStore
from corr_demo.models.encoders import Encoder

Changes = Mapping[str, Entry | None]
"""What becomes of some photos, by source. None removes one."""


def add(gallery: Gallery, additions: Additions, edit_id: str) -> Gallery:
    """Add photos. One that the gallery has already takes the new label, and the new focus if there is one."""
    if additions.fingerprint != gallery.fingerprint:
        raise CorrDemoError("The gallery has been built again with other networks; add the photos again")
    photos, labels = gallery.photos.extended(additions.shards), classes_for(additions.labels, gallery.classes)
    changes = _entries_for(additions, labels, gallery.index.entries(), gallery.photos.hashes)
    before = _entries(gallery, [source for source in changes if source in gallery.numbers])
    replaced = _tombstones(gallery, [each for each in before if each.row != changes[each.source].row])
    known = len(before)
    words = f"Added {_photos(changes)} to {some_names(dict.fromkeys(labels))}"
    words += f" ({known} of them already in the gallery)" if 0 < known < len(changes) else ""
    if known == len(changes):
        words = f"Labelled {_photos(changes)}, which the gallery had already, as {some_names(dict.fromkeys(labels))}"
    return _recorded(gallery, changes, Edit(edit_id, words, removed=replaced), photos)


def gallery_of(additions: Additions, encoder: Encoder) -> Gallery:
    """Make a gallery of nothing but the additions."""
    index = _index_of(list(_entries_for(additions, classes_for(additions.labels, ()), [], []).values()))
    return Gallery(index, PhotoStore(additions.shards, index.rows, encoder))


def _entries_for(additions: Additions, labels: list[str], held: list[Entry], hashes: list[str]) -> dict[str, Entry]:
    """Return the entries that the additions make or change, beside those `held`, whose rows have these `hashes`."""
    additions.check_copies(labels)
    copies: dict[str, list[Entry]] = {photo_key(content): [] for content in additions.hashes}
    for entry in held:
        copies.get(photo_key(hashes[entry.row]), []).append(entry)
    entries: dict[str, Entry] = {}
    taken, new = {entry.source for entry in held}, zip(additions.photos, labels, additions.hashes, strict=True)
    for row, (photo, label, content) in enumerate(new, len(hashes)):
        if not (same := copies[photo_key(content)]):
            source = free_source(f"{label}/{photo.name or f'photo-{content:.8}.jpg'}", taken, entries)
            same.append(Entry(source, label, row, focus=photo.focus))
        for entry in same:
            entries[entry.source] = entry._replace(label=label)
            if photo.focus and entry.source in taken and hashes[entry.row] != content:
                entries[entry.source] = entry._replace(label=label, row=row, origin=None, focus=photo.focus)
    return entries


def sources_of(additions: Additions, gallery: Gallery) -> list[str]:
    """Return the sources that some added photos have in a gallery."""
    return [gallery.index.sources[gallery.by_content[photo_key(content)]] for content in additions.hashes]


def relabel(gallery: Gallery, sources: Sequence[str], labels: Sequence[object], edit_id: str) -> Gallery:
    names, entries = classes_for(labels, gallery.classes), _entries(gallery, sources)
    changes = {each.source: each._replace(label=label) for each, label in zip(entries, names, strict=True)}
    words = f"Relabelled {_photos(changes)} as {some_names(dict.fromkeys(names))}"
    return _recorded(gallery, changes, Edit(edit_id, words))


def remove(gallery: Gallery, sources: Sequence[str], edit_id: str) -> Gallery:
    changes, removed = dict.fromkeys(sources), _tombstones(gallery, _entries(gallery, sources))
    return _recorded(gallery, changes, Edit(edit_id, f"Removed {_photos(changes)}", removed=removed))


def rename(gallery: Gallery, label: str, name: object, edit_id: str) -> Gallery:
    """Rename a class. If another class has that name, the two are merged."""
    label = gallery.class_named(label)
    name = class_for(name, gallery.classes.keys() - {label}) if name != label else clean_label(name)
    changes = {each.source: each._replace(label=name) for each in gallery.index.entries() if each.label == label}
    words = f"Merged {label} into {name}" if name in gallery.classes.keys() - {label} else f"Renamed {label} to {name}"
    return _recorded(gallery, changes, Edit(edit_id, words, renamed=[label, name]))


def dismiss(gallery: Gallery, finding: str, edit_id: str) -> Gallery:
    return _recorded(gallery, {}, Edit(edit_id, "Dismissed a finding", dismissed=finding))


def undoable(gallery: Gallery, edit_id: str | None = None) -> Edit:
    """Return an edit that is still offered for undoing, by default the latest."""
    offered = [each for each in gallery.edits if each.id and edit_id in (None, each.id)]
    if not offered:
        raise CorrDemoError(
            "That edit has been undone already, or can no longer be" if edit_id else "There is no edit to undo"
        )
    return offered[-1]


def undo(gallery: Gallery, edit_id: str) -> Gallery:
    edit, edits = undoable(gallery, edit_id), list(gallery.edits)
    place = edits.index(edit)
    if later := [each.words for each in edits[place + 1 :] if each.before.keys() & edit.before.keys()]:
        raise CorrDemoError(f"A later edit has changed the same photos, so undo that one first: {later[-1]}")
    del edits[place]
    since = edits[place:]
    before = {key: each and each._replace(label=renamed(each.label, since)) for key, each in edit.before.items()}
    return _changed(gallery, before, edits, gallery.photos, edit.places)


def clear_undo(gallery: Gallery, ids: Collection[str] | None = None) -> Gallery:
    """Stop offering to undo some edits, or all, so that the photos which they removed can be deleted.

    Earlier edits of the same photos go too, since undoing those would bring the photos back.
    """
    cleared, sources = [], set[str]()
    for edit in reversed(gallery.edits):
        if ids is None or edit.id in ids or sources & edit.before.keys():
            cleared.append(edit.id)
            sources |= edit.before.keys()
    return _changed(gallery, {}, settle(gallery.edits, cleared), gallery.photos)


def once(operation: Callable[..., Gallery], edit_id: str) -> Callable[[Gallery], Gallery]:
    """Give an edit its id. Making it a second time changes nothing, so a request can safely be sent again."""

    def make(gallery: Gallery) -> Gallery:
        return gallery if any(each.id == edit_id for each in gallery.edits) else operation(gallery, edit_id=edit_id)

    return make


def free_source(wanted: str, *taken: Collection[str]) -> str:
    names = map(str, numbered(PurePosixPath(wanted)))
    return next(name for name in names if not any(name in some for some in taken))


def _entries(gallery: Gallery, sources: Sequence[str]) -> list[Entry]:
    if gone := [source for source in sources if source not in gallery.numbers]:
        raise CorrDemoError(f"The gallery no longer has {some_names(gone)}")
    return gallery.index.subset([gallery.numbers[source] for source in sources]).entries()


def _tombstones(gallery: Gallery, entries: list[Entry]) -> dict[str, str]:
    return dict(tombstone(each.source, gallery.photos.hashes[each.row]) for each in entries)


def _photos(sources: Collection[str]) -> str:
    return f"{len(sources):,} photos" if len(sources) != 1 else PurePosixPath(min(sources)).name


def _recorded(gallery: Gallery, changes: Changes, edit: Edit, photos: PhotoStore | None = None) -> Gallery:
    """Make the changes, and record how to undo them."""
    held = {each.source: each for each in _entries(gallery, [each for each in changes if each in gallery.numbers])}
    places = {source: gallery.numbers[source] for source, entry in changes.items() if entry is None}
    edits = [*gallery.edits, replace(edit, before={source: held.get(source) for source in changes}, places=places)]
    expired = [each.id for each in edits if each.id][:-UNDOABLE_EDITS]
    return _changed(gallery, changes, settle(edits, expired), photos or gallery.photos)


def _changed(
    gallery: Gallery, changes: Changes, edits: Edits, photos: PhotoStore, places: Mapping[str, int] | None = None
) -> Gallery:
    """New photos go at the end, unless they have `places`."""
    entries = [entry for each in gallery.index.entries() if (entry := changes.get(each.source, each))]
    new = [entry for source, entry in changes.items() if entry and source not in gallery.numbers]
    where = {entry.source: len(gallery) + len(new) for entry in new} | dict(places or {})
    for entry in sorted(new, key=lambda each: where[each.source]):
        entries.insert(where[entry.source], entry)
    return gallery.edited(_index_of(entries), photos, edits)


def _index_of(entries: list[Entry]) -> Index:
    if len({entry.label for entry in entries}) < 2:
        raise CorrDemoError("A gallery needs photos of at least 2 classes, and that would leave it with fewer")
    return Index.of_entries(entries)
