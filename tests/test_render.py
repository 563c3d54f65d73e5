import base64
import io
import re
import warnings
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font
from photos import FISH, WINDMILL, scene
from PIL import Image, ImageColor

from corr_demo.classify.methods import METHODS
from corr_demo.gallery.shards import encode_shards, jpeg_at
from corr_demo.images.photos import open_photo
from corr_demo.render import html, text
from corr_demo.render.figure import draw_figure, figure_bytes
from corr_demo.render.layout import lay_out
from corr_demo.render.overview import overview
from corr_demo.render.picture import COLOURS
from corr_demo.render.terminal import summarise
from corr_demo.render.views import VIEWS, fullest_view
from corr_demo.results import Rival, Vote, shared_boxes
from corr_demo.ui.showing import Showings

HOSTILE = '"><img src=x onerror=alert(1)> $\\oops{$'


@pytest.fixture(scope="module")
def result(explainer):
    return explainer.explain(FISH)


def corr_layout(result, **options):
    return lay_out(result, VIEWS["EMD-Corr"], **options)


def evidence(result, nearest=None):
    values = {
        "classes": {result.label: 1},
        "nearest": nearest,
        "possible": "ab",
        "example": None,
        "name": HOSTILE,
        "album": html.Album(),
    }
    page = overview(corr_layout(result))
    return "".join(
        html.render(panel, page=page, is_own=False, invites=True, **values)
        for panel in ("verdict", "evidence", "close_ups")
    )


def test_names_stay_text(result):
    neighbors = (replace(result.neighbors[0], source=HOSTILE),)
    odd = replace(result, label=HOSTILE, neighbors=neighbors, runners_up=(Vote(HOSTILE + "!", 1, 0.2),))
    pieces = [
        evidence(replace(odd, unfamiliar=True)),
        evidence(odd),
        html.render("methods", results=[odd, result]),
        html.render("introduction", classes={HOSTILE: 1}, has_login=True),
        html.render("credits", tables=[[[HOSTILE]]]),
        html.render("credits", tables=[[[f"https://example.org/{HOSTILE}", "javascript:alert(1)"]]]),
    ]
    for piece in pieces:
        assert "&lt;img" in piece
        assert "<img" not in piece
        assert 'href="javascript' not in piece


@pytest.mark.parametrize("label", [HOSTILE, "--> ]]> &#0;", "$x^2$ 50%"])
def test_names_stay_text_in_a_figure(result, label):
    svg = figure_bytes(corr_layout(replace(result, label=f"{label}\x01")), "svg", dpi=20)
    assert f"{label}\ufffd" in "".join(ElementTree.fromstring(svg).itertext())


@pytest.mark.parametrize("label", ["風車", "पवनचक्की", "Ветряк"])
@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_a_figure_finds_an_installed_font_for_a_script(result, label, kind):
    fonts = (FT2Font(path) for path in findSystemFonts() if "emoji" not in path.lower())
    if not any(font.get_char_index(ord(label[0])) for font in fonts):
        pytest.skip("no font here has this script")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph .* missing")
        assert figure_bytes(corr_layout(replace(result, label=label, neighbors=result.neighbors[:1])), kind, dpi=20)


@pytest.mark.parametrize("arrange", [overview, lambda layout: layout], ids=["page", "paper"])
def test_long_names_stay_on_the_figure(result, arrange):
    neighbors = (replace(result.neighbors[4], source="W" * 200),) * 5
    figure = draw_figure(
        arrange(
            corr_layout(replace(result, label="long name " * 20, neighbors=neighbors), credits={"W" * 200: ["x" * 400]})
        )
    )
    extents = [line.get_window_extent() for line in figure.texts]
    assert all(figure.bbox.contains(*each.p0) and figure.bbox.contains(*each.p1) for each in extents)
    assert not any(one.padded(-1).overlaps(other.padded(-1)) for one, other in combinations(extents, 2))


def test_only_the_papers_crop_dims_the_rest(any_explainer):
    result = any_explainer.explain(FISH)
    assert ('class="unseen"' in evidence(result)) == (result.recipe == "paper")


def test_words_never_claim_too_much(result, paper):
    assert [text.percent(share) for share in (0.999, 1, 0.001, 0.876)] == [">99%", "100%", "<1%", "88%"]
    unfamiliar = replace(result, unfamiliar=True)
    for words in (summarise(corr_layout(unfamiliar)), corr_layout(unfamiliar).sentence):
        assert words.startswith("Unlike anything in the gallery; nearest: fish")
        assert "%" not in words
    assert "patches" not in lay_out(result, VIEWS["EMD-NN"]).sentence
    assert "the boxed patches match" in corr_layout(paper.explain(FISH)).sentence  # they differ by neighbour


@pytest.mark.parametrize(
    ("votes", "confidence", "lead", "rank", "reason"),
    [
        (1, 0.1, -0.1, 9, r"got 1 of 5 votes, against 2 for the answer, fish\. Its best photo scores less"),
        (3, 0.3, 0.1, 1, "got 3 of 5 votes, against 2 .* counts for more .* one photo does not decide"),
        (2, 0.4, -0.1, 2, "The vote is tied"),
        (0, 0, 0.1, None, "was not among the 50 candidates"),
    ],
)
def test_the_reason_given_is_why_the_rival_lost(result, votes, confidence, lead, rank, reason):
    best = replace(result.neighbors[0], score=result.neighbors[0].score + lead, rank_after=rank)
    rival = Rival("hammer", votes, confidence, is_strongest=False, neighbors=(best,))
    assert re.search(reason, text.why_rival_lost(replace(result, votes=2, confidence=0.4), rival))


def test_disagreement_is_pointed_out(result):
    knn, chm = replace(result, method="knn", label="tape_measure"), replace(result, method="chm")
    table = html.render("methods", results=[knn, result, chm])
    assert re.search("disagreement.*The methods disagree: kNN says tape measure; EMD and CHM say fish.", table)
    assert "kNN says tape measure" in evidence(result, knn)
    assert "kNN" not in evidence(result, chm)


# Machado, Oliveira and Fernandes, 2009, at full severity, on linear RGB.
@pytest.mark.parametrize(
    "vision",
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
    ids=["typical", "protan", "deutan", "tritan"],
)
def test_the_five_colours_stay_apart(vision):
    linear = (np.array([ImageColor.getrgb(colour) for colour in COLOURS[:5]]) / 255) ** 2.2
    seen = 255 * (linear @ np.transpose(vision)).clip(0, 1) ** (1 / 2.2)
    assert min(np.linalg.norm(one - other) for one, other in combinations(seen, 2)) > 50


def test_pairs_that_share_a_patch_all_stay_visible(result):
    pairs = tuple(replace(result.neighbors[0].pairs[0], number=number) for number in range(1, 6))
    neighbor = replace(result.neighbors[0], pairs=pairs)
    picture = corr_layout(replace(result, neighbors=(neighbor,))).columns[0].neighbor
    marks = picture.marks
    assert len({mark.box for mark in marks}) == len({mark.colour for mark in marks}) == 5
    assert all(left < right for left, _, right, _ in (mark.box for mark in marks))
    gaps = [np.linalg.norm(np.subtract(one.tag, other.tag)) for one, other in combinations(marks, 2)]
    assert min(gaps) > 1.5 * picture.tag_radius


def test_the_heat_map_is_hottest_under_the_focus(any_explainer):
    result = any_explainer.explain(FISH, focus=[(215, 100)])
    heat = corr_layout(result, heat=True).columns[0].query.heat
    cells = np.asarray(Image.open(io.BytesIO(heat.png)).convert("L"))
    start, end = np.reshape(heat.box, (2, 2))
    hottest = start + (end - start) * (np.argwhere(cells == cells.max())[0, ::-1] + 0.5) / len(cells)
    np.testing.assert_allclose(hottest, np.reshape(result.focus_cells, (2, 2)).mean(0))


def test_a_figure_draws_boxes_in_the_photos_pixels(result):
    whole_axes, query_axes, neighbor_axes, *_ = draw_figure(corr_layout(result)).axes
    pair = result.neighbors[0].pairs[0]
    for axes, box in ((query_axes, pair.query_box), (neighbor_axes, pair.neighbor_box)):
        np.testing.assert_allclose(axes.patches[0].get_bbox().extents, box, atol=0.06 * (box[2] - box[0]))
        assert [each.get_text() for each in axes.texts] == list("12345")
    assert list(whole_axes.images[0].get_extent()) == [0, *result.size, 0]
    left, right, bottom, top = query_axes.images[0].get_extent()
    assert np.array_equal(
        query_axes.images[0].get_array(), Image.open(io.BytesIO(result.jpeg)).crop((left, top, right, bottom))
    )


@pytest.mark.parametrize("method", [*METHODS, "compare"])
def test_a_result_displays_itself_in_a_notebook(explainer, method):
    result = explainer.compare(FISH, WINDMILL) if method == "compare" else explainer.explain(FISH, method)
    image = ElementTree.fromstring(result._repr_html_() + "</img>")
    assert re.match(f"EMD pairs {len(result.match.pairs)} patch" if method == "compare" else "fish, ", image.get("alt"))
    assert Image.open(io.BytesIO(base64.b64decode(image.get("src").split(",")[1]))).width > 1000


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [2, 20])
def test_five_photos_of_the_answer_are_shown_however_few_vote(any_explainer, method, n):
    result = any_explainer.explain(FISH, method, settings=any_explainer.settings.replace(n=n, k=2))
    assert len(result.neighbors) == result.votes
    assert len({each.source for each in result.shown}) == 5
    assert {each.label for each in result.shown} == {result.label}
    cards = overview(lay_out(result, fullest_view(method))).cards
    assert [card.has_voted for card in cards] == [at < result.votes for at in range(5)]


@pytest.mark.parametrize("method", ["emd", "chm"])
@pytest.mark.parametrize("focus", [None, [(150, 110), (200, 130)]])
def test_with_a_rival_every_box_has_a_partner_wherever_it_is_not_hidden(any_explainer, method, focus):
    query = any_explainer.embed(FISH)
    result = any_explainer.why_not(query, any_explainer.explain(query, method, focus=focus), "hammer")
    best = result.neighbors[0]
    assert [each.query_box for each in result.rival.boxes] == list(result.answer_boxes.values())
    for contrast in result.rival.boxes:
        similarities = {each.source: each.similarity for each in contrast.partners}
        boxed = [each for each in result.shown if contrast.query_box in (pair.query_box for pair in each.pairs)]
        found = boxed if shared_boxes(result.shown) else result.shown
        assert list(similarities) == [each.source for each in (*found, *result.rival.neighbors)]
        ours, theirs = (max(similarities[each.source] for each in side) for side in (found, result.rival.neighbors))
        assert contrast.margin == pytest.approx(ours - theirs)
    assert len({each.query_box for each in result.rival.boxes}) == len(result.rival.boxes)
    assert result.rival.boxes[0].partners[0].box == best.pairs[0].neighbor_box
    assert all(len(row.answer) == len(row.rival) == 5 for row in overview(lay_out(result, fullest_view(method))).rows)


def test_a_hidden_part_stays_hidden_beside_a_rival_and_every_shown_photo_counts(explainer):
    query = explainer.embed(FISH)
    first, *others = (result := explainer.explain(query)).neighbors
    result = replace(result, neighbors=(replace(first, pairs=first.pairs[1:]), *others))
    sources = explainer.gallery.index.sources
    narrowed = explainer.among(torch.tensor([each.startswith(("fish/", "hammer/hammer_02")) for each in sources]))
    result = narrowed.why_not(query, replace(result, settings=result.settings.replace(n=5)), "hammer")
    rows = overview(corr_layout(result)).rows
    assert rows[0].answer[0] is None
    for row, contrast in zip(rows, result.rival.boxes, strict=False):
        [theirs] = row.rival
        assert contrast.margin == max(each.similarity for each in row.answer if each) - theirs.similarity


def test_a_gallery_keeps_a_larger_copy_of_a_photo_whose_subject_is_small(explainer):
    small = open_photo(scene(FISH, (3000, 2000), (1200, 800, 1900, 1300)))
    [shard] = encode_shards(
        explainer.gallery.encoder, [("00", small), ("01", open_photo(Image.open(FISH).resize((3000, 2250))))]
    )
    widths = [Image.open(io.BytesIO(jpeg_at((shard, row)))).width for row in range(2)]
    assert widths[0] == small.image.width >= 1000
    assert 512 <= widths[1] < 800


def test_toggling_never_repeats_work(explainer, monkeypatch):
    calls = []
    for name in ("embed", "explain"):
        real = getattr(explainer, name)
        monkeypatch.setattr(
            explainer, name, lambda *given, real=real, **named: calls.append(given[1:]) or real(*given, **named)
        )
    showings = Showings(explainer, is_starter=True)
    for view in [*VIEWS.values()] * 2:
        visit = showings.latest().examples.visit("fish/fish_01.jpg")
        visit.layout(view, (), explainer.settings, "", heat=False)
    assert calls == [(), ("knn",), ("emd",), ("chm",)]
