"""A visitor makes a classifier of their own, which nobody else sees."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from photos import FISH, STARTER, WINDMILL, files
from PIL import Image
from playwright.sync_api import expect
from tiny import served_with_tiny
from visiting import (
    PHONE,
    ask_why_not,
    call,
    choose_file,
    choose_view,
    expect_accessible,
    expect_label,
    expect_no_sideways_scrolling,
    notice,
    open_tab,
    upload,
    uploaded,
    wait_for_answer,
)

from corr_demo import Explainer
from corr_demo.render.views import VIEWS
from corr_demo.ui.own_classifiers import MOST_PHOTOS

MARKUP = "<b onclick=alert(1)>mill</b>"


def give(page, number, name, photos):
    page.get_by_label(f"Class {number + 1}", exact=True).fill(name)
    choose_file(page, photos, f"photos{number}")


def downloaded(page, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download it").click()
    return Explainer.load(shutil.copy(started.value.path(), folder / started.value.suggested_filename))


def test_from_nothing_it_answers_in_every_view_outlasts_a_reload_and_downloads(open_page, tmp_path):
    page = open_page()
    open_tab(page, "Make your own")
    expect(page.get_by_role("button", name="Classify with it")).to_be_disabled()
    (broken := tmp_path / "broken.jpg").write_bytes(b"no photo")
    give(page, 0, "carp", [*sorted(STARTER.glob("fish/*"))[:4], broken])
    expect(notice(page)).to_contain_text("Cannot read broken.jpg")
    page.get_by_role("button", name="Remove fish_05.jpg").click()
    expect(page.locator("#own-photos-0 figure")).to_have_count(3)
    expect(page.locator("#own-status")).to_contain_text("at least 2 classes")
    give(page, 1, MARKUP, sorted(STARTER.glob("windmill/*"))[:3])
    page.get_by_role("button", name="Add a class").click()
    page.locator("#photos2").get_by_role("button", name="Camera").click()
    page.wait_for_function("document.querySelector('#own video').videoWidth")
    page.locator("#own").get_by_role("button", name="Take the photo").click()
    expect(page.locator("#own-status")).to_have_text("Name each class that has photos.")
    page.get_by_label("Class 3").fill("screen")
    expect(page.locator("#own-status")).to_contain_text("7 photos of 3 classes")
    expect_accessible(page)
    assert downloaded(page, tmp_path).gallery.classes == {"carp": 3, MARKUP: 3, "screen": 1}

    page.get_by_role("button", name="Classify with it").click()
    upload(page, FISH)
    for view in VIEWS:
        choose_view(page, view)
        expect_label(page, "carp")
    ask_why_not(page, MARKUP)
    page.reload()
    expect_label(page, "carp")

    other = open_page()
    upload(other, FISH)
    expect_label(other, "fish")
    expect(other.get_by_text("carp")).to_have_count(0)
    page.get_by_label("Answer with your own classifier").uncheck()
    expect_label(page, "fish")
    expect(page.get_by_label("Why not…").locator("option")).to_have_count(9)


def test_an_unfamiliar_photo_invites_a_class_on_top_of_the_gallery(open_page, explainer, tmp_path):
    page = open_page(**PHONE)
    Image.linear_gradient("L").save(stranger := tmp_path / "stranger.png")
    upload(page, stranger)
    page.get_by_role("button", name="Teach it this").click()
    expect(page.locator("#own-photos-0 figure")).to_have_count(1)
    expect(page.get_by_label("On top of the gallery")).to_be_checked()
    page.get_by_label("Class 1", exact=True).fill("fade")
    expect(page.locator("#own-status")).to_contain_text("on top of the gallery")
    expect_no_sideways_scrolling(page)
    assert downloaded(page, tmp_path).gallery.classes == explainer.gallery.classes | {"fade": 1}
    page.get_by_role("button", name="Classify with it").click()
    expect_label(page, "fade")
    upload(page, WINDMILL)
    expect_label(page, "windmill")

    open_tab(page, "Make your own")
    page.get_by_role("button", name="Start again").click()
    wait_for_answer(page)
    expect(page.locator(".own-photos figure")).to_have_count(0)
    open_tab(page, "Classify")
    expect(page.get_by_label("Answer with your own classifier")).to_be_hidden()


@pytest.mark.usefixtures("tiny")
def test_twenty_visitors_teach_at_once_within_the_limits(gallery_copy):
    before, photos = files(gallery_copy), sorted(STARTER.glob("[bhm]*/*"))
    with served_with_tiny("serve", "--gallery", gallery_copy) as (address, _):

        def visit(number):
            own = [uploaded(address, photo) for photo in photos[number : number + 2]]
            classes = [{"name": f"{side} of {number}", "photos": [each]} for side, each in zip("AB", own, strict=True)]
            question = {"lessons": {"classes": classes, "on_top": number % 2 == 1}, "photo": own[0]}
            [reply] = call(address, "classify", question).json()["data"]
            return reply["settled"]["winner"], reply["fixtures"]["rivals"][1].count("<option")

        with ThreadPoolExecutor(20) as pool:
            assert list(pool.map(visit, range(20))) == [(f"A of {each}", 3 + each % 2 * 2) for each in range(20)]
        many = [{"name": name, "photos": [uploaded(address, FISH)] * MOST_PHOTOS} for name in ("carp", "pike")]
        assert f"up to {MOST_PHOTOS} photos" in call(address, "own", {"lessons": {"classes": many}}).text
        twice = [{"name": name, "photos": [uploaded(address, FISH)]} for name in ("carp", "pike")]
        assert "is given twice" in call(address, "own", {"lessons": {"classes": twice}}).text
        local = [{"name": "carp", "photos": [{"upload": str(FISH)}]}]
        assert call(address, "own", {"lessons": {"classes": local}}).json()["data"] == [{"resend": True}]
    assert files(gallery_copy) == before
