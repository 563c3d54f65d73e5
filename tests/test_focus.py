import pickle

import numpy as np
import pytest
from photos import FISH, WINDMILL, fish_and_windmill, scene
from PIL import Image

from corr_demo import CorrDemoError
from corr_demo.classify.methods import METHODS
from corr_demo.images.framing import Frame

POINTS = [(100, 110), (140, 80), (175, 130), (215, 100), (135, 165), (205, 170), (245, 135)]
patch_methods = pytest.mark.parametrize("method", ["emd", "chm"])


@pytest.fixture
def few(any_explainer):
    return any_explainer.settings.replace(n=10, k=5)


@patch_methods
@pytest.mark.parametrize("count", [1, 3, 7])
def test_boxes_and_importance_keep_to_the_cells_under_the_points(any_explainer, few, method, count):
    result = any_explainer.explain(FISH, method, focus=POINTS[:count], settings=few)
    assert result.focus == tuple(POINTS[:count])
    assert all(
        Frame(result.size, cell).holds(point) for cell, point in zip(result.focus_cells, result.focus, strict=True)
    )
    for neighbor in result.neighbors:
        boxes = [pair.query_box for pair in neighbor.pairs]
        assert len(boxes) == min(count, 5)
        assert set(boxes) <= set(result.focus_cells)
        assert count > 5 or set(boxes) == set(result.focus_cells)
        assert np.count_nonzero(neighbor.query_importance) == count
        assert neighbor.score == pytest.approx(sum(pair.term for pair in neighbor.pairs) + neighbor.whole_photo_term)
        if method == "emd":
            np.testing.assert_allclose(neighbor.flow.sum(1), neighbor.query_importance.ravel(), atol=1e-5)
            np.testing.assert_allclose(neighbor.flow.sum(0), neighbor.importance.ravel(), atol=2e-3)


@patch_methods
def test_a_cell_counts_once_and_order_does_not_matter(any_explainer, few, method):
    query = any_explainer.embed(FISH)
    once, twice = (
        any_explainer.explain(query, method, focus=focus, settings=few)
        for focus in (POINTS[:2], np.array(POINTS[1::-1] * 2))
    )
    assert once.neighbors == twice.neighbors


def test_an_empty_focus_is_none(any_explainer):
    assert any_explainer.explain(FISH, focus=[]) == any_explainer.explain(FISH)


@pytest.mark.parametrize("method", METHODS)
def test_a_focus_on_either_of_two_subjects_names_that_one(explainer, method):
    picture, points = fish_and_windmill()
    query = pickle.loads(pickle.dumps(explainer.embed(picture)))
    for label, point in points.items():
        result = explainer.explain(query, method, focus=[point])
        assert (result.label, result.unfamiliar) == (label, False)
        assert not Frame(result.size, result.frame).holds(list(points.values())).all()
        assert result == explainer.explain(picture, method, focus=[point])


def test_candidates_and_the_whole_photo_term_follow_the_cells_within_one_subject(explainer):
    automatic = explainer.explain(FISH)
    one, other = (explainer.explain(FISH, "knn", focus=[point]) for point in POINTS[2:4])
    assert one.frame == other.frame == automatic.frame
    assert one.candidates != other.candidates
    assert one.neighbors[0].whole_photo_term != other.neighbors[0].whole_photo_term


def test_a_focused_cell_finds_itself_in_a_copy(any_explainer):
    """A lone cell must not be drawn to whatever is most important in the other photo."""
    for point in POINTS:
        [pair] = any_explainer.compare(FISH, FISH, focus=[point]).match.pairs
        centre = np.reshape(pair.neighbor_box, (2, 2)).mean(0)
        assert np.abs(centre - point).max() < 1.5 * (pair.query_box[2] - pair.query_box[0])


def test_a_focus_on_nothing_known_is_unfamiliar(explainer):
    picture = scene(FISH, (900, 300), (0, 0, 400, 300))
    assert not explainer.explain(picture).unfamiliar
    assert explainer.explain(picture, focus=[(800, 150)]).unfamiliar


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000), (640, 480)])
def test_corners_of_any_photo_can_be_in_focus(explainer, size):
    for focus in ([(0, 0)], [size], [(0, 0), size]):
        result = explainer.explain(Image.new("RGB", size), focus=focus)
        assert len(result.neighbors[0].pairs) == len(focus)
        assert np.isfinite([neighbor.score for neighbor in result.neighbors]).all()


def test_the_papers_emd_with_every_cell_in_focus_is_its_usual_emd(paper):
    usual = paper.explain(WINDMILL)
    centres = [np.reshape(Frame(usual.size, usual.frame).cell_box(cell, 7), (2, 2)).mean(0) for cell in range(49)]
    focused = paper.explain(WINDMILL, focus=centres)
    assert focused.candidates == usual.candidates
    assert focused.neighbors[0].score == pytest.approx(usual.neighbors[0].score)


def test_the_papers_chm_averages_over_the_cells_whatever_the_threshold(paper):
    result = paper.explain(FISH, "chm", focus=POINTS[:2], settings=paper.settings.replace(n=5, k=5, threshold=1))
    first, second = result.neighbors[0].pairs
    assert result.neighbors[0].score == pytest.approx((first.similarity + second.similarity) / 2)


def test_the_papers_crop_leaves_points_out(paper, caplog):
    assert paper.explain(FISH, focus=[(2, 100), POINTS[0]]) == paper.explain(FISH, focus=POINTS[:1])
    assert "Left out of the focus: (2, 100)" in caplog.text
    with pytest.raises(CorrDemoError, match=r"outside \(67, 13, 253, 200\), the centre crop"):
        paper.explain(FISH, focus=[(2, 100)])
    with pytest.raises(CorrDemoError, match="kNN has no cells"):
        paper.explain(FISH, "knn", focus=POINTS)


@pytest.mark.parametrize(
    ("focus", "message"),
    [([(9999, 1)], "outside the 320×213"), ([(np.nan, 1)], "outside"), ((1, 2), "pairs"), ("eye", "pairs")],
)
def test_a_bad_focus_is_named(any_explainer, focus, message):
    with pytest.raises(CorrDemoError, match=message):
        any_explainer.explain(FISH, focus=focus)
