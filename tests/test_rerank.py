from functools import partial
from types import SimpleNamespace

import ot
import pytest
import torch

from corr_demo import Settings
from corr_demo.classify.scoring.chm import chm_correspondences
from corr_demo.classify.scoring.emd import emd_correspondences
from corr_demo.classify.scoring.patches import PatchCosines, compare
from corr_demo.classify.scoring.scorer import partner_cells
from corr_demo.classify.voting.aggregator import best_first
from corr_demo.classify.voting.majority import suitable_k
from corr_demo.images.framing import Frame
from corr_demo.models.cells import cell_means, cells_around, centres_of, patches_of


@pytest.fixture(scope="module")
def patches(paper):
    """A real query and 50 real candidates."""
    gallery = paper.gallery.photos.patches(range(51)).cpu()
    return gallery[:1], gallery[1:]


def stay_put(cells):
    return cells[None]


@pytest.mark.parametrize("weights", ["cc", "uniform"])
def test_flows_equal_pots(patches, weights):
    [query], candidates = patches
    flows = emd_correspondences(compare(*patches), Settings(emd_weights=weights)).flows
    for candidate, flow in zip(candidates.double(), flows, strict=True):
        products = query.double() @ candidate.T if weights == "cc" else torch.ones(49, 49).double()
        costs = ot.dist(query.double().numpy(), candidate.numpy(), "cosine")
        rows, columns = ((products.sum(axis) / products.sum()).numpy() for axis in (1, 0))
        expected = ot.sinkhorn(rows, columns, costs, 0.05, numItermax=100, stopThr=0, warn=False)
        torch.testing.assert_close(flow.double(), torch.from_numpy(expected), atol=1e-6, rtol=1e-3)


def test_emd_scores_the_largest_flows_or_all_of_them(patches):
    comparison = compare(*patches)
    top = emd_correspondences(comparison, Settings(boxes=3))
    terms = (top.flows * comparison.cosines)[7].flatten()
    largest = top.flows[7].flatten().argsort(descending=True)[:3]
    assert (top.query_cells[7] * 49 + top.candidate_cells[7]).tolist() == largest.tolist()
    assert top.scores[7].item() == pytest.approx(terms[largest].sum().item())
    assert emd_correspondences(comparison, Settings(emd_pairs="all")).scores[7].item() == pytest.approx(
        terms.sum().item()
    )


def test_chm_looks_up_x_then_y_and_masks_unimportant_cells():
    cosines = torch.rand(1, 49, 49, generator=torch.Generator().manual_seed(0))
    importance = torch.zeros(1, 49)
    importance[0, [8, 9, 10]] = torch.tensor([1.0, 0.6, 0.5])
    two_cells_right = SimpleNamespace(locate=lambda _, __, points: (points + torch.tensor([4 / 7, 0]))[None])
    found = chm_correspondences(
        PatchCosines(cosines, importance, importance),
        partial(partner_cells, two_cells_right, 7, 1, None, None),
        Settings(),
    )
    drawn = zip(found.query_cells[found.drawn].tolist(), found.candidate_cells[found.drawn].tolist(), strict=True)
    assert sorted(drawn) == [(8, 10), (9, 11)]
    assert found.scores.item() == pytest.approx((cosines[0, 8, 10] + cosines[0, 9, 11]).item() / 5)


def test_zero_and_signed_features_give_finite_scores():
    signed = torch.randn(49, 8, generator=torch.Generator().manual_seed(0))
    comparison = compare(signed[None], torch.stack([torch.zeros(49, 8), -signed, signed]))
    assert emd_correspondences(comparison, Settings()).scores.isfinite().all()
    assert chm_correspondences(comparison, stay_put, Settings()).scores.isfinite().all()


def test_a_tied_vote_follows_the_precedence():
    confidences = {"c": 0.2, "b": 0.4, "a": 0.4}
    assert best_first(confidences, "cbaab") == ["b", "a", "c"]
    assert best_first(confidences, "abcd") == ["a", "b", "c"]


def test_cells_agree_on_their_patches_and_centres():
    cells, patch_centres = torch.arange(225), centres_of(torch.arange(256), 16, span=1)
    centres = centres_of(cells, 16)
    torch.testing.assert_close(cell_means(patch_centres[None])[0], centres)
    torch.testing.assert_close(patch_centres[patches_of(cells, 16)].mean(1), centres)
    assert torch.equal(cells_around(centres + 0.06, 16), cells)
    box = Frame.whole((320, 160)).cell_box(17, 16, 2)
    assert box == (40, 10, 80, 30)
    assert centres[17].tolist() == Frame.whole((320, 160)).to_unit((60, 20)).tolist()


@pytest.mark.parametrize(("smallest", "k"), [(30, 20), (5, 5), (1, 3)])
def test_k_follows_the_smallest_class(smallest, k):
    assert suitable_k(["large"] * 100 + ["small"] * smallest, 20) == k
