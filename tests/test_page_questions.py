"""Questioning and steering an answer, and taking it away, in Chromium."""

import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from photos import FISH, WINDMILL, fish_and_windmill, fish_with_specks, save_turned, scene
from PIL import Image
from playwright.sync_api import expect
from visiting import (
    PHONE,
    ask_why_not,
    choose_file,
    choose_view,
    click_at,
    download,
    expect_label,
    expect_no_sideways_scrolling,
    names_of,
    open_tab,
    shown_result,
    slide,
    upload,
    wait_for_answer,
)

from corr_demo.classify.methods import METHODS
from corr_demo.render import text


@pytest.fixture
def fish_page(page):
    upload(page, FISH)
    expect(page.locator(".match")).to_have_count(5)
    return page


def test_one_sentence_says_what_happened(fish_page, explainer):
    confidence = text.percent(explainer.explain(FISH).confidence)
    expect(fish_page.locator("#verdict")).to_have_text(
        f"fish {confidence} confidence: these 5 patches match 5 fish photos."
    )


def test_an_unfamiliar_region_is_marked_on_the_photo(fish_page, tmp_path):
    expect(fish_page.locator(".regions, .marked-regions")).to_have_count(0)
    expect(fish_page.locator(".votes")).to_contain_text("familiarity is 0.9")
    fish_with_specks((128, 74, 192, 138)).save(tmp_path / "sticker.png")
    upload(fish_page, tmp_path / "sticker.png")
    expect(fish_page.locator(".yours .regions image")).to_be_visible()
    expect(fish_page.get_by_text("The pink region is unlike anything in the gallery.")).to_be_in_viewport()


def test_a_box_lights_its_partners_and_leads_to_its_close_ups(fish_page):
    box = fish_page.locator(".neighbor").nth(1).locator('.tag[data-pair="5"]')
    box.hover()
    assert {each.get_attribute("data-pair") for each in fish_page.locator(".lit").all()} == {"5"}
    expect(fish_page.locator("#query .mark.lit")).to_have_count(1)
    fish_page.locator("h1").hover()
    expect(fish_page.locator(".lit")).to_have_count(0)
    box.click()
    expect(fish_page.locator('#close-ups .part[data-pair="5"]')).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("view", ["EMD-Corr", "CHM-Corr"])
def test_clicks_steer_the_answer_on_a_large_turned_photo(page, view, tmp_path):
    picture, points = fish_and_windmill()
    upload(page, save_turned(picture.resize((3500, 1500)), tmp_path / "two.jpg", 6))
    choose_view(page, view)
    automatic = page.locator("#verdict h2").inner_text()
    for label, point in points.items():
        click_at(page, page.locator("#query"), np.multiply(point, 5).tolist())
        verb = "keeps" if label == automatic else "changes"
        expect(page.locator(".focus-change")).to_have_text(
            re.compile(f"1 cell {verb} the answer: {automatic}.* → {label}")
        )
        expect_label(page, label)
        expect(page.locator("#query .box")).to_have_count(1)
        np.testing.assert_allclose(shown_result(page)["focus"], [np.multiply(point, 5)], atol=15)
        page.get_by_role("button", name="Clear focus").click()
        expect(page.locator(".chosen")).to_have_count(0)
        expect_label(page, automatic)


def test_a_small_subject_is_zoomed_in_on_until_the_whole_photo_is_asked_for(page, tmp_path):
    scene(FISH, (3000, 2000), (1200, 800, 1900, 1300)).save(tmp_path / "far.jpg")
    upload(page, tmp_path / "far.jpg")
    assert page.locator("#query .box").first.bounding_box()["width"] > 30
    page.get_by_role("button", name="Show the whole photo").click()
    expect(page.locator("#query")).to_have_attribute("viewBox", "0 0 3000 2000")
    expect(page.get_by_role("button", name="Zoom in")).to_be_focused()


def test_quick_clicks_add_up_and_a_second_click_drops_a_cell(fish_page, explainer):
    points = [(100, 120), (160, 120), (220, 120)]
    choose_view(fish_page, "CHM-Corr")
    for point in points:
        click_at(fish_page, fish_page.locator("#query"), point)
    expect(fish_page.locator(".chosen")).to_have_count(3)
    click_at(fish_page, fish_page.locator("#query"), points[1])
    expect(fish_page.locator(".chosen")).to_have_count(2)
    choose_view(fish_page, "EMD-Corr")
    shown = shown_result(fish_page)
    np.testing.assert_allclose(shown["focus"], points[::2], atol=2)
    assert shown == explainer.explain(FISH, focus=shown["focus"]).to_dict()

    upload(fish_page, WINDMILL)
    expect_label(fish_page, "windmill")
    expect(fish_page.locator(".chosen")).to_have_count(0)


def test_the_last_photos_answer_takes_no_focus_once_another_has_been_chosen(fish_page):
    fish_page.route("**/run/classify", lambda route: None)
    with fish_page.expect_request("**/run/classify"):
        choose_file(fish_page, WINDMILL)
    click_at(fish_page, fish_page.locator("#query"), (150, 110))
    fish_page.locator("#query").press("Enter")
    fish_page.unroute("**/run/classify")
    expect_label(fish_page, "windmill")
    wait_for_answer(fish_page)
    expect(fish_page.locator(".chosen")).to_have_count(0)


def test_the_keyboard_chooses_cells(fish_page):
    fish_page.locator("#query").focus()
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
    expect(fish_page.get_by_label("Why not…")).to_have_value(result.next_best)
    ask_why_not(fish_page, "tape measure")
    rival = explainer.why_not(FISH, result, "tape_measure").rival
    assert names_of(fish_page.locator(".neighbor")) == [each.source for each in (*result.shown, *rival.neighbors)]
    assert shown_result(fish_page)["rival"]["label"] == "tape_measure"
    for row in fish_page.locator("#close-ups .part").all():  # each bar agrees with the close-ups beside it
        ours, theirs = (
            [float(name.split()[-1]) for name in names_of(row.locator(f".partners.{side} svg"))]
            for side in ("answer", "other")
        )
        assert len(ours) == len(theirs) == 5
        if abs(margin := max(ours) - max(theirs)) > 0.03:
            expect(row.locator(".lean")).to_have_text(f"favours {'fish' if margin > 0 else 'tape measure'}")
            expect(row.locator(".track span")).to_have_class("answer" if margin > 0 else "other")
    bars = [each.bounding_box()["width"] for each in fish_page.locator(".track span").all()[:5]]
    assert np.argmax(bars) == np.argmax([abs(each.margin) for each in rival.boxes])
    fish_page.get_by_label("Hide the rival").click()
    expect(fish_page.locator(".match")).to_have_count(5)


def test_a_rival_that_becomes_the_winner_gives_way_in_the_list_too(page, tmp_path):
    picture, points = fish_and_windmill()
    picture.save(tmp_path / "two.png")
    upload(page, tmp_path / "two.png")
    [loser] = points.keys() - {winner := page.inner_text("#verdict h2")}
    expect(page.get_by_role("option", name=winner)).to_be_disabled()
    ask_why_not(page, loser)
    click_at(page, page.locator("#query"), points[loser])
    expect_label(page, loser)
    listed = page.get_by_label("Why not…").input_value()
    assert listed not in ("", loser)
    expect(page.locator(".rival h3")).to_contain_text(f"Why not {text.readable(listed)}?")


def test_tabbing_through_the_lists_of_classes_opens_and_changes_nothing(fish_page):
    fish_page.locator(".why-not").focus()
    for _ in range(2):
        fish_page.keyboard.press("Tab")
    expect(fish_page.get_by_role("checkbox", name="Heat map")).to_be_focused()
    expect(fish_page.locator(".rival, select:open, [role=listbox]")).to_have_count(0)
    open_tab(fish_page, "Gallery")
    fish_page.get_by_label("Find a class").press("Tab")
    expect(fish_page.locator(".tile").first).to_be_focused()
    expect(fish_page.locator("[role=listbox]")).to_have_count(0)


def test_every_methods_votes_are_shown(fish_page, explainer):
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
    expect(fish_page.locator(".overview .heat:visible")).to_have_count(6)
    expect(fish_page.locator(".heat-key")).to_be_visible()
    assert fish_page.locator("svg.neighbor").first.screenshot() != plain
    fish_page.get_by_label("Heat map").uncheck()
    expect(fish_page.locator(".heat")).to_have_count(0)


def test_settings_are_folded_change_the_answer_and_cannot_remove_it(fish_page, explainer):
    expect(fish_page.get_by_label("Boxes")).to_be_hidden()
    slide(fish_page, n=12, k=30)
    expect(fish_page.locator(".tally")).to_contain_text("of 12 votes")
    slide(fish_page, k=3, threshold=0.5, boxes=2)
    expect(fish_page.locator("#query .box")).to_have_count(2)
    expect(fish_page.locator(".match")).to_have_count(5)
    expect(fish_page.locator(".no-vote")).to_have_count(2)
    settings = explainer.settings.replace(n=12, k=3, threshold=0.5, boxes=2)
    assert shown_result(fish_page) == explainer.explain(FISH, settings=settings).to_dict()
    fish_page.get_by_label("N, candidates").press("End")
    expect(fish_page.locator("output").first).to_have_text("109")
    fish_page.evaluate(
        "sessionStorage['corr-demo classify'] = sessionStorage['corr-demo classify'].replace('109,', '500,')"
    )
    fish_page.reload()
    assert shown_result(fish_page)["settings"]["n"] == 109
    fish_page.get_by_text("Settings", exact=True).click()
    fish_page.get_by_role("button", name="Reset").click()
    expect(fish_page.locator("#query .box")).to_have_count(5)
    expect(fish_page.locator("output").first).to_have_text(str(explainer.settings.n))


def test_downloads_match_the_screen_carry_credits_and_are_never_stored(fish_page, explainer, server_files):
    def svg():
        figure = ElementTree.fromstring(download(fish_page, "SVG"))
        return " ".join(figure.itertext()), len(figure.findall(".//{*}image"))

    before, result = set(server_files.rglob("*")), explainer.explain(FISH)
    assert Image.open(io.BytesIO(download(fish_page, "PNG"))).width > 2500
    words, pictures = svg()
    assert pictures == fish_page.locator("#query, .neighbor, .close-up").count()
    assert fish_page.locator(".sentence").inner_text() in words
    assert "Score" not in words
    credits = json.loads(download(fish_page, "JSON"))["credits"]
    assert list(credits) == [each.source for each in result.shown]
    fish_page.get_by_label("in the paper’s layout").check()
    in_the_papers, pictures = svg()
    assert pictures == 1 + 2 * 5
    assert all(
        f"{author} · {licence}" in each for author, licence, *_ in credits.values() for each in (words, in_the_papers)
    )
    assert download(fish_page, "PDF").startswith(b"%PDF")
    assert set(server_files.rglob("*")) == before
    fish_page.get_by_role("button", name="Example 1").click()
    expect_label(fish_page, "bird")
    assert json.loads(download(fish_page, "JSON"))["credits"]["bird/bird_01.jpg"][0] == "Stephan Sprinz"


def test_waiting_is_shown(fish_page):
    fish_page.route("**/run/classify", lambda route: None)
    fish_page.get_by_label("CHM-Corr").check()
    expect(fish_page.locator("#evidence")).to_have_css("opacity", "0.55")
    fish_page.unroute("**/run/classify")
    expect(fish_page.locator('[data-view="CHM-Corr"]')).to_be_visible()
    expect(fish_page.locator("#evidence")).to_have_css("opacity", "1")


def test_one_visitors_questions_leave_another_alone(fish_page, open_page, explainer):
    other = open_page()
    upload(other, FISH)
    expect_label(other, "fish")
    click_at(fish_page, fish_page.locator("#query"), (150, 110))
    ask_why_not(fish_page, "hammer")
    assert shown_result(other) == explainer.explain(FISH).to_dict()
    expect_label(open_page(), "bird")


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_all_fits_a_phone_in_either_theme(open_page, scheme, is_dark):
    def expect_fit_for_fingers():
        wait_for_answer(page)
        expect_no_sideways_scrolling(page)
        assert not re.search("point at|hover|click", page.inner_text("form:visible"), re.IGNORECASE)
        small = """(controls) => controls.map((each) => each.closest(".tick") ?? each)
            .filter((each) => each.offsetHeight < 44 || each.offsetWidth < 40).map((each) => each.outerHTML)"""
        assert (
            page.locator(":is(button, input, select, summary):visible:not([tabindex='-1'])").evaluate_all(small) == []
        )

    page = open_page(color_scheme=scheme, **PHONE)
    upload(page, FISH)
    expect(page.locator("#query")).to_be_in_viewport(ratio=1)
    words = np.asarray(Image.open(io.BytesIO(page.locator("#verdict h2").screenshot())).convert("L"))
    assert (np.median(words) < 128) == is_dark
    assert np.ptp(words) > 180
    page.locator(".neighbor .tag").first.tap()
    expect(page.locator("#close-ups .part").first).to_be_in_viewport()
    expect(page.locator(".lit")).to_have_count(0)
    page.locator("#query").tap()
    expect(page.locator(".chosen")).to_have_count(1)
    for _ in range(2):
        page.evaluate("scrollTo(0, 0)")
        page.locator(".why-not").tap()
        expect(page.locator(".rival .neighbor").first).to_be_in_viewport(ratio=1)
    page.get_by_text("What re-ranking did").tap()
    expect(page.locator(".methods")).to_be_visible()
    slide(page)
    expect_fit_for_fingers()
    open_tab(page, "Two photos")
    expect(page.locator(".comparison .both .box")).to_have_count(10)
    expect_fit_for_fingers()
    open_tab(page, "Gallery")
    page.locator(".tile").last.tap()
    expect(page.locator(".credit").first).to_be_in_viewport()
    expect_fit_for_fingers()
