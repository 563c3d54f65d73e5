"""Writes a copy of a test set with an adversarial patch on every photo."""

import io
import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from torch import Tensor
from torchvision.transforms.functional import to_pil_image, to_tensor

from corr_demo.classify.linear import TOASTER
from corr_demo.common.outputs import numbered, write_output
from corr_demo.datasets.photos import LabelledPhoto, readable_batches
from corr_demo.datasets.truth import GroundTruth
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.images.photos import open_photo
from corr_demo.render.text import some_of
from corr_demo.research.patch import paste, train_patch

PATCH_FILE = "patch.png"


@dataclass(frozen=True)
class Attack:
    """How many photos the linear layer got right, and how many the patch fooled it on."""

    target: str | None  # None if a patch was reused and no target was named
    photos: int
    right: int  # photos that were classified correctly without the patch
    fooled: int  # those of them that were classified wrongly with it
    called_target: int  # all the patched photos that were classified as the target


def write_patched_set(
    source: str | os.PathLike[str],
    explainer: Explainer,
    out: Path,
    *,
    target: str | None,
    steps: int,
    limit: int | None,
    given: Path | None,
) -> Attack:
    """Write the patched photos to class folders in `out`, as PNG files.

    The patch is saved as soon as it is trained. The folders appear only when all the photos are written.
    """
    saved = out / PATCH_FILE
    others = [
        each for each in out.glob("[!.]*") if not (each == saved and given and given.resolve() == saved.resolve())
    ]
    if out.is_file() or others:
        hint = f", or pass --reuse {saved}" if others == [saved] else ""
        raise CorrDemoError(f"{out} exists and is not empty; choose another place for the patched photos{hint}")
    tests = GroundTruth.of(source, explainer.gallery, limit=limit)
    if odd := [each.label for each in tests.photos if each.label.startswith(".") or set(each.label) & set("/\\")]:
        raise CorrDemoError(f"The class {odd[0]!r} cannot be a folder's name; rename it in {source}")
    aim = _target(explainer, target) if target or not given else None
    out.mkdir(parents=True, exist_ok=True)
    if not saved.exists():  # if it exists, it is the patch that was given
        patch = open_photo(given).image if given else to_pil_image(train_patch(explainer.classifier, str(aim), steps))
        patch.save(png := io.BytesIO(), "PNG")
        write_output(saved, "patch", png.getvalue())
    with TemporaryDirectory(prefix=".patching-", dir=out) as scratch:
        answers = list(_patch_each(tests.photos, to_tensor(open_photo(saved).image), explainer, Path(scratch)))
        for folder in list(Path(scratch).iterdir()):
            folder.rename(out / folder.name)
    if not answers:
        raise CorrDemoError(f"No readable photos in {source}")
    right = [after in tests.truths[photo] for photo, before, after in answers if before in tests.truths[photo]]
    return Attack(aim, len(answers), len(right), right.count(False), sum(after == aim for *_, after in answers))


def _target(explainer: Explainer, name: str | None) -> str:
    known = explainer.classifier.linear.labels
    if name is None and TOASTER not in known:
        raise CorrDemoError(f"This gallery has no toaster, so choose the patch's class with --target: {some_of(known)}")
    wanted = name or TOASTER
    return wanted if wanted in known else explainer.gallery.class_named(str(name))


def _patch_each(
    photos: Sequence[LabelledPhoto], patch: Tensor, explainer: Explainer, folder: Path
) -> Iterator[tuple[LabelledPhoto, str, str]]:
    """Yield each photo with the linear layer's answer before and after it was patched."""
    for batch in readable_batches(photos, "Patching", explainer.gallery.encoder.runtime.batch_size):
        labelled, clean = zip(*batch, strict=True)
        patched = [
            to_pil_image(paste(patch, photo, random.Random(each.source))[:3] + 0.5 / 255) for each, photo in batch
        ]
        for each, image in zip(labelled, patched, strict=True):
            image.save(_free_path(folder / each.label, PurePosixPath(each.source).stem), compress_level=1)
        before, after = ([each.label for each in explainer.explain_many(some, "linear")] for some in (clean, patched))
        yield from zip(labelled, before, after, strict=True)


def _free_path(folder: Path, stem: str) -> Path:
    folder.mkdir(exist_ok=True)
    return next(path for path in numbered(folder / f"{stem}.png") if not path.exists())
