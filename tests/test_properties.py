"""What must hold for any input, tried on seeded random ones."""

import shutil

import numpy as np
import pytest
import torch
from photos import FISH, STARTER
from PIL import Image

from corr_demo import Explainer, Settings, build_gallery
from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.scoring.chm import chm_correspondences
from corr_demo.classify.scoring.emd import emd_correspondences
from corr_demo.classify.scoring.patches import compare
from corr_demo.images.framing import Frame
from corr_demo.models.cells import cells_around, centres_of

SEEDS = range(20)


def random_patches(seed):
    """Like a network's: positive, alike, and of very different lengths."""
    generator = torch.Generator().manual_seed(seed)
    patches = torch.rand(6, 49, 4 + 8 * seed, generator=generator) * torch.rand(6, 49, 1, generator=generator) ** 3
    return patches * 10.0 ** (seed % 5 - 2), generator


def random_size(random):
    return tuple(np.exp(random.uniform(0, np.log(2500), 2)).astype(int).tolist())


@pytest.mark.parametrize("seed", SEEDS)
def test_flows_meet_their_marginals(seed):
    patches, _ = random_patches(seed)
    settings = Settings(emd_weights=("cc", "uniform")[seed % 2])
    found = emd_correspondences(compare(patches[:1], patches[1:]), settings)
    assert found.flows.min() >= 0
    torch.testing.assert_close(found.flows.sum(2), found.query_importance, atol=1e-6, rtol=0)
    torch.testing.assert_close(found.flows.sum(1), found.candidate_importance, atol=1e-3, rtol=0)
    torch.testing.assert_close(found.flows.sum((1, 2)), torch.ones(5))


@pytest.mark.parametrize("seed", SEEDS)
def test_scores_are_finite_for_zero_features(seed):
    patches, generator = random_patches(seed)
    patches *= torch.rand(6, 49, 1, generator=generator) < seed / len(SEEDS)
    patches[seed % 6] = 0
    comparison, focus = compare(patches[:1], patches[1:]), torch.tensor([seed, 48]) if seed % 2 else None
    assert emd_correspondences(comparison, Settings(), focus).scores.isfinite().all()
    assert chm_correspondences(comparison, lambda cells: cells.expand(5, -1), Settings(), focus).scores.isfinite().all()


@pytest.mark.parametrize("seed", SEEDS)
def test_coordinates_survive_the_round_trip(seed):
    random = np.random.default_rng(seed)
    size = random_size(random)
    points = random.uniform(0, size, (10, 2))
    for frame in (Frame.whole(size), Frame.centre_crop(size, 256, 224), Frame.around(size, points[:2])):
        np.testing.assert_allclose(frame.to_photo(frame.to_unit(points)), points, atol=1e-6)
        for grid, span in ((7, 1), (16, 2)):
            cells = torch.arange((grid - span + 1) ** 2)
            centres = np.reshape([frame.cell_box(cell, grid, span) for cell in cells.tolist()], (-1, 2, 2)).mean(1)
            np.testing.assert_allclose(frame.to_unit(centres), centres_of(cells, grid, span), atol=1e-6)
            assert cells_around(torch.tensor(frame.to_unit(centres)), grid, span).equal(cells)


@pytest.mark.parametrize("seed", range(6))
def test_boxes_lie_inside_their_photos_and_scores_are_finite(any_explainer, seed):
    random = np.random.default_rng(seed)
    size, colour = random_size(random), tuple(random.integers(256, size=3).tolist())
    query = any_explainer.embed(Image.new("RGB", size, colour) if seed % 3 == 0 else Image.open(FISH).resize(size))
    for method in METHOD_NAMES:
        focus = query.frame.to_photo(random.uniform(-1, 1, (3, 2))) if seed % 2 and method in ("emd", "chm") else None
        result = any_explainer.explain(query, method, focus=focus, settings=any_explainer.settings.replace(n=6, k=6))
        assert 0 < result.confidence <= 1
        for neighbor in result.neighbors:
            assert np.isfinite(neighbor.score)
            for pair in neighbor.pairs:
                for (left, top, right, bottom), photo in ((pair.query_box, result), (pair.neighbor_box, neighbor)):
                    assert 0 <= left < right <= photo.size[0]
                    assert 0 <= top < bottom <= photo.size[1]


@pytest.mark.parametrize("recipe", ["dino-small", "paper"])
def test_the_gallerys_order_does_not_change_the_answer(recipe, tmp_path):
    photos = [each for label in ("bird", "fish", "windmill") for each in sorted((STARTER / label).iterdir())[:4]]

    def answers(seed):
        """The folders and the files are renamed, so that they sort in another order."""
        shutil.rmtree(source := tmp_path / "source", ignore_errors=True)
        random = np.random.default_rng(seed)
        folders = {label: f"{seed * -place % 3}-{label}" for place, label in enumerate(("bird", "fish", "windmill"))}
        for place, photo in zip(random.permutation(len(photos)), photos, strict=True):
            (folder := source / folders[photo.parent.name]).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, folder / f"{place:02}-{photo.name}")
        explainer = Explainer.load(build_gallery(source, tmp_path / "gallery", recipe=recipe))
        query = explainer.embed(FISH)
        results = [explainer.explain(query, method) for method in METHOD_NAMES]
        names = [(each.label[2:], [one.source.split("-")[-1] for one in each.neighbors]) for each in results]
        return names, [one.score for each in results for one in each.neighbors], [each.confidence for each in results]

    (names, scores, confidences), (other_names, other_scores, other_confidences) = answers(1), answers(2)
    assert names == other_names
    assert scores == pytest.approx(other_scores, abs=1e-3)
    assert confidences == pytest.approx(other_confidences, abs=1e-3)
