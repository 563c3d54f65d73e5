"""The commands that build, audit, serve and publish a gallery."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Abort, Argument, Option, confirm

from corr_demo.cli.options import AsJson, Auth, Gallery, Source, load, login_from
from corr_demo.errors import CorrDemoError


def _choosable(words: str) -> Any:
    return Option(help=words, rich_help_panel="Chosen on held-out photos (default: as last asked, or auto)")


def build(
    source: Source,
    out: Annotated[Path, Option(help="The gallery's folder.")],
    recipe: Annotated[
        str | None, Option(help="dino-small, dino-base or paper. Default: the gallery's own, or dino-small.")
    ] = None,
    backbone: Annotated[
        str | None,
        Option(help="A timm model or the iNaturalist checkpoint, in place of the recipe's. Default: as last asked."),
    ] = None,
    matcher: Annotated[
        str | None,
        Option(help="A published CHM checkpoint, a file from train-matcher, or bundled. Default: as last asked."),
    ] = None,
    k: Annotated[
        str | None, Option(help="Best candidates that vote, or auto. Default: as last asked, or auto.")
    ] = None,
    frame: Annotated[str | None, _choosable("subject crops each photo to its subject; whole does not.")] = None,
    resolution: Annotated[str | None, _choosable("The network's input in pixels: 224, 336 or 448.")] = None,
    layers: Annotated[str | None, _choosable("last, or mixed to add earlier ones, which see textures.")] = None,
    whole_photo: Annotated[str | None, _choosable("The whole photos' share of a score, from 0 to 1.")] = None,
    compress: Annotated[
        bool | None,
        Option(help="Search a compressed index. Default: as last asked, or over 20,000 photos.", show_default=False),
    ] = None,
    patches: Annotated[
        bool | None,
        Option(
            help="Store patch features, or compute them from the display copies when needed, which is slower and "
            "changes scores a little. Default: as last asked, or store.",
            show_default=False,
        ),
    ] = None,
    allow_removal: Annotated[
        bool, Option("--allow-removal", help="Do not ask before a rebuild drops a class or more than a few photos.")
    ] = False,
) -> None:
    """Build a gallery from labelled photos."""
    from corr_demo.building.build import build_gallery
    from corr_demo.render.text import counted, cross_validated, readable, some_of

    built = build_gallery(
        source,
        out,
        recipe=recipe,
        backbone=backbone,
        matcher=matcher,
        k=_number("k", k, int),
        frame=frame and frame.lower(),
        resolution=_number("resolution", resolution, int),
        layers=layers and layers.lower(),
        whole_photo=_number("whole-photo", whole_photo, float),
        compress=compress,
        patches=patches,
        allow_removal=allow_removal or _ask,
    )
    facts = [
        f"{built.photos} photos in {built.classes} classes, N = {built.n}, k = {built.k}",
        "compressed search" if built.compressed else "",
        "" if built.patches else "patch features on demand",
        f"embedded {built.embedded} new",
        f"removed {built.removed} that the source no longer has" if built.removed else "",
        f"kept {built.kept_unread} that could not be read" if built.kept_unread else "",
        f"skipped {built.skipped} unreadable" if built.skipped else "",
    ]
    print(f"Built {built.folder}: {'; '.join(filter(None, facts))}")
    print(f"Classes: {some_of(built.labels)}.")
    if built.encoding:
        fixed = ", ".join(f"--{name.replace('_', '-')}" for name in built.fixed)
        verb, share = "Chose" if built.tried else "Uses", f"{built.whole_photo:.0%} of a score is the whole photo's"
        print(f"{verb} {built.encoding}; {share}{f' (fixed: {fixed})' if fixed else ''}.")
    if built.repeated_shots:
        groups = counted(built.shot_groups, "group")
        print(
            f"{built.repeated_shots:,} photos are repeated shots or look-alikes, in {groups} that are held out whole."
        )
    if built.weakest_classes:
        weakest = (f"{readable(each.label)} ({each.right} of {each.held_out} right)" for each in built.weakest_classes)
        print(f"Weakest classes: {', '.join(weakest)}.")
    if built.classes_needing_photos:
        print(f"Most in need of more photos: {some_of(built.classes_needing_photos)}.")
    print(cross_validated(built.accuracy, built.held_out, built.accuracy_interval, built.unchecked_classes))


def _number[Number](option: str, typed: str | None, kind: Callable[[str], Number]) -> Number | Literal["auto"] | None:
    if typed is None:
        return None
    try:
        return "auto" if typed.lower() == "auto" else kind(typed)
    except ValueError:
        raise CorrDemoError(
            f"--{option} takes a {'whole number' if kind is int else 'number'} or auto, not {typed!r}"
        ) from None


def _ask(what_would_go: str) -> bool:
    """Ask whether a rebuild may remove photos. The answer is no unless a person at a terminal agrees."""
    try:
        return bool(sys.stdin and sys.stdin.isatty()) and confirm(f"{what_would_go} Go on?", err=True)
    except Abort:
        return False


def audit(
    gallery: Gallery = None,
    against: Annotated[str | None, Option(metavar="SOURCE", help="A test set to search for gallery photos.")] = None,
    out: Annotated[Path, Option(help="The HTML report to write.")] = Path("audit.html"),
    as_json: AsJson = False,
) -> None:
    """Report duplicates, likely wrong labels, confused classes and shortcuts."""
    from corr_demo.auditing import audit as auditing
    from corr_demo.common.outputs import check_output, write_output
    from corr_demo.render import html
    from corr_demo.render.text import counted, cross_validated

    if out.suffix.lower() != ".html":
        raise CorrDemoError(f"Cannot write {out}: --out takes a name that ends in .html")
    check_output(out, "audit")
    found = auditing.audit(explainer := load(gallery), against=against or None)
    about = {"gallery": explainer.name, "source": against, "skipped": found.skipped_photos}
    write_output(out, "audit", html.render("audit", audit=found, album=html.Album(), **about).encode())
    counts = [
        f"{counted(len(found.duplicates), 'set')} of duplicates",
        f"{len(found.test_duplicates)} of {found.test_photos} test photos in the gallery" if against else "",
        counted(len(found.wrong_labels), "likely wrong label"),
        f"{counted(len(found.confusions), 'pair')} of confused classes",
        counted(len(found.shortcuts), "likely shortcut"),
    ]
    accuracy = cross_validated(found.accuracy, found.held_out, found.accuracy_interval, found.unchecked_classes)
    summary = f"Wrote {out}: {', '.join(filter(None, counts))}\n{accuracy}"
    print(json.dumps(found.to_dict()) if as_json else summary)


def recalibrate(
    gallery: Annotated[Path, Option(envvar="CORR_DEMO_GALLERY", help="The gallery's folder, which is changed.")],
    source: Annotated[str | None, Argument(help="20 or more labelled photos from the new conditions.")] = None,
    undo: Annotated[bool, Option("--undo", help="Go back to what the build fitted. It takes no photos.")] = False,
) -> None:
    """Fit a gallery's confidence and familiarity to photos from a new camera or place."""
    from corr_demo.building import recalibration

    if undo == (source is not None):
        raise CorrDemoError("Give either the photos to recalibrate on, or --undo")
    if source is None:
        recalibration.undo_recalibration(gallery)
        print(f"{gallery} is back to what its build fitted.")
        return
    done = recalibration.recalibrate(source, gallery)
    before, after, copies = done.before, done.after, f" Copies left out: {done.copies}." if done.copies else ""
    print(f"Recalibrated {done.folder} on {done.photos} photos, of which {after.accuracy:.1f}% are right.{copies}")
    print(f"Their mean confidence: {before.confidence:.1f}% → {after.confidence:.1f}%.")
    print(f"Flagged as unfamiliar: {before.unfamiliar:.1f}% → {after.unfamiliar:.1f}%.")


def serve(
    gallery: Gallery = None,
    auth: Auth = None,
    edit: Annotated[
        bool, Option("--edit", help="Let the page change the gallery. Beyond this machine, that needs --auth.")
    ] = False,
    make_your_own: Annotated[
        bool, Option(envvar="CORR_DEMO_MAKE_YOUR_OWN", help="Let each visitor make a private classifier, in memory.")
    ] = True,
) -> None:
    """Serve the page. GRADIO_SERVER_NAME, GRADIO_SERVER_PORT and Gradio's other variables apply."""
    login = login_from(auth, to_edit=edit)

    from corr_demo.ui.page import serve_page

    serve_page(gallery, login, edit=edit, make_your_own=make_your_own)


def publish(
    gallery: Annotated[str, Argument(help="The gallery's folder.")],
    repository: Annotated[str, Argument(metavar="OWNER/NAME", help="The data set's name, and the Space's.")],
    space: Annotated[bool, Option("--space", help="Also make a Space that serves the gallery.")] = False,
    public: Annotated[bool, Option("--public", help="Let anyone see the photos. Default: private.")] = False,
    dry_run: Annotated[Path | None, Option(metavar="DIR", help="Write here what would be uploaded.")] = None,
) -> None:
    """Upload a gallery to the Hugging Face Hub."""
    from corr_demo import publishing
    from corr_demo.common.hub import Address

    places = publishing.publish(gallery, repository, space=space, public=public, dry_run=dry_run)
    for kind, place in places.items():
        print(f"{'Wrote' if dry_run else 'Published'} the {'public' if public else 'private'} {kind}: {place}")
    print(f"{'Once it is published, use' if dry_run else 'Use'} it with --gallery {Address.parse(repository)}")
    if not public:
        print("A private gallery is read with a token that may read it: set HF_TOKEN, or run `hf auth login`.")
    if space and not public:
        print("The Space cannot start until you add such a token in its Settings, as a secret named HF_TOKEN.")
