"""The page for an owner's gallery: the paper's recipe, and names that look like markup, code or formulas."""

import shutil
import sys
from xml.etree import ElementTree

import pytest
from photos import FISH, STARTER
from playwright.sync_api import expect
from visiting import (
    PHONE,
    choose_view,
    click_at,
    download,
    expect_label,
    expect_no_sideways_scrolling,
    open_tab,
    shown_result,
    upload,
)

from corr_demo import build_gallery
from corr_demo.research.benchmark.launching import served

WINNER = "'\"><img src=x onerror=alert(1)> ${alert(2)} {{7*7}} $\\oops{$ &amp;"
RIVAL = "風車 " + "W" * 60


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    source = tmp_path_factory.mktemp("odd")
    for folder, label in (("fish", WINNER), ("windmill", RIVAL)):
        (source / label).mkdir()
        for number, photo in enumerate(sorted((STARTER / folder).iterdir())[:4]):
            shutil.copy(photo, source / label / f"<svg onload=alert({folder}{number})>.jpg")
    (source / "CREDITS.csv").write_text("file;author\n<svg onload=alert(fish0)>.jpg;<b>Bold</b>\n")
    gallery = build_gallery(source, tmp_path_factory.mktemp("gallery"), recipe="paper").folder
    with served([sys.executable, "-m", "corr_demo", "serve", "--gallery", gallery]) as (address, _):
        yield address


def test_names_stay_text_everywhere(open_page):
    page = open_page(**PHONE)
    upload(page, FISH)
    expect_label(page, WINNER)
    page.locator(".why-not").click()
    expect(page.locator(".rival h3")).to_contain_text(RIVAL)
    page.get_by_text("What re-ranking did").click()
    expect(page.locator(".methods th[scope=row]").first).to_have_text(WINNER)
    expect_no_sideways_scrolling(page)
    figure = ElementTree.fromstring(download(page, "SVG"))
    assert WINNER in "".join(figure.itertext())
    open_tab(page, "Gallery")
    page.locator(".tile").first.click()
    expect(page.locator(".credit summary")).to_have_text("<b>Bold</b>")
    page.get_by_label("Find a class").fill(WINNER + "?")
    expect(page.locator(".tile strong")).to_have_text([WINNER])
    page.get_by_label("Find a class").fill("風車")
    page.get_by_role("button", name=RIVAL).click()
    expect(page.locator(".tile .source").first).to_have_text("<svg onload=alert(windmill0)>.jpg")
    expect_no_sideways_scrolling(page)
    expect(page.locator("[onerror], [onload]")).to_have_count(0)


def test_the_papers_recipe_focuses_only_inside_its_crop_and_not_for_knn(page):
    upload(page, FISH)
    for point in ((5, 120), (160, 120)):
        click_at(page, page.locator("#query"), point)
    expect(page.locator(".focus-change")).to_contain_text("Focus on 1 cell")
    choose_view(page, "kNN")
    expect(page.locator(".yours")).to_contain_text("whatever the focus")
    choose_view(page, "CHM-Corr")
    expect(page.locator("#query .box:visible")).to_have_count(1)


def test_the_query_follows_the_neighbour_where_their_boxes_differ(page):
    def boxes_on_the_query():
        boxes = page.locator("#query .box:visible").all()
        return [float(box.get_attribute("x")) + float(box.get_attribute("width")) / 2 for box in boxes]

    upload(page, FISH)
    neighbors = shown_result(page)["neighbors"]
    expected = [[sum(pair["query_box"][::2]) / 2 for pair in each["pairs"]] for each in neighbors]
    assert expected[0] != expected[2]
    page.locator(".match").nth(2).hover()
    assert boxes_on_the_query() == pytest.approx(expected[2], abs=0.01)
    page.locator(".match").first.focus()
    assert boxes_on_the_query() == pytest.approx(expected[0], abs=0.01)
    expect(page.locator("#close-ups .part").first.locator(".close-up")).to_have_count(2 * 4)
