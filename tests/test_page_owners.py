"""An owner's gallery on the page: its own photos as examples, and finding one of many classes."""

import shutil

import pytest
from photos import STARTER
from PIL import Image, ImageOps
from playwright.sync_api import expect
from tiny import TINY, served_with_tiny
from visiting import names_of, open_tab, wait_for_answer

from corr_demo import Explainer, build_gallery
from corr_demo.common.spelling import search_labels
from corr_demo.recipes import RECIPES
from corr_demo.render.views import VIEWS
from corr_demo.ui import examples as module
from corr_demo.ui.showing import Showings

BIRDS = ["Black_footed_Albatross", "Brewer Blackbird", "Pétrel géant", "Søkonge", "Clark’s Nutcracker"]
CLASSES = [*BIRDS, *(f"Warbler {number}" for number in range(10, 35))]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    source, photos = tmp_path_factory.mktemp("many"), iter(sorted(STARTER.glob("*/*.jpg")))
    for label in CLASSES:
        (source / label).mkdir()
        for _ in range(2):
            shutil.copy(next(photos), source / label)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(RECIPES, "tiny", TINY)
        gallery = build_gallery(source, tmp_path_factory.mktemp("gallery"), recipe="tiny").folder
    with served_with_tiny("serve", "--gallery", gallery) as (address, _):
        yield address


def test_the_page_opens_with_one_of_the_gallerys_photos_answered_without_itself(page):
    expect(page.locator(".origin")).to_contain_text("answered without itself")
    expect(page.locator("#classify [data-example]")).to_have_count(8)
    example = page.get_by_role("button", pressed=True).get_attribute("data-example")
    assert example not in (shown := names_of(page.locator(".neighbor")))
    assert shown


def test_leaving_the_search_keeps_the_page_and_a_slow_click_opens_its_own_tile(page):
    open_tab(page, "Gallery")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".browser nav")).to_contain_text("Page 2 of 2")
    page.get_by_label("Find a class").click()
    page.get_by_role("button", name="Warbler 33").click(delay=600)
    expect(page.locator(".browser > p")).to_contain_text("Warbler 33, 2 photos")
    page.get_by_role("button", name="All classes").click()
    expect(page.locator(".browser nav")).to_contain_text("Page 2 of 2")


def test_a_search_replaces_the_last_one_and_says_when_nothing_matches(page):
    open_tab(page, "Gallery")
    for typed, found in (
        ("Black-footed", "Black footed Albatross"),
        ("Brewer's", "Brewer Blackbird"),
        ("petrel", "Pétrel géant"),
    ):
        page.get_by_label("Find a class").click()
        page.keyboard.type(typed)
        wait_for_answer(page)
        expect(page.locator(".tile strong")).to_have_text([found])
        page.locator(".tile").click()
        expect(page.locator(".tile .source")).to_have_count(2)
    page.get_by_label("Find a class").fill("emu")
    expect(page.locator(".browser")).to_contain_text("No class matches “emu”.")
    page.get_by_role("button", name="Clear the search").click()
    expect(page.locator(".tile")).to_have_count(24)


@pytest.mark.parametrize(
    ("search", "found", "is_near_miss"),
    [
        (" ALBATROSS  black ", BIRDS[:1], False),
        ("blackfooted", BIRDS[:1], False),
        ("black", BIRDS[:2], False),
        ("Brewer’s blackbird", BIRDS[1:2], False),
        ("pe\u0301trel geant", BIRDS[2:3], False),
        ("clark's", BIRDS[4:], False),
        ("clarks", BIRDS[4:], False),
        ("sokonge", BIRDS[3:4], True),
        ("albatros blak", BIRDS[:1], True),
        ("", BIRDS, False),
    ],
)
def test_a_search_forgives_how_a_name_is_typed(search, found, is_near_miss):
    assert search_labels(search, BIRDS) == (found, is_near_miss)


@pytest.mark.parametrize("searched_whole", [2000, 0])
def test_an_example_is_answered_without_its_copies_in_any_class(source_copy, tmp_path, monkeypatch, searched_whole):
    original = min(source_copy.glob("fish/*"))
    ImageOps.mirror(Image.open(original)).save(source_copy / "fish/mirrored.png")
    Image.open(original).save(source_copy / "windmill/misfiled.png")
    explainer = Explainer.load(build_gallery(source_copy, tmp_path / "gallery"))
    monkeypatch.setattr(module, "_SEARCHED_WHOLE", searched_whole)
    monkeypatch.setattr(module, "_NEAREST", 4)
    visit = Showings(explainer, is_starter=False).latest().examples.visit(name := f"fish/{original.name}")
    result = visit.layout(VIEWS["EMD-Corr"], (), explainer.settings, "windmill", heat=False).result
    seen = {each.source for each in (*result.candidates, *result.shown, *result.rival.neighbors)}
    assert set(explainer.gallery.index.sources) - seen == {name, "fish/mirrored.png", "windmill/misfiled.png"}
    assert result.familiarity < explainer.explain(original).familiarity
