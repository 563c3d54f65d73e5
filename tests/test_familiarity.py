"""Strangers, unfamiliar regions, shifted batches and recalibration."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from photos import FISH, FORMAT_4, STARTER, fish_with_specks
from PIL import Image, ImageFilter

from corr_demo import CorrClassifier, CorrDemoError, build_gallery, evaluate, recalibrate
from corr_demo.classify.familiarity.background import fit_kinds, kind_scores
from corr_demo.classify.familiarity.judge import judged, relied_on
from corr_demo.classify.familiarity.membership import ClassModel
from corr_demo.classify.familiarity.shift import is_shifted, usual_familiarity
from corr_demo.classify.fit import recalibrated
from corr_demo.classify.ranking import OutOfFold
from corr_demo.common.bundled import EXAMPLES, STARTER_GALLERY
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import DINO_BASE, DINO_SMALL
from corr_demo.render import text
from corr_demo.render.figure import draw_figure
from corr_demo.render.layout import lay_out
from corr_demo.render.views import VIEWS


def test_familiarity_sorts_photos_and_the_flag_cuts_it(any_explainer):
    own, blank = (any_explainer.explain(photo) for photo in (FISH, Image.new("RGB", (300, 200), "white")))
    assert 0 <= blank.familiarity < 0.5 < own.familiarity <= 1
    assert (own.unfamiliar, blank.unfamiliar) == (False, True)


def test_every_method_finds_a_photo_equally_familiar(explainer):
    query = explainer.embed(FISH)
    found = [explainer.explain(query, method).familiarity for method in ("linear", "knn", "emd", "chm")]
    assert found == pytest.approx([found[0]] * 4)


def test_a_unanimous_vote_for_a_stranger_is_not_confident(explainer, data):
    """The background has no golden retriever, which is ImageNet's class 207."""
    results = list(explainer.explain_many(sorted((data / "imagewoof/val/n02099601").iterdir())[:20]))
    assert any(not each.runners_up for each in results)
    assert sum(each.unfamiliar for each in results) >= 18
    assert sum(each.confidence >= 0.8 for each in results) <= 1
    assert [sum(each.probabilities.values()) for each in results] == pytest.approx([1] * 20)


def clusters(centres, count, generator):
    photos = centres.repeat_interleave(count, 0)
    return torch.nn.functional.normalize(photos + 0.08 * torch.randn(photos.shape, generator=generator))


def test_a_class_that_is_in_the_background_too_does_not_suffer():
    generator, centres = torch.Generator().manual_seed(0), torch.eye(64)
    own, classes = clusters(centres[:2], 10, generator), torch.arange(2).repeat_interleave(10)
    background = torch.cat([clusters(centres[2:], 4, generator), clusters(centres[:1], 40, generator)])
    kinds = fit_kinds(own, classes, background)
    shared, alone, stranger = kind_scores(clusters(centres[:3], 50, generator), kinds).view(3, -1).mean(1)
    assert shared > 0.9 * alone > 3 * stranger


def test_a_photo_between_two_classes_is_a_member_of_neither():
    generator, centres = torch.Generator().manual_seed(0), torch.eye(64)[:8]
    model = ClassModel.fit(clusters(centres, 30, generator), torch.arange(8).repeat_interleave(30))
    between = clusters((centres + centres.roll(1, 0)) / 2**0.5, 5, generator)
    assert model.membership(between).max() < model.membership(clusters(centres, 5, generator)).min()


@pytest.mark.parametrize("layers", ["last", "mixed"])
@pytest.mark.parametrize(("recipe", "width"), [(DINO_SMALL, 768), (DINO_BASE, 1536)], ids=["small", "base"])
def test_each_dino_recipe_has_a_background(recipe, width, layers):
    assert recipe.with_fixed({"layers": layers}).encoder.make(Runtime.choose("cpu")).background.shape == (500, width)


def test_an_answer_hangs_on_a_region_only_if_it_gets_the_attention():
    novelty, attention = torch.tensor([[3.0] + [0.5] * 9] * 2), torch.ones(2, 10)
    attention[1, 0] = 4
    ignored, attended = judged({"region": -relied_on(novelty, attention)}, {"cosine": 0, "region": -1})
    assert (ignored.is_unfamiliar, attended.is_unfamiliar) == (False, True)
    assert ignored.chance_of_none < 0.001 < 0.999 < attended.chance_of_none


def test_a_sticker_is_mapped_and_drawn_though_the_answer_stands(explainer):
    box = (128, 74, 192, 138)
    result, clean = explainer.explain(fish_with_specks(box)), explainer.explain(FISH)
    assert (clean.unfamiliar_regions, result.label, result.unfamiliar) == ((), "fish", False)
    [region] = result.unfamiliar_regions
    assert region == pytest.approx(box, abs=0.4 * (box[2] - box[0]))
    assert result.novelty.shape == (15, 15)
    assert clean.novelty.max() < 1 < result.novelty.max()
    assert result.to_dict()["unfamiliar_regions"] == [list(region)]
    figures = [draw_figure(lay_out(each, VIEWS["EMD-Corr"])) for each in (clean, result)]
    assert [len(figure.axes[0].images) for figure in figures] == [1, 2]
    assert any("pink region" in line.get_text() for line in figures[1].texts)


def test_noise_all_over_is_no_region(explainer):
    pixels = np.array(Image.open(FISH).convert("RGB"))
    noisy = (pixels + np.random.default_rng(0).normal(0, 20, pixels.shape)).clip(0, 255).astype(np.uint8)
    result = explainer.explain(noisy)
    assert (result.label, result.unfamiliar, result.unfamiliar_regions) == ("fish", False, ())


def test_every_output_has_the_familiarity(explainer, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test/fish").mkdir(parents=True)
    photo, expected = shutil.copy(FISH, "test/fish"), explainer.explain(FISH).familiarity
    assert f"familiarity {text.familiarity(expected)}" in run("explain", photo)[1]
    assert json.loads(run("explain", photo, "--json")[1])["familiarity"] == pytest.approx(expected)
    for command in (("explain", photo, "--out", "answers.csv"), ("explain", photo, "--out", "answers.html")):
        run(*command)
    run("evaluate", "test", "--method", "emd", "--out", "results")
    for name in ("answers.csv", "results/results.csv"):
        [row] = csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines())
        assert float(row["familiarity"]) == pytest.approx(expected, abs=1e-3)
    assert f"<td>{text.familiarity(expected)}</td>" in (tmp_path / "answers.html").read_text()


def test_a_batch_differs_only_if_chance_or_its_classes_cannot_explain_it():
    usual = usual_familiarity("abc", [("a", 0.9), ("a", 0.95), ("a", 0.99), ("b", 0.6), ("b", 0.7)])
    assert usual == pytest.approx({"a": 0.9, "b": 0.65, "c": 0.9})
    assert is_shifted(usual, [("a", 0.8)] * 12)
    assert not is_shifted(usual, [("a", 0.8)] * 5)
    assert not is_shifted(usual, [("b", 0.8)] * 100)
    assert not is_shifted(usual, [("a", 0.8), ("a", 0.8), ("a", 0.95)] * 100)
    assert not is_shifted({}, [("a", 0.1)] * 100)


@pytest.fixture(scope="module")
def misty(tmp_path_factory):
    """A gallery of half the starter's photos, and the other half as a poor camera would take them."""
    top = tmp_path_factory.mktemp("misty")
    for label in ("fish", "monument", "hoofed_mammal"):
        for split in ("train", "test"):
            (top / split / label).mkdir(parents=True)
        for number, path in enumerate(sorted((STARTER / label).iterdir())):
            if number % 2:
                shutil.copy(path, top / "train" / label)
            else:
                grey = Image.open(path).convert("L")
                grey.filter(ImageFilter.GaussianBlur(grey.width / 50)).save(top / "test" / label / path.name)
    build_gallery(top / "train", shutil.copytree(STARTER_GALLERY, top / "gallery"), allow_removal=True)
    return top


def test_a_shifted_batch_is_noticed_until_the_gallery_is_recalibrated(misty, run, tmp_path):
    gallery = shutil.copytree(misty / "gallery", tmp_path / "gallery")
    assert text.SHIFTED in run("explain", misty / "test", "--gallery", gallery, "--out", tmp_path / "all.html")[2]
    assert text.SHIFTED in (tmp_path / "all.html").read_text()
    assert text.SHIFTED in run("evaluate", misty / "test", "--gallery", gallery, "--method", "knn")[1]

    done = recalibrate(misty / "test", gallery)
    assert done.after.unfamiliar < 10 < 30 < done.before.unfamiliar
    assert abs(done.after.confidence - done.after.accuracy) < abs(done.before.confidence - done.before.accuracy) / 2
    report = evaluate(misty / "test", done, method="emd")
    assert (report["shifted"], report["methods"]["emd"]["unfamiliar"] < 10) == (False, True)

    manifest = (gallery / "manifest.json").read_text()
    assert "recalibration" not in run("build", misty / "train", "--out", gallery)[2]
    assert (gallery / "manifest.json").read_text() == manifest
    fewer = shutil.copytree(misty / "train", tmp_path / "fewer")
    min(fewer.glob("fish/*")).unlink()
    assert "its recalibration ends" in run("build", fewer, "--out", gallery)[2]


def test_a_recalibration_replaces_the_last_one_and_can_be_undone(misty, run, tmp_path):
    def files():
        return {path: path.read_bytes() for path in gallery.rglob("*.json")}

    gallery = shutil.copytree(misty / "gallery", tmp_path / "gallery")
    as_built = files()
    assert "nothing to undo" in run("recalibrate", "--undo", "--gallery", gallery)[0]
    first, second = (recalibrate(misty / "test", gallery) for _ in range(2))
    assert first.after != first.before
    assert [*second.before, *second.after] == pytest.approx([*first.after] * 2, abs=1e-3)
    for wrong in ([], [misty / "test", "--undo"]):
        assert "either the photos" in run("recalibrate", *wrong, "--gallery", gallery)[0]
    run("recalibrate", "--undo", "--gallery", gallery)
    assert files() == as_built


def test_stray_photos_do_not_move_the_limits_of_a_recalibration(explainer):
    classifier, request = (
        explainer.classifier,
        explainer.request(explainer.encode([FISH], ["emd"]), "emd", explainer.settings),
    )
    with torch.inference_mode():
        [ranking] = classifier.scorer.rank(request)
    limits = classifier.fitted.limits
    measures = {name: limit + torch.linspace(0.2, 0.3, 24) for name, limit in limits.items()}
    for values in measures.values():
        values[:2] -= 1
    ranked = [OutOfFold(ranking.candidates[0], ranking)] * 24
    assert recalibrated(classifier, ranked, measures).limits == limits


def test_recalibrating_refuses_what_would_mislead_it(misty, tmp_path):
    gallery, manifest = misty / "gallery", (misty / "gallery/manifest.json").read_text()
    for source, folder, cause in (
        (misty / "train", gallery, "needs 20 different, readable photos that are not in the gallery, and .* has 0"),
        (EXAMPLES, gallery, "does not know .* such as 'bird'"),
        (misty / "test", "hf://some/one", "Only a gallery in a local folder"),
        (misty / "test", FORMAT_4, "built by an earlier release"),
    ):
        with pytest.raises(CorrDemoError, match=cause):
            recalibrate(source, folder)
    assert (gallery / "manifest.json").read_text() == manifest


def test_strangers_measures_a_class_that_is_left_out(run):
    lines = run("strangers", EXAMPLES, "--leave-out", "fish", "--leave-out", "bird")[1].splitlines()
    assert lines[:3] == ["own photos: 6", "strangers: 2", "AUROC of familiarity: 100.0"]
    assert "needs photos both of" in run("strangers", EXAMPLES)[0]


@pytest.mark.usefixtures("tiny")
def test_photos_that_are_all_alike_give_finite_answers():
    shades = [Image.new("RGB", (64, 64), (shade, 0, 0)) for shade in range(0, 240, 10)]
    model = CorrClassifier("tiny").fit(shades, ["dark"] * 12 + ["bright"] * 12, groups=range(24))
    for photo in (shades[0], FISH):
        result = model.explainer_.explain(photo)
        assert np.isfinite([result.familiarity, result.confidence]).all()
