"""Batches and devices. Meta stands in for a GPU: it refuses tensors from the CPU, and has no values to wait for."""

import pickle
from itertools import chain

import pytest
import torch
from photos import FISH, WINDMILL
from PIL import Image, ImageSequence

from corr_demo import CorrDemoError, Explainer, build_gallery, evaluate
from corr_demo.classify.methods import METHODS
from corr_demo.classify.ranking import Request
from corr_demo.classify.scoring import scorer
from corr_demo.common.bundled import EXAMPLES
from corr_demo.images.framing import Frame
from corr_demo.images.photos import open_photo

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def assert_alike(actual, expected, tolerance):
    assert (actual.label, actual.unfamiliar, actual.size) == (expected.label, expected.unfamiliar, expected.size)
    assert actual.frame == pytest.approx(expected.frame, abs=0.1)
    assert actual.neighbors[0].source == expected.neighbors[0].source
    assert actual.neighbors[0].score == pytest.approx(expected.neighbors[0].score, rel=tolerance)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("method", METHODS)
def test_a_batch_gives_what_its_photos_give_alone(any_explainer, method, monkeypatch):
    monkeypatch.setattr(scorer, "_CPU_QUERIES_AT_ONCE", 3)
    explainer = Explainer.load(any_explainer.gallery.folder, "cpu")
    photos = [FISH, Image.open(WINDMILL).resize((900, 150)), WINDMILL, Image.effect_noise((64, 64), 50)]
    settings = explainer.settings.replace(n=5, k=3)
    for photo, result in zip(photos, explainer.explain_many(iter(photos), method, settings=settings), strict=True):
        assert_alike(result, explainer.explain(photo, method, settings=settings), 1e-3)


def test_the_frames_of_one_file_are_told_apart_and_a_bad_photo_loses_no_earlier_result(explainer, tmp_path):
    Image.open(FISH).save(tmp_path / "two.tiff", save_all=True, append_images=[Image.open(WINDMILL)])
    results = explainer.explain_many(chain(ImageSequence.Iterator(Image.open(tmp_path / "two.tiff")), ["nowhere.jpg"]))
    assert [next(results).label, next(results).label] == ["fish", "windmill"]
    with pytest.raises(CorrDemoError, match=r"Cannot read nowhere\.jpg"):
        next(results)


@pytest.mark.parametrize("patches", [True, False])
@pytest.mark.parametrize("recipe", ["dino-small", "paper"])
def test_from_pixels_to_scores_nothing_waits_or_leaves_the_device(recipe, patches, small_source, tmp_path):
    explainer = Explainer.load(build_gallery(small_source, tmp_path, recipe=recipe, patches=patches), "meta")
    photos = [open_photo(FISH), open_photo(WINDMILL)]
    frames = [Frame.whole(photo.size) for photo in photos]
    with torch.inference_mode():
        features = explainer.gallery.encoder.encode_frames(photos, frames, "source", describe=True)
        for method in ("emd", "chm"):
            for query, focus in ((features, None), (features.of(slice(1)), torch.arange(9, device="meta"))):
                request = Request(query, method, explainer.settings, focus)
                found = explainer.classifier.scorer.match(request, torch.arange(6))
                assert found.scores.shape == (6,)
                assert all(each is None or each.is_meta for each in found)


def test_the_glance_stays_on_the_device():
    dino = Explainer.load(device="meta").gallery.encoder.matcher.dino
    seen = dino.glance([torch.zeros(shape, dtype=torch.uint8) for shape in ((98, 126, 3), (112, 112, 3))])
    assert (seen.attention.is_meta, seen.attention.shape) == (True, (2, 64))


@needs_cuda
@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("method", METHODS)
def test_cuda_is_chosen_and_agrees_with_the_cpu(any_explainer, method):
    on_cuda, on_cpu = (Explainer.load(any_explainer.gallery.folder, device) for device in (None, "cpu"))
    assert on_cuda.gallery.device.type == "cuda"
    photos = sorted(EXAMPLES.glob("*/*.jpg"))
    assert [each.label for each in on_cuda.explain_many(photos, method)] == [
        on_cpu.explain(photo, method).label for photo in photos
    ]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert_alike(on_cuda.explain(FISH, method), on_cpu.explain(FISH, method), 0.01)
    assert b"torch" not in pickle.dumps(on_cuda.embed(FISH))


@needs_cuda
@pytest.mark.parametrize(("builder", "reader"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("options", [{}, {"patches": False}, {"recipe": "paper"}], ids=str)
def test_a_gallery_built_on_one_device_works_on_the_other(builder, reader, options, small_source, tmp_path):
    explainer = Explainer.load(build_gallery(small_source, tmp_path, device=builder, **options), reader)
    assert {row["top1"] for row in evaluate(small_source, explainer)["methods"].values()} == {100}
