"""The part of an explainer that changes its gallery."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from corr_demo.common.background import foreground
from corr_demo.common.hub import is_address
from corr_demo.editing import operations
from corr_demo.editing.additions import Additions, as_labelled, with_focus
from corr_demo.editing.editor import Editor
from corr_demo.editing.naming import SourceName, classes_for, sources_named
from corr_demo.errors import CorrDemoError
from corr_demo.images.photos import PhotoLike, each_photo, open_photo

Label = str | int | float


class Teachable:
    """An edit counts for the very next query, and lives in memory until `save`. One that raises changes nothing.

    Once enough has changed, a refit starts in the background. Answers can shift a little when it ends.
    """

    editor: Editor

    def add(
        self,
        photos: Iterable[PhotoLike] | PhotoLike,
        labels: Iterable[Label] | Label,
        *,
        focus: ArrayLike | None = None,
    ) -> list[str]:
        """Add photos to the gallery. A photo that it has already only gets the new label.

        Args:
            photos: One photo, or several.
            labels: One label for them all, or one for each. A label that spells no class starts a new one.
            focus: For a single photo, a list of (x, y) points on the part that matters.

        Returns:
            Each photo's source, which is its id in the gallery.
        """
        gallery, held = self.editor.classifier.gallery, [as_labelled(each, "") for each in each_photo(photos)]
        if focus is not None and len(held) != 1:
            raise CorrDemoError("A focus marks a part of one photo; add the photos one at a time")
        names = classes_for(_one_for_each(labels, held), gallery.classes)
        if not held:
            return []
        with foreground():
            labelled = (replace(photo, label=label) for photo, label in zip(held, names, strict=True))
            additions = Additions.encode(
                ((each, with_focus(open_photo(each.path), focus, gallery)) for each in labelled), gallery
            )
            edited = self.editor.apply(partial(operations.add, additions=additions, edit_id=uuid4().hex))
        return operations.sources_of(additions, edited)

    def relabel(self, sources: Iterable[SourceName] | SourceName, labels: Iterable[Label] | Label) -> None:
        """Move gallery photos to another class. Their sources stay the same.

        Args:
            sources: One photo or several. Each is a source, the end of one, or the path of the original file.
            labels: As for `add`.
        """
        found = self._sources(sources)
        if names := _one_for_each(labels, found):
            self.editor.apply(partial(operations.relabel, sources=found, labels=names, edit_id=uuid4().hex))

    def remove(self, sources: Iterable[SourceName] | SourceName) -> None:
        """Take photos out of the gallery. Its folder keeps them for as long as this can be undone.

        Args:
            sources: As for `relabel`.
        """
        if found := self._sources(sources):
            self.editor.apply(partial(operations.remove, sources=found, edit_id=uuid4().hex))

    def rename(self, label: str, name: Label) -> None:
        """Rename a class, or merge it into another.

        Args:
            label: The class.
            name: Its new name. If that is another class's, the two become one.
        """
        self.editor.apply(partial(operations.rename, label=label, name=name, edit_id=uuid4().hex))

    def undo(self) -> str:
        """Undo the gallery's latest edit. The last 20 can be undone, until the next build.

        Returns:
            What that edit had done, in words.
        """
        edit = operations.undoable(self.editor.classifier.gallery)
        self.editor.apply(partial(operations.undo, edit_id=edit.id))
        return edit.words

    def clear_undo(self) -> None:
        """Make the edits so far final, so that the next `save` deletes the removed photos."""
        self.editor.apply(operations.clear_undo)

    def refit(self) -> None:
        """Fit the metric, the confidence and the limits of familiarity to the edits so far, and wait for that."""
        self.editor.refit()

    def save(self, folder: str | os.PathLike[str] | None = None) -> Path:
        """Write the gallery with its edits. Whatever another program has saved there meanwhile is kept.

        Args:
            folder: A new folder for a copy, which holds no removed photos. The default is the gallery's own folder.
                The starter, a gallery from the Hub and one in memory have none until their first copy.

        Returns:
            The folder.
        """
        if folder is not None and is_address(os.fspath(folder)):
            raise CorrDemoError("A gallery is saved in a local folder, which `corr-demo publish` can then upload")
        return self.editor.save(None if folder is None else Path(folder).expanduser())

    def _sources(self, names: Iterable[SourceName] | SourceName) -> list[str]:
        return sources_named(names if _is_many(names) else [names], self.editor.classifier.gallery)  # type: ignore[arg-type, list-item]


def _is_many(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def _one_for_each(labels: Any, photos: Sequence[object]) -> list[object]:
    if not _is_many(labels):
        return [labels] * len(photos)
    if len(each := list(labels)) != len(photos):
        raise CorrDemoError(f"There are {len(photos)} photos and {len(each)} labels; give one label, or one for each")
    return each
