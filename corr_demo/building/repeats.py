"""Recognise a build that would only repeat the last one, so that it can skip the fit."""

from pathlib import Path

from corr_demo.common.bundled import BACKGROUND, PACKAGE
from corr_demo.common.digests import code_digest, digest, file_digest, to_json
from corr_demo.common.marks import has_mark, leave_mark
from corr_demo.gallery.edits import serialise_edits
from corr_demo.gallery.format import Manifest
from corr_demo.gallery.gallery import Gallery


class BuildInputs:
    """Everything that a fit depends on, this package's code included."""

    def __init__(self, gallery: Gallery, shards: list[str], *options: object) -> None:
        labels = digest(gallery.index.serialise() + serialise_edits(gallery.edits) + gallery.credits.encode())
        self._parts = [code_digest(PACKAGE), file_digest(BACKGROUND), labels, shards, repr(options)]

    def remember(self, manifest: Manifest, whole_photo: float | None) -> None:
        """Note what they gave. `whole_photo` is the share that the next build will be held to."""
        leave_mark("builds", self._key(manifest, whole_photo))

    def gave(self, manifest: Manifest, whole_photo: float | None, folder: Path) -> bool:
        """Tell whether they gave this very gallery, and its files are unchanged since."""
        return has_mark("builds", self._key(manifest, whole_photo)) and not manifest.changed_files(folder)

    def _key(self, manifest: Manifest, whole_photo: float | None) -> str:
        return digest(to_json([*self._parts, whole_photo]) + manifest.serialise())
