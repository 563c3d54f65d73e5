"""Questioning and steering an answer, and taking it away, in Chromium."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from photos import FISH, WINDMILL, fish_and_windmill, fish_with_specks, save_turned
from PIL import Image
from playwright.sync_api import expect
from visiting import (
    PHONE,
    choose_view,
    click_at,
    download,
    expect_label,
    expect_no_sideways_scrolling,
    open_tab,
    pick,
    settle,
    shown_result,
    upload,
)

from corr_demo.classify.methods import METHODS
from corr_demo.render import text


@pytest.fixture
def fish_page(page):
    upload(page, FISH)
    expect(page.locator(".match")).to_have_count(5)
    return page


def expect_enlarged(page, pair, number):
    """Both boxes of the pair are lit, and the loupe is centred on each."""
    expect(page.locator("#loupe")).to_contain_text(f"Pair {number}: similarity {pair.similarity:.2f}")
    expect(page.locator("#loupe")).to_be_in_viewport(ratio=1)
    assert [each.get_attribute("data-pair") for each in page.locator(".mark.lit").all()] == [str(number)] * 2
    for crop, box in zip(page.locator("#loupe svg").all(), (pair.query_box, pair.neighbor_box), strict=True):
        start, sides = np.array(crop.get_attribute("viewBox").split(), float).reshape(2, 2)
        np.testing.assert_allclose(start + sides / 2, np.reshape(box, (2, 2)).mean(0), atol=0.1)
        assert np.asarray(Image.open(io.BytesIO(crop.screenshot())).convert("L")).std() > 5


def test_one_sentence_says_what_happened(fish_page, explainer):
    confidence = text.percent(explainer.explain(FISH).confidence)
    expect(fish_page.locator(".sentence")).to_have_text(f"fish, {confidence}: these 5 patches match 5 fish photos.")


def test_an_unfamiliar_region_is_marked_on_the_photo(fish_page, tmp_path):
    expect(fish_page.locator(".regions, .marked-regions")).to_have_count(0)
    expect(fish_page.locator("#verdict")).to_contain_text("Familiarity 0.9")
    fish_with_specks((128, 74, 192, 138)).save(tmp_path / "sticker.png")
    upload(fish_page, tmp_path / "sticker.png")
    expect(fish_page.locator(".yours .regions image")).to_be_visible()
    expect(fish_page.locator("#verdict")).to_contain_text("The pink region is unlike anything in the gallery.")


def test_pointing_at_a_box_lights_and_enlarges_its_pair(fish_page, explainer):
    fish_page.locator(".match").nth(1).locator(".query .box").nth(2).hover()
    expect_enlarged(fish_page, explainer.explain(FISH).neighbors[1].pairs[2], 3)
    fish_page.locator("h1").hover()
    expect(fish_page.locator("#loupe, .lit")).to_have_count(0)


def test_tab_goes_from_box_to_box(fish_page, explainer):
    first, second = explainer.explain(FISH).neighbors[:2]
    fish_page.locator(".picker").focus()
    for number, pair in [*enumerate(first.pairs, 1), (1, second.pairs[0])]:
        fish_page.keyboard.press("Tab")
        expect_enlarged(fish_page, pair, number)
    fish_page.keyboard.press("Escape")
    expect(fish_page.locator("#loupe")).to_have_count(0)


@pytest.mark.parametrize("view", ["EMD-Corr", "CHM-Corr"])
def test_clicks_steer_the_answer_on_a_large_turned_photo(page, view, tmp_path):
    picture, points = fish_and_windmill()
    upload(page, save_turned(picture.resize((3500, 1500)), tmp_path / "two.jpg", 6))
    choose_view(page, view)
    automatic = page.locator("#verdict h2").inner_text()
    for label, point in points.items():
        click_at(page, page.locator(".picker"), np.multiply(point, 5).tolist())
        verb = "keeps" if label == automatic else "changes"
        expect(page.locator(".focus-change")).to_have_text(
            re.compile(f"1 cell {verb} the answer: {automatic}.* → {label}")
        )
        expect_label(page, label)
        expect(page.locator(".match").first.locator(".query .box")).to_have_count(1)
        np.testing.assert_allclose(shown_result(page)["focus"], [np.multiply(point, 5)], atol=15)
        page.get_by_role("button", name="Clear focus").click()
        expect(page.locator(".chosen")).to_have_count(0)
        expect_label(page, automatic)


def test_quick_clicks_add_up_and_a_second_click_drops_a_cell(fish_page, explainer):
    points = [(100, 120), (160, 120), (220, 120)]
    choose_view(fish_page, "CHM-Corr")
    for point in points:
        click_at(fish_page, fish_page.locator(".picker"), point)
    expect(fish_page.locator(".chosen")).to_have_count(3)
    click_at(fish_page, fish_page.locator(".picker"), points[1])
    expect(fish_page.locator(".chosen")).to_have_count(2)
    choose_view(fish_page, "EMD-Corr")
    shown = shown_result(fish_page)
    np.testing.assert_allclose(shown["focus"], points[::2], atol=2)
    assert shown == explainer.explain(FISH, focus=shown["focus"]).to_dict()

    upload(fish_page, WINDMILL)
    expect_label(fish_page, "windmill")
    expect(fish_page.locator(".chosen")).to_have_count(0)


def test_the_last_photos_answer_cannot_be_clicked_once_another_has_arrived(fish_page):
    held = []
    fish_page.route(
        "**/queue/join*",
        lambda route: held.append(route) if "upload-" in route.request.post_data else route.continue_(),
    )
    upload(fish_page, WINDMILL)
    expect(fish_page.locator(".picker")).to_be_hidden()
    expect_label(fish_page, "fish")
    fish_page.unroute("**/queue/join*")
    expect_label(fish_page, "windmill")
    expect(fish_page.locator(".picker")).to_be_visible()


def test_the_keyboard_chooses_cells(fish_page):
    fish_page.locator(".picker").focus()
    for count, keys in ((1, ["Enter"]), (2, ["ArrowRight", "ArrowRight", "ArrowUp", " "]), (1, ["Enter"])):
        for key in keys:
            fish_page.keyboard.press(key)
        expect(fish_page.locator(".chosen")).to_have_count(count)
        expect(fish_page.locator(".cursor")).to_be_visible()
    assert shown_result(fish_page)["focus"] == [[side / 2 for side in Image.open(FISH).size]]


def test_the_strongest_rival_is_one_click_away_and_any_class_can_be_picked(fish_page, explainer):
    result = explainer.explain(FISH)
    fish_page.get_by_role("button", name=f"Why not {text.readable(result.next_best)}?").click()
    expect(fish_page.locator(".rival h3")).to_contain_text(text.readable(result.next_best))
    pick(fish_page, "rival", "tape measure")
    rival = explainer.why_not(FISH, result, "tape_measure").rival
    for side, vote in ((".winner", result), (".rival", rival)):
        expect(fish_page.locator(f"{side} .source")).to_have_text(
            [each.source.split("/")[1] for each in vote.neighbors[:3]]
        )
        expect(fish_page.locator(f"{side} .neighbor .box")).to_have_count(
            sum(len(each.pairs) for each in vote.neighbors[:3])
        )
    winner_box, rival_box = (fish_page.locator(f".side{side}").bounding_box() for side in (".winner", ".rival"))
    assert winner_box["y"] == rival_box["y"]
    assert shown_result(fish_page)["rival"]["label"] == "tape_measure"
    captions = [text.what_a_box_favours(result, rival, each) for each in rival.contrasts]
    assert len(captions) == 5
    expect(fish_page.locator(".contrast figcaption")).to_have_text(captions)
    fish_page.get_by_label("Hide the rival").click()
    expect(fish_page.locator(".match")).to_have_count(5)


def test_ranks_and_every_methods_votes_are_shown(fish_page, explainer):
    ranks = [f"rank {each.rank_before} → {each.rank_after}" for each in explainer.explain(FISH).neighbors]
    expect(fish_page.locator(".rank")).to_have_text(ranks)
    fish_page.get_by_text("What re-ranking did").click()
    expect(fish_page.locator(".agreement")).to_have_text("The methods agree: kNN, EMD, CHM and Linear say fish.")
    votes = [f"{text.percent(explainer.explain(FISH, method).confidence)} 5 votes" for method in METHODS]
    expect(fish_page.locator(".methods .won")).to_have_text(
        [*votes, text.percent(explainer.explain(FISH, "linear").confidence)]
    )
    expect(fish_page.locator(".moves path")).to_have_count(2 * explainer.settings.n)
    upload(fish_page, WINDMILL)
    expect(fish_page.locator(".agreement")).to_contain_text("say windmill")


def test_the_heat_map_lies_over_both_photos(fish_page):
    plain = fish_page.locator("svg.neighbor").first.screenshot()
    fish_page.get_by_label("Heat map").check()
    expect(fish_page.locator(".match .heat")).to_have_count(10)
    expect(fish_page.locator(".heat-key")).to_be_visible()
    assert fish_page.locator("svg.neighbor").first.screenshot() != plain
    fish_page.get_by_label("Heat map").uncheck()
    expect(fish_page.locator(".heat")).to_have_count(0)


def test_settings_are_folded_and_change_the_answer(fish_page, explainer):
    def field(name):
        return fish_page.get_by_label(f"number input for {name}")

    expect(field("Boxes")).to_be_hidden()
    fish_page.get_by_role("button", name="Settings").click()
    settle(field("Boxes"))
    for name, value in {"N, candidates": "12", "k, voters": "30"}.items():
        field(name).fill(value)
    expect(fish_page.locator("#verdict")).to_contain_text("of 12 votes")
    for name, value in {"k, voters": "3", "T, threshold": "0.5", "Boxes": "2"}.items():
        field(name).fill(value)
    expect(fish_page.locator(".query .box")).to_have_count(3 * 2)
    settings = explainer.settings.replace(n=12, k=3, threshold=0.5, boxes=2)
    assert shown_result(fish_page) == explainer.explain(FISH, settings=settings).to_dict()
    field("N, candidates").fill("5000")
    expect(fish_page.locator("#verdict")).to_have_text("In Settings, N must be from 1 to 109, not 5000")
    fish_page.get_by_role("button", name="Reset").click()
    expect(fish_page.locator(".query .box")).to_have_count(5 * 5)


def test_figures_are_downloaded_and_never_stored(fish_page, server_files):
    before, sentence = set(server_files.rglob("*")), fish_page.locator(".sentence").inner_text()
    assert Image.open(io.BytesIO(download(fish_page, "PNG"))).width > 2500
    assert sentence in "".join(ElementTree.fromstring(download(fish_page, "SVG")).itertext())
    for _ in range(2):
        assert download(fish_page, "PDF").startswith(b"%PDF")
    assert set(server_files.rglob("*")) == before


def test_waiting_is_shown(fish_page):
    held = []
    fish_page.route("**/queue/join*", lambda route: held.append(route))
    fish_page.get_by_label("CHM-Corr").check()
    expect(fish_page.locator("#evidence .pending")).to_have_css("opacity", "0.55")
    held[0].continue_()
    fish_page.unroute("**/queue/join*")
    expect(fish_page.locator('[data-view="CHM-Corr"]')).to_be_visible()
    expect(fish_page.locator("#evidence .pending")).to_have_count(0)


def test_one_visitors_questions_leave_another_alone(fish_page, open_page, explainer):
    other = open_page()
    upload(other, FISH)
    expect_label(other, "fish")
    click_at(fish_page, fish_page.locator(".picker"), (150, 110))
    pick(fish_page, "rival", "hammer")
    expect(fish_page.locator(".rival .query .box")).to_have_count(3)
    assert shown_result(other) == explainer.explain(FISH).to_dict()
    expect(open_page().locator(".photo-box img, image")).to_have_count(0)


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_all_fits_a_phone_in_either_theme(open_page, explainer, scheme, is_dark):
    page = open_page(color_scheme=scheme, **PHONE)
    upload(page, FISH)
    page.locator(".query .box").first.tap()
    expect_enlarged(page, explainer.explain(FISH).neighbors[0].pairs[0], 1)
    words = np.asarray(Image.open(io.BytesIO(page.locator(".sentence").screenshot())).convert("L"))
    assert (np.median(words) < 128) == is_dark
    assert np.ptp(words) > 180
    page.locator(".picker").tap()
    expect(page.locator(".chosen")).to_have_count(1)
    page.locator(".why-not").tap()
    expect(page.locator(".rival .neighbor").first).to_be_in_viewport()
    page.get_by_text("What re-ranking did").tap()
    expect(page.locator(".methods")).to_be_visible()
    expect_no_sideways_scrolling(page)
    open_tab(page, "Two photos")
    page.get_by_role("button", name="Two fish").tap()
    expect(page.locator(".comparison .box")).to_have_count(10)
    expect_no_sideways_scrolling(page)
    open_tab(page, "Gallery")
    page.locator(".tile").first.tap()
    expect(page.locator(".credit").first).to_be_visible()
    expect_no_sideways_scrolling(page)
