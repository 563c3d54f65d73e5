"""The tabs for two photos and for the gallery, in Chromium."""

import csv
import io

import numpy as np
import pytest
from photos import FISH, STARTER, WINDMILL, save_turned, scene
from PIL import Image
from playwright.sync_api import expect
from visiting import choose_file, click_at, download, notice, open_tab, shown_result, upload, wait_for_answer


@pytest.fixture
def two_photos(page):
    open_tab(page, "Two photos")
    return page


def test_two_photos_are_compared_by_either_method(two_photos, explainer):
    page, other = two_photos, STARTER / "fish" / "fish_02.jpg"
    upload(page, FISH, "first")
    upload(page, other, "second")
    for method in ("emd", "chm"):
        page.get_by_label(method.upper(), exact=True).check()
        expect(page.locator(f'[data-method="{method}"] .both .box')).to_have_count(10)
        expected = explainer.compare(FISH, other, method)
        assert shown_result(page) == expected.to_dict() | {"points": []}
    expect(page.locator(".pairs figcaption")).to_have_text(
        [f"{each.similarity:.2f} alike" for each in expected.match.pairs]
    )
    page.get_by_role("checkbox", name="Heat map").check()
    expect(page.locator(".comparison .heat")).to_have_count(2)
    assert download(page, "PNG").startswith(b"\x89PNG")


def test_a_point_of_either_photo_lands_in_the_other(two_photos, tmp_path):
    page, (width, height) = two_photos, Image.open(FISH).size
    moved = scene(FISH, (3000, 2000), (900, 300, 900 + 5 * width, 300 + 5 * height))
    upload(page, FISH, "first")
    upload(page, save_turned(moved, tmp_path / "moved.heic", 6), "second")
    here = np.array([(130, 110), (200, 130), (width / 2, height / 2)])
    there = (900, 300) + 5 * here
    first, second = (page.locator(".comparison .picker").nth(side) for side in (0, 1))
    click_at(page, first, here[0].tolist())
    click_at(page, second, there[1].tolist())
    expect(page.locator(".both .point")).to_have_count(4)
    expect(first.locator(".tag")).to_have_text(list("12345AB"))
    found = np.array(shown_result(page)["points"])
    np.testing.assert_allclose(found[:, 0], here[:2], atol=16)
    np.testing.assert_allclose(found[:, 1], there[:2], atol=5 * 16)

    page.get_by_role("button", name="Clear points").click()
    expect(page.locator(".both .point")).to_have_count(0)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator(".both .point")).to_have_count(2)
    np.testing.assert_allclose(shown_result(page)["points"][0][0], here[0] + (width / 24, 0), atol=1)


def test_a_heic_first_photo_is_shown_and_a_point_inside_a_box_is_solid(two_photos, tmp_path):
    upload(two_photos, save_turned(Image.open(FISH), tmp_path / "first.heic", 1), "first")
    first = two_photos.locator("#picker-first")
    shot = Image.open(io.BytesIO(first.screenshot(style=".mark, .tag { display: none }"))).convert("RGB")
    assert np.abs(np.asarray(shot, int) - np.asarray(Image.open(FISH).resize(shot.size))).mean() < 12
    first.locator(".box").last.click()
    expect(first.locator(".point")).to_have_count(1)
    two_photos.mouse.move(*(first.locator(".box").first.bounding_box()[axis] + 5 for axis in "xy"))
    for part in first.locator(".mark, .tag, .point").all():
        expect(part).to_have_css("opacity", "1")
    first.locator(".point").click()
    expect(first.locator(".point")).to_have_count(0)


def test_a_bad_photo_of_two_is_named_and_the_other_stays(two_photos, tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    upload(two_photos, FISH, "first")
    choose_file(two_photos, tmp_path / "notes.jpg", "second")
    expect(notice(two_photos)).to_have_text("Cannot read notes.jpg: not a photo in a known format")
    upload(two_photos, WINDMILL, "second")
    expect(two_photos.locator(".both figcaption")).to_have_text([f"First: {FISH.name}", f"Second: {WINDMILL.name}"])


def test_the_gallery_is_browsed_by_class_with_credits(page, explainer):
    classes = explainer.gallery.classes
    open_tab(page, "Gallery")
    expect(page.locator(".tile")).to_have_count(len(classes))
    page.get_by_role("button", name="tape measure").press("Enter")
    expect(page.locator(".tile .source")).to_have_text(
        sorted(each.name for each in (STARTER / "tape_measure").iterdir())
    )
    with (STARTER / "CREDITS.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["file"].startswith("tape_measure/")]
    expect(page.locator(".credit summary")).to_have_text([f"{row['author']}, {row['licence']}" for row in rows])
    for links in (page.locator(".credit a"), page.locator(".credits a", has_text=rows[0]["source"])):
        expect(links.first).to_have_attribute("href", rows[0]["source"])

    page.go_back()
    largest = max(classes, key=classes.get)
    page.get_by_role("button", name=largest.replace("_", " ")).click()
    expect(page.locator(".tile")).to_have_count(24)
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".tile")).to_have_count(classes[largest] - 24)
    open_tab(page, "Classify")
    open_tab(page, "Gallery")
    page.reload()
    expect(page.locator(".browser nav")).to_be_visible()
    wait_for_answer(page)
    expect(page.locator(".browser nav")).to_contain_text("Page 2 of 2")
    page.get_by_role("button", name="All classes").click()
    expect(page.locator(".tile")).to_have_count(len(classes))
