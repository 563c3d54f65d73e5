"""Boxes and points, on 4,000 px, non-square, EXIF-rotated photos with an off-centre subject."""

import io

import numpy as np
import pytest
from photos import FISH, WINDMILL, save_turned, scene
from PIL import Image

from corr_demo import Explainer, build_gallery

# The subject is at the upper right of a wide query, and at the lower left of a tall gallery photo. Both lie across
# the diagonal from their own transposes, so swapping x and y, on either side, puts every box on bare background.
QUERY_SIZE, QUERY_SUBJECT = (4000, 3000), (2190, 190, 3310, 1310)
GALLERY_SIZE, GALLERY_SUBJECT = (2600, 4000), (165, 2165, 1135, 3135)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("geometry")
    save_turned(scene(FISH, QUERY_SIZE, QUERY_SUBJECT), folder / "query.jpg", 6)
    for label, subject in (("fish", FISH), ("windmill", WINDMILL)):
        save_turned(scene(subject, GALLERY_SIZE, GALLERY_SUBJECT), folder / "source" / label / "photo.jpg", 8)
    return folder


@pytest.fixture(scope="module", params=["paper", "dino-small"])
def explainer(folder, request):
    return Explainer.load(build_gallery(folder / "source", folder / request.param, recipe=request.param))


def within(subject, points):
    """Positions as shares of the subject's width and height."""
    start, end = np.reshape(subject, (2, 2))
    return (np.asarray(points) - start) / (end - start)


@pytest.mark.parametrize("method", ["emd", "chm"])
def test_boxes_pair_the_same_part_of_the_subject(explainer, folder, method):
    result = explainer.explain(folder / "query.jpg", method)
    neighbor = result.neighbors[0]
    assert (result.label, result.size, neighbor.size) == ("fish", QUERY_SIZE, GALLERY_SIZE)
    assert len(neighbor.pairs) >= 3
    for pair in neighbor.pairs:
        query_corners, neighbor_corners = np.reshape(pair.query_box, (2, 2)), np.reshape(pair.neighbor_box, (2, 2))
        if result.recipe == "paper":
            np.testing.assert_allclose(np.diff(query_corners, axis=0), 3000 / 8, rtol=0.01)
            np.testing.assert_allclose(np.diff(neighbor_corners, axis=0), 2600 / 8, rtol=0.01)
        on_query = within(QUERY_SUBJECT, query_corners.mean(0))
        assert ((on_query > 0) & (on_query < 1)).all()
        np.testing.assert_allclose(
            within(GALLERY_SUBJECT, neighbor_corners.mean(0)), on_query, atol=0.05 if result.recipe == "paper" else 0.1
        )


def test_the_display_copy_is_upright(explainer, folder):
    shown = Image.open(io.BytesIO(explainer.explain(folder / "query.jpg").neighbors[0].jpeg))
    expected = scene(FISH, GALLERY_SIZE, GALLERY_SUBJECT).resize(shown.size)
    assert np.abs(np.asarray(shown, float) - np.asarray(expected)).mean() < 2


def test_transfer_follows_the_subject(explainer, folder):
    points = [(2500, 700), (3000, 600), (2750, 1000)]
    moved = explainer.transfer(folder / "query.jpg", folder / "source" / "fish" / "photo.jpg", points)
    np.testing.assert_allclose(within(GALLERY_SUBJECT, moved), within(QUERY_SUBJECT, points), atol=0.12)


def test_transfer_is_precise_on_a_small_subject(explainer):
    here, there = (900, 100, 1200, 325), (150, 600, 450, 825)
    points = np.array([(1000, 200), (1050, 240), (1110, 210)])
    moved = explainer.transfer(scene(FISH, (1400, 1000), here), scene(FISH, (1400, 1000), there), points)
    np.testing.assert_allclose(within(there, moved), within(here, points), atol=0.08)


def test_transfer_sees_what_the_crop_leaves_out(explainer):
    left, right = (0, 0, 400, 400), (800, 0, 1200, 400)
    moved = explainer.transfer(scene(FISH, (1200, 400), left), scene(FISH, (1200, 400), right), [(200, 200)])
    np.testing.assert_allclose(moved, [(1000, 200)], atol=40)
