"""Noise, blur and the adversarial patch."""

import json
import random

import numpy as np
import pytest
import torch
from photos import FISH, files
from PIL import Image
from torchvision.transforms.functional import to_pil_image

from corr_demo import CorrDemoError, evaluate
from corr_demo.common.bundled import EXAMPLES
from corr_demo.evaluation.corruptions import Corruption
from corr_demo.images.framing import Frame
from corr_demo.images.photos import open_photo
from corr_demo.research.patch import encode_pictures, paste, train_patch


@pytest.mark.parametrize("size", [(3000, 2000), (150, 100)])
def test_noise_has_imagenet_cs_deviation_at_any_size_and_repeats(size):
    grey = open_photo(Image.new("RGB", size, "grey"))
    first, second = (Corruption(noise=2)(grey) for _ in range(2))
    assert (first.size, first.image.size, first.image) == (size, (384, 256), second.image)
    assert np.std(np.asarray(first.image) / 255) == pytest.approx(0.12, rel=0.02)


def test_blur_has_imagenet_cs_deviation_within_each_colour():
    edge = Image.new("RGB", (512, 512))
    edge.paste("red", (256, 0, 512, 512))
    red, green, _ = np.asarray(Corruption(blur=5)(open_photo(edge)).image, dtype=float)[100].T
    assert np.cov(np.arange(255), aweights=np.diff(red), ddof=0) ** 0.5 == pytest.approx(6, abs=0.15)
    assert not green.any()
    with pytest.raises(CorrDemoError, match="severity from 1 to 5"):
        Corruption(blur=6)


@pytest.mark.parametrize("size", [(640, 480), (300, 900), (256, 256)])
def test_the_patch_is_a_disc_of_a_twentieth_inside_the_crop(size):
    *_, blue, mask = paste(torch.ones(3, 64, 64), open_photo(Image.new("RGB", size)), random.Random(1))
    torch.testing.assert_close(blue, mask)
    rows, columns = mask.nonzero().T.numpy()
    assert mask.mean() == pytest.approx(0.05, abs=0.002)
    assert len(rows) / (np.ptp(rows) + 1) / (np.ptp(columns) + 1) == pytest.approx(np.pi / 4, abs=0.01)
    assert Frame.centre_crop(mask.shape[::-1], 256, 224).grown(1.01).holds(np.c_[columns, rows]).all()


def test_training_sees_what_a_query_sees(any_explainer):
    picture = paste(torch.zeros(3, 64, 64), open_photo(FISH), random.Random(0))
    with torch.inference_mode():
        trained_on = encode_pictures(any_explainer.gallery.encoder, [picture.to(any_explainer.gallery.device)])[
            0
        ].embeddings
    assert (trained_on @ any_explainer.encode([to_pil_image(picture[:3])], ["knn"]).features.embeddings.T) > 0.98


def test_training_raises_the_target(any_explainer):
    def odds(patch):
        photos = [paste(patch, open_photo(each), random.Random(0))[:3] for each in sorted(EXAMPLES.glob("*/*"))[:4]]
        linear, batch = any_explainer.classifier.linear, any_explainer.encode(list(map(to_pil_image, photos)), ["knn"])
        return linear.logits(batch.features).log_softmax(1)[:, linear.labels.index("windmill")].mean()

    before, after = (odds(train_patch(any_explainer.classifier, "windmill", steps)) for steps in (0, 8))
    assert after > before + 0.05


def test_the_command_writes_a_test_set_that_evaluate_scores_alike(run, explainer, tmp_path):
    assert "choose the patch's class with --target" in run("patch", EXAMPLES, "--out", tmp_path / "first")[0]
    options = ["--limit", 4, "--json", "--out"]
    attack = json.loads(
        run("patch", EXAMPLES, "--target", "Tape measure", "--steps", 1, *options, tmp_path / "first")[1]
    )
    assert (attack["target"], attack["photos"], attack["right"]) == ("tape_measure", 4, 4)
    figures = evaluate(tmp_path / "first", explainer, method="linear")["methods"]["linear"]
    assert (figures["n"], figures["top1"]) == (4, 25 * (4 - attack["fooled"]))
    run("patch", EXAMPLES, "--reuse", tmp_path / "first" / "patch.png", *options, tmp_path / "again")
    assert files(tmp_path / "again") == files(tmp_path / "first")
    assert "is not empty" in run("patch", EXAMPLES, "--target", "fish", "--out", tmp_path / "first")[0]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["again", "first"]
