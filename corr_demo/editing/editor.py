"""Holds the latest edition of a classifier, and keeps it in step with its folder and its fit."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock, RLock

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.updating import carried_over, is_refit_due, keeping_recalibration, refitted
from corr_demo.common.background import BackgroundThread, foreground, give_way
from corr_demo.editing.saving import Stored, save_copy, save_in_place, writing
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.format import MANIFEST, Manifest
from corr_demo.gallery.gallery import Gallery
from corr_demo.persistence import load_classifier, serialise_values

Operation = Callable[[Gallery], Gallery]

_QUIET_SECONDS = 2.0  # a refit waits for such a pause, since edits often come in runs
_LONGEST_WAIT = 20.0


class Editor:
    """Edits take turns. Each replaces `classifier` in one step, so queries never wait for one.

    Other programs may save the same folder. Their edits are then read, and the unsaved ones here are made again.
    """

    def __init__(self, classifier: Classifier, folder: Path | None = None) -> None:
        self.classifier = classifier
        self.folder = folder  # where it is saved; None if it has no folder that may be written
        self.refits_by_itself = True
        self._stored = Stored.of(classifier.gallery)
        self._unsaved: list[Operation] = []
        self._has_saved = False  # once it has, a refit is saved too
        self._readings = 0  # of the folder. Each numbers the rows anew, which ends a running refit's use
        self._last_edit = 0.0
        self._editing, self._fitting = RLock(), Lock()
        self._refitter: BackgroundThread | None = None

    @property
    def is_refitting(self) -> bool:
        return self._refitter is not None

    def check_writable(self) -> Path:
        """Return the folder that edits are saved in, or raise if there is none."""
        if self.folder is None:
            raise CorrDemoError(
                "The starter, a zip, a gallery on the Hub and one in memory cannot be changed in place. "
                "Make a copy first, with `corr-demo save FOLDER` or `explainer.save(folder)`"
            )
        if not (self.folder / MANIFEST).is_file():
            raise CorrDemoError(f"The gallery {self.folder} is no longer there; save it to a new folder")
        return self.folder

    def keep_saved(self) -> None:
        """Have every refit saved from now on, and start one if it is due. Raise if there is nowhere to save."""
        self.check_writable()
        self._has_saved = True
        self.refit_if_due()

    def apply(self, operation: Operation, *, save: bool = False) -> Gallery:
        """Make an edit, and return the edited gallery. One that is to be saved counts only once it has been."""
        with foreground(), self._editing:
            if save:
                self._save([operation])
            else:
                self.classifier = _applied([operation], self.classifier)
                self._unsaved += [operation] if self.folder else []
            self._last_edit = time.monotonic()
            self.refit_if_due()
            return self.classifier.gallery

    def save(self, folder: Path | None = None) -> Path:
        """Save in place, or write a copy. If there was no folder yet, the copy's becomes it."""
        with foreground(), self._editing:
            if folder is None or (self.folder and folder.resolve() == self.folder.resolve()):
                return self._save([])
            save_copy(self.classifier, self._stored, folder)
            if self.folder is None:
                self.folder, self._has_saved = folder.absolute(), True
                self._read(self.folder)
            return folder

    def catch_up(self) -> None:
        """Take in what other programs have saved. While an edit is being made here, that is left to it."""
        if self.folder and self._editing.acquire(blocking=False):
            try:
                with suppress(OSError, ValueError, LookupError, TypeError, CorrDemoError):  # a later call tries again
                    if Manifest.read(self.folder) != self._stored.manifest:
                        self._read(self.folder)
            finally:
                self._editing.release()

    def refit(self, *, quiet: bool = True) -> None:
        """Fit the classifier to its edits. Other edits can be made meanwhile, and are carried over."""
        with self._fitting:
            with self._editing:
                old, readings = self.classifier, self._readings
            if not old.fitted.edited:
                return
            fresh = refitted(old, quiet=quiet)
            with foreground(), self._editing:
                if readings == self._readings:
                    self._take_fit(fresh)

    def refit_if_due(self) -> None:
        """Start a refit in the background, if enough has changed."""
        with self._editing:
            if self.refits_by_itself and not self._refitter and is_refit_due(self.classifier):
                self._refitter = BackgroundThread(self._refit_while_due)

    def _refit_while_due(self) -> None:
        try:
            while True:
                deadline = time.monotonic() + _LONGEST_WAIT
                while time.monotonic() < min(self._last_edit + _QUIET_SECONDS, deadline):
                    time.sleep(0.1)
                    give_way()
                with self._editing:
                    if not is_refit_due(self.classifier):
                        self._refitter = None
                        return
                self.refit()
        except Exception as error:  # the edits count without it, and the next one starts it again
            self._refitter = None
            logging.getLogger(__name__).warning(f"The refit after an edit failed: {first_line(error)}")

    def _take_fit(self, fresh: Classifier) -> None:
        if self._stored.fitted_by_build:
            self._stored = self._stored._replace(fitted_by_build=serialise_values(fresh.fitted))
            fresh = Classifier(fresh.recipe, fresh.gallery, keeping_recalibration(fresh.fitted, self.classifier.fitted))
        latest = self.classifier.gallery
        self.classifier = carried_over(
            fresh, fresh.gallery.edited(latest.index.unsearched(), latest.photos, latest.edits)
        )
        if self._has_saved and not self._unsaved:
            self._read(self._save([]))  # which frees the memory of the added and the removed photos

    def _save(self, operations: list[Operation]) -> Path:
        folder, gallery = self.check_writable(), self.classifier.gallery
        with writing(folder, gallery.fingerprint, patches=gallery.photos.has_patches) as writer:
            if Manifest.read(folder) != self._stored.manifest:
                self._read(folder)
            classifier = _applied(operations, self.classifier)
            writer.fingerprint, writer.patches = classifier.gallery.fingerprint, classifier.gallery.photos.has_patches
            self._stored = save_in_place(classifier, self._stored, folder, writer)
            self.classifier, self._unsaved, self._has_saved = classifier, [], True
        return folder

    def _read(self, folder: Path) -> None:
        gallery = self.classifier.gallery
        saved = load_classifier(folder, gallery.encoder.runtime, gallery)
        saved.gallery.load_networks()
        try:
            self.classifier, self._stored = _applied(self._unsaved, saved), Stored.of(saved.gallery)
        except CorrDemoError as error:
            raise CorrDemoError(
                f"{folder} has been changed meanwhile, and an unsaved edit no longer fits it. {error}. "
                "Save to a new folder, or load the gallery again"
            ) from error
        self._readings += 1


def _applied(operations: list[Operation], classifier: Classifier) -> Classifier:
    for operation in operations:
        classifier = carried_over(classifier, operation(classifier.gallery))
    return classifier
