from dataclasses import replace

import numpy as np
import pytest
from photos import FISH

from corr_demo.explanation import Vote
from corr_demo.images import open_photo
from corr_demo.methods import VIEWS
from corr_demo.render import html
from corr_demo.render.figure import draw_figure, save_figure
from corr_demo.render.layout import lay_out
from corr_demo.render.text import percent, summarise
from corr_demo.ui.visit import Visit

HOSTILE = '"><img src=x onerror=alert(1)> $\\oops{$'


@pytest.fixture(scope="module")
def result(explainer):
    return explainer.explain(FISH)


def corr_layout(result):
    return lay_out(result, open_photo(FISH).display_jpeg(), VIEWS["EMD-Corr"])


def test_names_stay_text(result, tmp_path):
    neighbors = (replace(result.neighbors[0], source=HOSTILE),)
    layout = corr_layout(replace(result, label=HOSTILE, neighbors=neighbors, runners_up=(Vote(HOSTILE, 1, 0.2),)))
    (tmp_path / "credits.csv").write_text(f"file\n{HOSTILE[1:]}\n")
    unfamiliar = replace(layout, result=replace(layout.result, unfamiliar=True))
    pieces = [
        *(html.verdict_html(each, {HOSTILE: 1}) for each in (layout, unfamiliar)),
        html.evidence_html(layout),
        html.introduction_html({HOSTILE: 1}),
    ]
    for piece in [*pieces, html.message_html(HOSTILE), html.credits_html([tmp_path / "credits.csv"])]:
        assert "&lt;img" in piece
        assert "<img" not in piece
    save_figure(layout, tmp_path / "figure.svg")
    assert "<img" not in (tmp_path / "figure.svg").read_text()


def test_only_the_papers_crop_dims_the_rest(any_explainer):
    result = any_explainer.explain(FISH)
    assert ('class="unseen"' in html.evidence_html(corr_layout(result))) == (result.recipe == "paper")


def test_words_never_claim_too_much(result):
    assert [percent(share) for share in (0.999, 1, 0.001, 0.876)] == [">99%", "100%", "<1%", "88%"]
    unfamiliar = replace(result, unfamiliar=True)
    for words in (summarise(unfamiliar), corr_layout(unfamiliar).headline):
        assert words.startswith("Unlike anything in the gallery; nearest: fish")
        assert "%" not in words


def test_pairs_that_share_a_patch_all_stay_visible(result):
    neighbor = replace(result.neighbors[0], pairs=result.neighbors[0].pairs[:1] * 5)
    marks = corr_layout(replace(result, neighbors=(neighbor,))).columns[0].neighbor.marks
    assert len({mark.box for mark in marks}) == len({mark.colour for mark in marks}) == 5
    assert all(left < right for left, _, right, _ in (mark.box for mark in marks))


def test_a_figure_draws_boxes_in_the_photos_pixels(result):
    _, neighbor_axes, query_axes, *_ = draw_figure(corr_layout(result)).axes
    pair = result.neighbors[0].pairs[0]
    for axes, box in ((query_axes, pair.query_box), (neighbor_axes, pair.neighbor_box)):
        np.testing.assert_allclose(axes.patches[0].get_bbox().extents, box, atol=0.06 * (box[2] - box[0]))
    assert list(query_axes.images[0].get_extent()) == [0, *result.size, 0]


def test_toggling_never_repeats_work(explainer, monkeypatch):
    calls = []
    for name in ("embed", "explain"):
        real = getattr(explainer, name)
        monkeypatch.setattr(explainer, name, lambda *given, real=real: calls.append(given[1:]) or real(*given))
    visit = Visit(explainer, open_photo(FISH))
    for view in [*VIEWS.values()] * 2:
        visit.layout(explainer, view)
    assert calls == [(), ("knn",), ("emd",), ("chm",)]
