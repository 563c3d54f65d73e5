"""The pieces of fitting, on real features where they need them and on simulated votes elsewhere."""

import shutil

import numpy as np
import pytest
import torch
from photos import FISH, STARTER, WINDMILL
from PIL import Image, ImageOps

from corr_demo import Explainer, build_gallery
from corr_demo.classify.groups import DuplicateGroups, folds
from corr_demo.classify.scoring import metric_learning
from corr_demo.classify.scoring.discriminant import discriminant
from corr_demo.classify.scoring.metric import affine
from corr_demo.classify.scoring.metric_scorer import MetricScorer
from corr_demo.classify.voting.calibration import HeldOutScores, fit_vote, weighted_vote
from corr_demo.evaluation.analyses import calibration_error


def seeded():
    return torch.Generator().manual_seed(0)


def test_fitting_is_seeded_and_leaves_the_global_generator_alone(small_source, small_gallery, gallery_copy):
    build_gallery(small_source, gallery_copy)
    assert (gallery_copy / "manifest.json").read_text() == (small_gallery / "manifest.json").read_text()
    gallery, state = Explainer.load(gallery_copy).gallery, torch.get_rng_state()
    with torch.no_grad():
        MetricScorer.fit(gallery.photos, gallery.class_numbers, seeded())
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.usefixtures("tiny")
def test_a_build_works_within_inference_mode(small_source, gallery_copy):
    with torch.inference_mode():
        assert build_gallery(small_source, gallery_copy).photos == 6


def test_edited_copies_join_their_original(source_copy, gallery_copy):
    original = Image.open(source_copy / "fish" / "fish_02.jpg")
    ImageOps.mirror(original).save(source_copy / "fish" / "mirrored.png")
    original.reduce(2).save(source_copy / "fish" / "small.jpg", quality=60)
    gallery = Explainer.load(build_gallery(source_copy, gallery_copy)).gallery
    groups = DuplicateGroups.find(gallery).copies.tolist()
    group_of = dict(zip(gallery.index.sources, groups, strict=True))
    assert group_of["fish/fish_02.jpg"] == group_of["fish/mirrored.png"] == group_of["fish/small.jpg"]
    assert len(set(groups)) == 6


def test_copies_of_every_photo_do_not_raise_the_confidence(source_copy, gallery_copy):
    before = Explainer.load(gallery_copy).classifier.fitted
    for photo in list(source_copy.glob("*/*")):
        shutil.copy(photo, photo.with_stem(f"{photo.stem}_copy"))
    after = Explainer.load(build_gallery(source_copy, gallery_copy)).classifier.fitted
    assert after.limits == pytest.approx(before.limits, abs=1e-4)
    assert after.votes[2]["background"] == pytest.approx(before.votes[2]["background"], abs=0.1)


def test_folds_keep_groups_together_and_every_class_in():
    labels = torch.tensor([0] * 12 + [1] * 4 + [2] * 2 + [3])
    groups = torch.tensor([0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 10, 10, 11, 11, 12])
    turns = []
    for kept, held in folds(DuplicateGroups(labels, groups, groups), seeded(), every_photo=False):
        assert set(labels[kept].tolist()) == {0, 1, 2, 3}
        assert set(groups[kept].tolist()).isdisjoint(groups[held].tolist())
        turns += groups[held].tolist()
    assert sorted(turns) == list(range(11))


def test_a_group_may_span_classes_and_all_its_photos_have_a_turn():
    labels, sites = torch.tensor([0, 0, 1, 1, 2, 0, 0, 1, 1]), torch.tensor([0, 0, 0, 0, 0, 1, 1, 1, 1])
    splits = folds(DuplicateGroups(labels, torch.arange(9), sites), seeded(), every_photo=False)
    assert sorted((kept.tolist(), held.tolist()) for kept, held in splits) == [
        ([0, 1, 2, 3, 4], [5, 6, 7, 8]),
        ([5, 6, 7, 8], [0, 1, 2, 3]),
    ]


@pytest.mark.parametrize("recipe", ["dino-small", "paper"])
def test_groups_keep_a_specimen_from_vouching_for_itself(recipe, tmp_path):
    """Each "specimen" is a kind of thing, and the labels are arbitrary, so nothing carries over to a new one."""
    labels = {"fish": "a", "windmill": "a", "hammer": "b", "bird": "b"}
    photos = [photo for kind in labels for photo in sorted(STARTER.glob(f"{kind}/*"))[:4]]
    accuracies = []
    for groups in (photos, [photo.parent for photo in photos]):  # given groups win, even if each has a single photo
        rows = [
            f"{photo},{labels[photo.parent.name]},{group.name}" for photo, group in zip(photos, groups, strict=True)
        ]
        (tmp_path / "photos.csv").write_text("\n".join(["path,label,group", *rows]))
        built = build_gallery(tmp_path / "photos.csv", tmp_path / "gallery", recipe=recipe, k=3)
        assert built.held_out == 16
        accuracies.append(built.accuracy)
    assert accuracies[0] > 75 > 55 > accuracies[1]
    assert Explainer.load(built).gallery.index.groups == [number // 4 for number in range(16)]


def test_one_group_of_everything_gives_no_accuracy(small_source, gallery_copy, tmp_path):
    rows = [f"{photo},{photo.parent.name},home" for photo in small_source.glob("*/*")]
    (tmp_path / "photos.csv").write_text("\n".join(["path,label,group", *rows]))
    built = build_gallery(tmp_path / "photos.csv", gallery_copy)
    assert (built.held_out, built.accuracy) == (0, None)
    assert Explainer.load(built).explain(Image.new("RGB", (300, 200), "white")).unfamiliar


def test_a_class_of_one_photo_or_group_is_named_and_does_not_make_strangers_familiar(tmp_path, run):
    sizes = {"fish": 8, "bird": 8, "windmill": 8, "hoofed_mammal": 1}
    photos = [photo for label, size in sizes.items() for photo in sorted(STARTER.glob(f"{label}/*"))[:size]]
    rows = [f"{photo},{photo.parent.name},{'one' * (photo.parent.name == 'windmill')}" for photo in photos]
    (tmp_path / "photos.csv").write_text("\n".join(["path,label,specimen", *rows]))
    out = run("build", tmp_path / "photos.csv", "--out", tmp_path / "gallery")[1]
    assert "leaves out classes of one photo or group: hoofed mammal and windmill." in out
    explainer = Explainer.load(tmp_path / "gallery")
    assert all(explainer.explain(photo, "knn").unfamiliar for photo in STARTER.glob("hammer/*"))


def test_one_photo_a_class_is_enough(tmp_path):
    for label in ("fish", "windmill", "hammer"):
        (tmp_path / "source" / label).mkdir(parents=True)
        shutil.copy(min((STARTER / label).iterdir()), tmp_path / "source" / label)
    explainer = Explainer.load(build_gallery(tmp_path / "source", tmp_path / "gallery"))
    assert [explainer.explain(photo).label for photo in (FISH, WINDMILL)] == ["fish", "windmill"]


def test_identical_photos_under_two_labels_give_an_even_chance(tmp_path):
    for label in "ab":
        (tmp_path / "source" / label).mkdir(parents=True)
        for name in "123":
            shutil.copy(FISH, tmp_path / "source" / label / f"{name}.jpg")
    explainer = Explainer.load(build_gallery(tmp_path / "source", tmp_path / "gallery"))
    result = explainer.explain(FISH, settings=explainer.settings.replace(k=6))
    assert result.confidence == pytest.approx(0.5)


def test_the_discriminant_ignores_what_varies_within_a_class():
    labels = torch.arange(2000) % 2
    features = torch.randn(2000, 1, 8, generator=seeded()) * torch.tensor([0.3, 10, 1, 1, 1, 1, 1, 1])
    features[:, 0, 0] += 6 * labels - 3
    for values, least, most in ((features, 0.5, 0.9), (affine(features, discriminant(features, labels)), 0.98, 1)):
        assert least <= ((values[1:, 0] @ values[0, 0] > 0) == (labels[1:] == 0)).float().mean() <= most


def test_rounding_does_not_change_what_the_discriminant_keeps():
    features, labels = torch.randn(100, 1, 400, generator=seeded()), torch.arange(100) % 4
    nudged = features + 1e-6 * torch.randn(features.shape, generator=seeded())
    first, second = (affine(features[:, 0], discriminant(each, labels)) for each in (features, nudged))
    torch.testing.assert_close(first @ first.T, second @ second.T, atol=0.01, rtol=0.001)


def test_a_huge_gallery_is_sampled_evenly_from_its_largest_classes():
    labels = torch.cat([torch.zeros(50_000).long(), torch.arange(1, 3000).repeat(3), torch.arange(3000, 4000)])
    sizes = labels[metric_learning.training_sample(labels, seeded())].bincount()
    assert sizes.sum() == 8000
    assert sizes[1:].unique().tolist() == [3]
    assert len(sizes.nonzero()) == 1000


def test_votes_sum_to_one_and_weak_matches_are_unsure():
    sizes, weights = torch.tensor([5, 50, 5, 5]), torch.tensor([-3, 0, 0.5, 0.3, -4]).double()
    scores, labels = torch.tensor([[0.8, 0.8, 0.7], [0.1, 0.1, 0]]).double(), torch.tensor([[1, 0, 1]] * 2)
    voted, unvoted = weighted_vote(scores, labels, sizes, weights)
    np.testing.assert_allclose(voted[:, :2].sum(1) + 2 * unvoted, 1)
    assert voted[0, 1] > 0.6  # the small class, on an equal match
    assert voted[1].max() < 0.3


def test_fitted_weights_are_calibrated_on_new_photos():
    generator = seeded()

    def held_out(count):
        labels = torch.arange(10).expand(count, -1)
        scores = 0.6 + 0.1 * torch.randn(count, 10, generator=generator)
        truth = (scores / 0.025).softmax(1).multinomial(1, generator=generator)[:, 0]
        return HeldOutScores(scores, labels, truth, torch.zeros(len(truth)))

    def error(weights):
        voted, _ = weighted_vote(new.scores.double(), new.labels, sizes, torch.tensor(weights))
        return calibration_error(voted.amax(1).tolist(), (voted.argmax(1) == new.truth).tolist())

    sizes, new = torch.full((10,), 20), held_out(5000)
    assert error(fit_vote(held_out(1000), 10, sizes)[0]) < 0.04 < 0.15 < error(fit_vote(None, 10, sizes)[0])
