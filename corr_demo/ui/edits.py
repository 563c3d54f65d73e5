"""The endpoint through which an owner changes the gallery. Only a page that may edit has it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from corr_demo.editing import operations
from corr_demo.editing.editor import Operation
from corr_demo.editing.naming import class_for
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.edits import Edit
from corr_demo.gallery.gallery import Gallery
from corr_demo.images.framing import Point
from corr_demo.ui.endpoints import Choices, Reply, endpoint
from corr_demo.ui.uploads import MOST_POINTS, ChosenPhoto, addition_of, is_uploaded

EditId = Annotated[str, Field(min_length=8, max_length=64)]
"""The browser makes it up, so that a request which is sent twice counts once."""


class Change(BaseModel, frozen=True):
    id: EditId
    action: Literal["teach", "relabel", "remove", "rename", "dismiss", "undo", "finalise"]
    sources: tuple[str, ...] = ()
    label: str = ""
    former_label: str = ""  # of the class that is renamed
    finding: str = Field("", max_length=64)
    edits: tuple[str, ...] = ()  # the ids of those to make final


class Edited(Choices, frozen=True):
    edit: Change
    photo: ChosenPhoto = ChosenPhoto()  # the one that is taught
    points: tuple[Point, ...] = Field((), max_length=MOST_POINTS)


def offer_edits(explainer: Explainer, edition: str) -> None:
    endpoint("edit", edition, Edited, partial(_edit, explainer, {}))


def _edit(explainer: Explainer, uploads: dict[str, str], request: Edited) -> Reply:
    """The reply is sent only once the edit is on the disk. `uploads` has the source of each upload that was taught."""
    edit = request.edit
    gallery = explainer.editor.apply(_operation(request, explainer.gallery), save=True)
    made = next((each for each in gallery.edits if each.id == edit.id), Edit())
    if edit.action == "teach" and is_uploaded(request.photo.upload):
        uploads[request.photo.upload] = next(iter(made.before), "")
    could_return = {source for each in gallery.edits for source in each.before}
    for upload, source in list(uploads.items()):  # a removed photo leaves no copy here either
        if source not in gallery.numbers and source not in could_return:
            Path(upload).unlink(missing_ok=True)
            uploads.pop(upload, None)
    return {"words": made.words, "undoable": [each.id for each in gallery.edits if each.id]}


def _operation(request: Edited, gallery: Gallery) -> Operation:
    edit, photo = request.edit, request.photo
    if edit.action == "undo":
        return partial(operations.undo, edit_id=edit.id)
    if edit.action == "finalise":
        return partial(operations.clear_undo, ids=edit.edits)
    sources = [photo.example] if edit.action == "teach" else edit.sources
    if edit.action == "teach" and photo.upload:
        additions = addition_of(photo, class_for(edit.label, gallery.classes), request.points, gallery)
        operation = partial(operations.add, additions=additions)
    elif edit.action == "rename":
        operation = partial(operations.rename, label=edit.former_label, name=edit.label)
    elif edit.action == "dismiss":
        operation = partial(operations.dismiss, finding=edit.finding)
    elif not sources:
        raise CorrDemoError("Tick some photos first.")
    elif edit.action == "remove":
        operation = partial(operations.remove, sources=sources)
    else:
        operation = partial(operations.relabel, sources=sources, labels=[edit.label] * len(sources))
    return operations.once(operation, edit.id)
