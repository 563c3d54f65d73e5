"""The tab in which an owner accepts or dismisses what an audit finds."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from corr_demo.auditing.audit import Audit, audit
from corr_demo.auditing.duplicates import ShownPhoto
from corr_demo.common.digests import digest
from corr_demo.gallery.gallery import Gallery
from corr_demo.render.text import counted, percent, readable
from corr_demo.ui.endpoints import Choices, Reply, endpoint, fixtures, form, panels
from corr_demo.ui.showing import Showings
from corr_demo.ui.workers import Job

_FINDINGS_SHOWN, _PHOTOS_SHOWN = 12, 5
_OFTEN_CONFUSED = 0.25  # of two classes' photos


class Finding(NamedTuple):
    key: str
    title: str
    words: str
    suspects: Sequence[ShownPhoto]  # it holds only while these keep their labels
    others: Sequence[ShownPhoto]
    remedies: Mapping[str, dict[str, Any]]  # the edit behind each button


class Check(Choices, frozen=True):
    again: bool = False


class FindingsTab:
    def __init__(self, showings: Showings) -> None:
        self._showings = showings
        self._audit: Job[Audit] | None = None

    def build(self, edition: str) -> None:
        form("check", "startCheck", edition)
        endpoint("check", edition, Check, self._answer)

    def _answer(self, check: Check) -> Reply:
        showing = self._showings.latest()
        if (job := self._audit) is None or (check.again and not job.is_running):
            job = self._audit = Job(partial(audit, showing.explainer))
        if is_running := job.is_running:
            found = []
        else:
            self._audit, found = None, _open(job.result(), showing.gallery)  # after a failure, it starts again
            self._audit = job
        values = {"findings": found[:_FINDINGS_SHOWN], "total": len(found), "is_running": is_running}
        reply = panels(check, {"findings": "remedies"}, {"again": False}, **values)
        return reply | {"is_running": is_running} | fixtures(check, showing.fixtures)


def _open(found: Audit, gallery: Gallery) -> list[Finding]:
    """Return the findings that nobody has dismissed, and whose photos and classes are still as they were."""
    dismissed, labels = (
        {edit.dismissed for edit in gallery.edits},
        dict(zip(gallery.index.sources, gallery.index.labels, strict=True)),
    )

    def stands(photo: ShownPhoto) -> bool:
        return labels.get(photo.source) == photo.label

    def is_possible(finding: Finding) -> bool:
        return all(edit["label"] in gallery.classes for edit in finding.remedies.values() if "label" in edit)

    return [
        each._replace(others=list(filter(stands, each.others)))
        for each in _findings(found)
        if each.key not in dismissed and all(map(stands, each.suspects)) and is_possible(each)
    ]


def _findings(found: Audit) -> Iterator[Finding]:
    for mistake in found.wrong_labels:
        photo, label = mistake.photo, readable(mistake.predicted)
        relabel = {"action": "relabel", "sources": [photo.source], "label": mistake.predicted}
        yield Finding(
            _key("label", photo.source, photo.label),
            f"Labelled {readable(photo.label)}, but it looks like {label}",
            f"Without itself, the gallery says {label} at {percent(mistake.confidence)}, from the photos beside it.",
            [photo],
            mistake.neighbors,
            {f"Relabel as {label}": relabel, "Remove it": {"action": "remove", "sources": [photo.source]}},
        )
    for copies in found.duplicates:
        photos, firsts = copies.photos, {each.label: each for each in reversed(copies.photos)}
        remedies = {
            f"Keep only the first{f' {readable(label)}' if copies.labels_differ else ''}": {
                "action": "remove",
                "sources": [each.source for each in photos if each != kept],
            }
            for label, kept in reversed(firsts.items())
        }
        title = f"{len(photos)} {'identical files' if copies.identical else 'photos that look like copies'}"
        words = "They have different labels." if copies.labels_differ else "Each copy gets a vote of its own."
        yield Finding(_key("copies", *sorted(each.source for each in photos)), title, words, photos, (), remedies)
    for confusion in (each for each in found.confusions if len(each.mistakes) >= _OFTEN_CONFUSED * each.photos):
        first, second = confusion.labels
        yield Finding(
            _key("confusion", first, second),
            f"{readable(first)} and {readable(second)} are often confused",
            f"{len(confusion.mistakes)} of their {confusion.photos} photos are taken for the other class.",
            [each.photo for each in confusion.mistakes[:_PHOTOS_SHOWN]],
            (),
            {
                f"Merge {readable(old)} into {readable(new)}": {"action": "rename", "former_label": old, "label": new}
                for old, new in ((first, second), (second, first))
            },
        )
    for shortcut in found.shortcuts:
        yield Finding(
            _key("shortcut", shortcut.kind, shortcut.label),
            f"A {shortcut.kind} gives away {readable(shortcut.label)}",
            f"It is in {shortcut.found_in} of {counted(shortcut.searched, 'photo')} searched. "
            "Add photos of this class without it, and of other classes with it.",
            shortcut.photos,
            (),
            {},
        )


def _key(*facts: str) -> str:
    return digest(repr(facts).encode())
