"""The commands that teach a gallery: photo by photo, or from a pile of unlabelled ones."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

from typer import Argument, Option

from corr_demo.cli.options import Auth, Focus, Gallery, load, login_from, points_from
from corr_demo.errors import CorrDemoError

if TYPE_CHECKING:
    from corr_demo.explainer import Explainer

Edited = Annotated[str, Option("--gallery", envvar="CORR_DEMO_GALLERY", help="The gallery's folder, which is changed.")]
Sources = Annotated[list[str], Argument(help="Gallery photos: their sources, the ends of those, or their files.")]
Refit = Annotated[bool, Option(help="Once the edit is saved, refit the gallery if enough has changed.")]


def add(
    photos: Annotated[list[str], Argument(help="Photos or folders. Without --label, anything that build takes.")],
    gallery: Edited,
    label: Annotated[str | None, Option(help="Their class, which may be a new one.")] = None,
    focus: Focus = None,
    refit: Refit = True,
) -> None:
    """Add photos to a gallery. One that it has already only gets the new label."""
    from corr_demo.datasets.files import names_a_photo, photo_files
    from corr_demo.datasets.photos import readable_photos
    from corr_demo.datasets.sources import list_photos
    from corr_demo.editing import operations
    from corr_demo.editing.additions import Additions, as_labelled, with_focus
    from corr_demo.editing.naming import class_for
    from corr_demo.images.photos import open_photo

    points = points_from("--focus", focus)
    explainer, paths = _open(gallery), [Path(each).expanduser() for each in photos]
    if label is not None:
        label = class_for(label, explainer.classes)
        listed = [as_labelled(path, label) for path in photo_files(paths)]
    elif unlabelled := [path for path in paths if names_a_photo(path.name)]:
        raise CorrDemoError(f"Give the class of {unlabelled[0]} with --label")
    else:
        listed = [photo for source in photos for photo in list_photos(source, "train", explainer.classes)]
    if len(listed) == 1:
        decoded = iter([(listed[0], with_focus(open_photo(listed[0].path), points, explainer.gallery))])
    elif focus:
        raise CorrDemoError("--focus marks a part of one photo; add the photos one at a time")
    else:
        decoded = readable_photos(listed, "Embedding", explainer.gallery.encoder.runtime.batch_size)
    if not (additions := Additions.encode(decoded, explainer.gallery)).photos:
        raise CorrDemoError("None of the photos can be read, so nothing was added")
    _edit(explainer, partial(operations.add, additions=additions), refit)


def relabel(
    photos: Sources,
    gallery: Edited,
    label: Annotated[str, Option(help="Their class, which may be a new one.")],
    refit: Refit = True,
) -> None:
    """Move gallery photos to another class."""
    from corr_demo.editing import operations
    from corr_demo.editing.naming import sources_named

    sources = sources_named(photos, (explainer := _open(gallery)).gallery)
    _edit(explainer, partial(operations.relabel, sources=sources, labels=[label] * len(sources)), refit)


def remove(photos: Sources, gallery: Edited, refit: Refit = True) -> None:
    """Take photos out of a gallery. Its folder keeps them for as long as this can be undone."""
    from corr_demo.editing import operations
    from corr_demo.editing.naming import sources_named

    sources = sources_named(photos, (explainer := _open(gallery)).gallery)
    _edit(explainer, partial(operations.remove, sources=sources), refit)


def rename(
    label: Annotated[str, Argument(metavar="CLASS", help="The class.")],
    name: Annotated[str, Argument(help="Its new name, or the class to merge it into.")],
    gallery: Edited,
    refit: Refit = True,
) -> None:
    """Rename a class, or merge it into another."""
    from corr_demo.editing import operations

    _edit(_open(gallery), partial(operations.rename, label=label, name=name), refit)


def undo(
    gallery: Edited,
    show: Annotated[bool, Option("--list", help="Only list the edits that can be undone, the latest first.")] = False,
    clear: Annotated[bool, Option("--clear", help="Make them final instead, which deletes removed photos.")] = False,
    refit: Refit = True,
) -> None:
    """Undo a gallery's latest edit. The last 20 can be undone, until the next build."""
    from corr_demo.editing import operations

    explainer = _open(gallery)
    if show:
        print(
            "\n".join(each.words for each in reversed(explainer.gallery.edits) if each.id) or "No edit can be undone."
        )
    elif clear:
        explainer.editor.apply(operations.clear_undo, save=True)
        print(f"The edits are final, and {gallery} holds no removed photo.")
    else:
        edit = operations.undoable(explainer.gallery)
        explainer.editor.apply(partial(operations.undo, edit_id=edit.id), save=True)
        _report(explainer, f"Undone: {edit.words}", refit)


def refit(gallery: Edited) -> None:
    """Fit a gallery to its edits now, however few they are."""
    if (explainer := _open(gallery)).classifier.fitted.edited:
        _refit(explainer)
    else:
        print(f"{gallery} is fitted to all of its photos already.")


def save(
    out: Annotated[Path, Argument(metavar="FOLDER", help="A new folder for the copy.")], gallery: Gallery = None
) -> None:
    """Copy a gallery, such as the starter or one on the Hub, to a folder where it can be edited."""
    from corr_demo.render.text import counted

    explainer = load(gallery)
    if explainer.editor.folder == out.expanduser().resolve():
        raise CorrDemoError(f"{out} is the gallery itself; commands save their edits there at once")
    print(f"Saved {explainer.save(out)}: {counted(explainer.photos, 'photo')} in {len(explainer.classes)} classes.")


def label(
    photos: Annotated[Path, Argument(help="A folder of unlabelled photos.")],
    gallery: Annotated[
        Path, Option(envvar="CORR_DEMO_GALLERY", help="The gallery to teach, or a new folder to start one in.")
    ] = Path("gallery"),
    out: Annotated[Path, Option(metavar="DIR", help="For labels.csv and the photos' features.")] = Path("labelling"),
    finish: Annotated[bool, Option("--finish", help="Only write labels.csv, as the page's Finish does.")] = False,
    auth: Auth = None,
) -> None:
    """Serve a page on which you label a pile of photos, those that teach most first."""
    login, out = login_from(auth, to_edit=not finish), out.expanduser()
    if str(gallery).startswith("hf:"):
        raise CorrDemoError("Labels go into a local gallery; make a copy first, with `corr-demo save FOLDER`")

    from corr_demo.render.text import counted, labels_written
    from corr_demo.review.labelling import Labelling

    labelling = Labelling.open(photos.expanduser(), gallery.expanduser(), out)
    if finish:
        print(labels_written(out / "labels.csv", *labelling.finish(out / "labels.csv")))
        return
    print(
        f"{len(labelling.left()):,} of {counted(len(labelling.pile), 'photo')} need a label. "
        f"Every answer is saved in {gallery} at once, and Finish writes {out / 'labels.csv'}.",
        flush=True,
    )

    from corr_demo.ui.labelling import serve_labelling

    serve_labelling(labelling, out / "labels.csv", login)


def _open(gallery: str) -> "Explainer":
    editor = (explainer := load(gallery)).editor
    editor.refits_by_itself = False  # a thread would end with the command
    editor.keep_saved()
    return explainer


def _edit(explainer: "Explainer", operation: Callable[..., object], refit: bool) -> None:
    edited = explainer.editor.apply(partial(operation, edit_id=uuid4().hex), save=True)  # type: ignore[arg-type]
    _report(explainer, edited.edits[-1].words, refit)


def _report(explainer: "Explainer", words: str, refit: bool) -> None:
    from corr_demo.classify.updating import is_refit_due

    sizes = f"{explainer.photos:,} photos in {len(explainer.classes):,} classes"
    print(f"{words}. Saved {explainer.name}: {sizes}.", flush=True)
    if refit and is_refit_due(explainer.classifier):
        print("Refitting. The edit counts already, so it is safe to stop this.", file=sys.stderr)
        _refit(explainer)


def _refit(explainer: "Explainer") -> None:
    from corr_demo.render.text import cross_validated

    explainer.editor.refit(quiet=False)
    fitted = explainer.classifier.fitted
    print(cross_validated(fitted.accuracy, fitted.held_out, fitted.interval))
