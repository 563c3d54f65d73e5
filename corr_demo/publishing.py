"""Publishes a gallery as a data set on the Hub, with a Space that serves it."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    SpaceHardware,
    constants,
    get_token,
)
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

from corr_demo.classify.classifier import Classifier, Fitted
from corr_demo.classify.updating import is_refit_due
from corr_demo.common.bundled import PACKAGE, ROOT
from corr_demo.common.digests import digest
from corr_demo.common.hub import Address, status_of
from corr_demo.common.numbering import grouped
from corr_demo.errors import CorrDemoError, DamagedGalleryError, first_line
from corr_demo.explainer import Explainer
from corr_demo.gallery.checksums import damaged_files
from corr_demo.gallery.disk import DiskGallery, on_disk
from corr_demo.gallery.format import FILE_PATTERNS, MANIFEST, file_pattern
from corr_demo.gallery.location import locate_gallery
from corr_demo.models.runtime import Runtime
from corr_demo.persistence import load_classifier
from corr_demo.render.html import render_file

_PAGE_ASSETS = ("assets/templates/*", "assets/styles/*.css", "assets/scripts/*.js")
_OF_AN_EMPTY_REPOSITORY = {".gitattributes", "README.md"}
_OUR_CARD = "`corr-demo publish` writes this card"
_PAYMENT_REQUIRED = 402
_FILES_A_COMMIT = 100
_LAST = (MANIFEST, "README.md")  # these describe the other files


@dataclass(frozen=True)
class _Upload:
    kind: str  # the Hub's repo_type
    files: dict[str, Path | bytes]
    own: tuple[str, ...]  # patterns of the files that a later upload may remove
    mark: str  # a file that matches this pattern shows that we made the repository


def publish(
    gallery: str | os.PathLike[str],
    repository: str,
    *,
    space: bool = False,
    public: bool = False,
    dry_run: str | os.PathLike[str] | None = None,
) -> dict[str, str]:
    """Upload a gallery to the Hugging Face Hub as a data set.

    Args:
        gallery: The gallery's folder.
        repository: The data set's name, as "owner/name".
        space: Whether to make a Space of the same name too, which serves the gallery.
        public: Whether anyone may see the photos. By default the repositories are private.
        dry_run: A new folder in which to write what would be uploaded. That needs no network.

    Returns:
        The addresses, or the dry run's folders, under the keys "dataset" and "space".
    """
    address = Address.parse(repository)
    if address.revision:
        raise CorrDemoError(f"Publishing goes to the main branch; leave out @{address.revision}")
    classifier = load_classifier(locate_gallery(gallery), Runtime.choose("cpu"))
    opened = on_disk(classifier.gallery)
    if any(damaged_files(opened.folder, opened.manifest)):
        raise DamagedGalleryError(f"The gallery {opened.folder} is damaged; build it again from its source first")
    if not (is_refit_due(classifier) or any(each.id for each in opened.edits)):
        return _publish(classifier, address, space, public, dry_run)
    # A copy goes in its place, which is fitted to its edits and holds no removed photo.
    with TemporaryDirectory(prefix="corr-demo-") as folder:
        explainer = Explainer(classifier)
        if is_refit_due(classifier):
            explainer.refit()
        copy = load_classifier(explainer.save(folder), Runtime.choose("cpu"))
        return _publish(copy, address, space, public, dry_run)


def _publish(
    classifier: Classifier, address: Address, space: bool, public: bool, dry_run: str | os.PathLike[str] | None
) -> dict[str, str]:
    opened = on_disk(classifier.gallery)
    uploads = [_data_set(opened, classifier.fitted, address)]
    if space:
        uploads.append(_space(opened, address))
    if dry_run is not None:
        return _write(uploads, Path(dry_run).expanduser())
    if not get_token():
        raise CorrDemoError("Publishing needs a token that can write: run `hf auth login`, or set HF_TOKEN")

    api, name = HfApi(), address.repository
    try:
        held = [_files_there(api, name, upload, public) for upload in uploads]  # check all before uploading any
        for upload, there in zip(uploads, held, strict=True):
            if there is None:
                _create(api, name, upload.kind, public)
            _commit(api, name, upload, there or set())
    except CorrDemoError:
        raise
    except Exception as error:  # the Hub client lets its HTTP library's errors through
        cause = first_line(Exception(getattr(error, "server_message", None) or error))
        if status_of(error) in (401, 403):
            cause = f"your token has no permission to write there ({cause})"
        raise CorrDemoError(f"Cannot publish {name}: {cause}") from error
    return {upload.kind: f"{constants.ENDPOINT}/{upload.kind}s/{name}" for upload in uploads}


def _data_set(gallery: DiskGallery, fitted: Fitted, address: Address) -> _Upload:
    paths = [gallery.folder / MANIFEST, *sorted(gallery.manifest.files(gallery.folder))]
    files: dict[str, Path | bytes] = {path.relative_to(gallery.folder).as_posix(): path for path in paths}
    files["README.md"] = render_file("dataset_card.md", gallery=gallery, fitted=fitted, address=address).encode()
    return _Upload("dataset", files, tuple(FILE_PATTERNS), mark=file_pattern("patches"))


def _space(gallery: DiskGallery, address: Address) -> _Upload:
    """List the files of a Space. The package is not on PyPI, so the Space gets a copy, laid out as in a checkout."""
    files: dict[str, Path | bytes] = {
        path.relative_to(PACKAGE.parent).as_posix(): path for path in PACKAGE.rglob("*.py")
    }
    for pattern in (*_PAGE_ASSETS, "precomputed/background.safetensors", "requirements.txt", "LICENSE"):
        files |= {path.relative_to(ROOT).as_posix(): path for path in ROOT.glob(pattern)}
    # A changed card restarts the Space, which then fetches the changed gallery.
    values = {"address": address, "gradio": version("gradio"), "edition": digest(gallery.manifest.serialise())}
    files["README.md"] = render_file("space_card.md", **values).encode()
    files["app.py"] = render_file("space_app.txt", address=address).encode()
    return _Upload("space", files, ("corr_demo/*.py", *_PAGE_ASSETS), mark="corr_demo/*.py")


def _write(uploads: list[_Upload], folder: Path) -> dict[str, str]:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise CorrDemoError(f"{folder} is not empty; choose a new folder for the dry run")
    for upload in uploads:
        for name, content in upload.files.items():
            (path := folder / upload.kind / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copyfile(content, path)
            else:
                path.write_bytes(content)
    return {upload.kind: str(folder / upload.kind) for upload in uploads}


def _files_there(api: HfApi, name: str, upload: _Upload, public: bool) -> set[str] | None:
    """Return the names of a repository's files, or None if it does not exist yet.

    Raise an error if it holds something that we did not publish, or if it is not as public or private as was asked.
    """
    try:
        info = api.dataset_info(name) if upload.kind == "dataset" else api.space_info(name)
    except RepositoryNotFoundError:
        return None
    there, which = {each.rfilename for each in info.siblings or []}, f"{upload.kind}s/{name}"
    if there - _OF_AN_EMPTY_REPOSITORY and not any(fnmatch(file, upload.mark) for file in there):
        raise CorrDemoError(f"{which} exists and holds something else; choose another name")
    if not info.private and not public:
        raise CorrDemoError(f"{which} is public: add --public, or make it private in its settings")
    if info.private and public:
        raise CorrDemoError(
            f"{which} is private, and its history may hold photos that you have removed: "
            "leave out --public, make it public in its settings, or choose a new name"
        )
    return there


def _create(api: HfApi, name: str, kind: str, public: bool) -> None:
    if kind == "dataset":
        api.create_repo(name, repo_type=kind, private=not public)
        return
    create = partial(api.create_repo, name, repo_type=kind, private=not public, space_sdk="gradio")
    try:
        create()
    except HfHubHTTPError as error:
        if status_of(error) != _PAYMENT_REQUIRED:
            raise
        create(space_hardware=SpaceHardware.ZERO_A10G)  # a free account may have only ZeroGPU Spaces


def _commit(api: HfApi, name: str, upload: _Upload, there: set[str]) -> None:
    """Upload a gallery in commits of a size that the Hub advises. An owner's own card is kept.

    The manifest goes last, so nobody can download half a gallery. The Hub's client skips the files that are there
    already, so a second run goes on where the first one stopped.
    """
    if upload.kind == "dataset" and "README.md" in there:
        card = Path(api.hf_hub_download(name, "README.md", repo_type=upload.kind)).read_text("utf-8")
        if _OUR_CARD not in card:
            upload = replace(upload, files={file: each for file, each in upload.files.items() if file != "README.md"})
    stale = [file for file in there - upload.files.keys() if any(fnmatch(file, each) for each in upload.own)]
    # A shard's files share their name, and stay in one commit, since its checksums have to match the others.
    shards_first = sorted(upload.files, key=lambda file: not fnmatch(file, upload.mark))
    together = grouped((file for file in shards_first if file not in _LAST), _shard_of)
    steps: list[Sequence[str]] = [*together.values(), [file for file in _LAST if file in upload.files]]
    commits: list[list[CommitOperation]] = [[]]
    for step in [*steps, *([file] for file in stale)]:
        # A Space restarts at every commit, and must not run a mix of two releases. Its files are small.
        if upload.kind == "dataset" and len(commits[-1]) + len(step) > _FILES_A_COMMIT:
            commits.append([])
        commits[-1] += (
            CommitOperationAdd(file, upload.files[file]) if file in upload.files else CommitOperationDelete(file)
            for file in step
        )
    for operations in commits:
        api.create_commit(name, operations, repo_type=upload.kind, commit_message="Publish with corr-demo")


def _shard_of(file: str) -> str:
    return Path(file).stem if file.endswith(".safetensors") else file
