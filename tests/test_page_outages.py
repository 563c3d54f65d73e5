"""A visit survives a lost connection, a reload, Back, an expired upload and a restart of the server."""

import shutil
import sys
from urllib.parse import urlsplit

import pytest
from photos import FISH, WINDMILL
from playwright.sync_api import expect
from visiting import (
    ask_why_not,
    choose_file,
    choose_view,
    expect_label,
    log_in,
    notice,
    open_tab,
    shown_result,
    slide,
    upload,
    wait_for_answer,
)

from corr_demo.research.benchmark.launching import served


def ask_a_lot(page, rival="hammer"):
    upload(page, FISH)
    page.locator("#query").click()
    slide(page, k=3)
    ask_why_not(page, rival)
    return shown_result(page)


def stored_photos(page):
    return page.evaluate("""() => new Promise((resolve) => indexedDB.open("corr-demo").onsuccess = ({ target }) =>
        target.result.transaction("photos").objectStore("photos").count()
            .onsuccess = (done) => resolve(done.target.result))""")


def test_a_lost_connection_is_told_and_loses_nothing(unwatched_page, address):
    (page := unwatched_page).goto(address)
    before = ask_a_lot(page)
    page.evaluate("window.wasNotReloaded = true")
    page.context.set_offline(True)
    page.get_by_label("CHM-Corr").check()
    expect(notice(page)).to_have_text("The server cannot be reached. Your photo and choices are kept. Trying again…")
    page.wait_for_timeout(2000)
    page.context.set_offline(False)
    expect(page.locator('[data-view="CHM-Corr"]')).to_be_visible()
    expect(notice(page)).to_be_empty()
    choose_view(page, "EMD-Corr")
    assert shown_result(page) == before

    page.context.set_offline(True)
    choose_file(page, WINDMILL)
    expect(notice(page)).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect_label(page, "windmill")
    assert page.evaluate("window.wasNotReloaded")
    assert stored_photos(page) == 1


def test_a_reload_and_back_return_to_the_same_visit(unwatched_page, address):
    (page := unwatched_page).goto(address)
    before = ask_a_lot(page)
    open_tab(page, "Two photos")
    upload(page, WINDMILL, "second")
    page.locator("#picker-second").click()
    points = shown_result(page)["points"]
    assert len(points) == 1
    for leave_and_return in (page.reload, lambda: (page.goto(f"{address}/robots.txt"), page.go_back())):
        leave_and_return()
        expect(page.locator(".both .point:visible")).to_have_count(2)
        assert shown_result(page)["points"] == points
        open_tab(page, "Classify")
        expect(page.get_by_label("Why not…")).to_have_value("hammer")
        assert shown_result(page) == before
        open_tab(page, "Two photos")


@pytest.mark.parametrize("answer", [{"status": 503}, {"json": {"data": [{"busy": True}]}}])
def test_a_busy_server_is_asked_again(unwatched_page, address, answer):
    (page := unwatched_page).goto(address)
    wait_for_answer(page)
    page.route("**/run/classify", lambda route: route.fulfill(**answer))
    choose_file(page, WINDMILL)
    expect(notice(page)).to_contain_text("busy")
    page.unroute("**/run/classify")
    expect_label(page, "windmill")


def test_an_expired_upload_is_sent_again(page, server_files, tmp_path):
    open_tab(page, "Two photos")
    before = set(server_files.iterdir())
    (tmp_path / "first.jpg").write_bytes(FISH.read_bytes() + bytes(str(tmp_path), "utf-8"))
    upload(page, tmp_path / "first.jpg", "first")
    [folder] = set(server_files.iterdir()) - before
    shutil.rmtree(folder)
    (tmp_path / "first.jpg").unlink()
    upload(page, WINDMILL, "second")
    expect(page.locator(".both figcaption").first).to_have_text("First: first.jpg")


def test_a_bad_file_that_waits_for_the_server_costs_no_other_photo(unwatched_page, address, tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    (page := unwatched_page).goto(address)
    before = ask_a_lot(page)
    page.route("**/gradio_api/**", lambda route: route.abort())
    choose_file(page, tmp_path / "notes.jpg")
    expect(notice(page)).to_contain_text("cannot be reached")
    page.reload()
    expect(notice(page)).to_contain_text("cannot be reached")
    page.unroute("**/gradio_api/**")
    expect(notice(page)).to_contain_text("Cannot read notes.jpg")
    assert shown_result(page) == before

    open_tab(page, "Two photos")
    page.context.set_offline(True)
    choose_file(page, WINDMILL, "first")
    choose_file(page, tmp_path / "notes.jpg", "second")
    expect(notice(page)).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(notice(page)).to_contain_text("Cannot read notes.jpg")
    expect(page.locator(".both figcaption").first).to_contain_text(WINDMILL.name)


def test_a_restart_with_another_gallery_renews_the_page_and_keeps_the_photo(unwatched_page, real_gallery):
    page, command = unwatched_page, [sys.executable, "-m", "corr_demo", "serve"]
    with served(command, CORR_DEMO_GALLERY="") as (address, _):
        page.goto(address)
        ask_a_lot(page)
    with served([*command, "--gallery", real_gallery], GRADIO_SERVER_PORT=str(urlsplit(address).port)):
        page.get_by_label("kNN", exact=True).click()
        expect(page.locator(".known")).to_contain_text("6 photos of 2 classes")
        expect(page.locator('[data-view="kNN"] .origin')).to_contain_text(FISH.name)
        expect(page.locator(".rival")).to_have_count(0)


def test_a_browser_that_forbids_storage_still_works(unwatched_page, address):
    forbid = 'Object.defineProperty(window, "{}", {{ get() {{ throw new DOMException("", "SecurityError"); }} }});'
    (page := unwatched_page).add_init_script(forbid.format("sessionStorage") + forbid.format("indexedDB"))
    page.goto(address)
    wait_for_answer(page)
    upload(page, FISH)
    expect_label(page, "fish")


@pytest.mark.parametrize("auth", [[], ["--auth", "lab:open"]], ids=["public", "with a login"])
def test_a_visit_outlives_a_restart(unwatched_page, real_gallery, auth):
    page, command = unwatched_page, [sys.executable, "-m", "corr_demo", "serve", "--gallery", real_gallery, *auth]
    with served(command) as (address, _):
        page.goto(address)
        if auth:
            expect(page).to_have_title("Log in to corr-demo")
            log_in(page, "lab", "open")
        open_tab(page, "Two photos")
        upload(page, FISH, "first")
        open_tab(page, "Classify")
        before = ask_a_lot(page, "windmill")
    page.get_by_label("kNN", exact=True).check()
    expect(notice(page)).to_contain_text("cannot be reached")
    with served(command, GRADIO_SERVER_PORT=str(urlsplit(address).port)):
        if auth:
            expect(notice(page)).to_contain_text("Your login has ended")
            page.get_by_role("tab", name="Gallery").click()
            expect(notice(page)).to_contain_text("Your login has ended")
            page.get_by_role("tab", name="Classify").click()
            page.get_by_role("button", name="Log in again").click()
            log_in(page, "lab", "open")
        expect(page.locator('[data-view="kNN"] .chosen')).to_be_visible()
        choose_view(page, "EMD-Corr")
        after = shown_result(page)
        assert [after[key] for key in ("focus", "settings", "label")] == [
            before[key] for key in ("focus", "settings", "label")
        ]
        assert after["rival"]["label"] == "windmill"
        open_tab(page, "Two photos")
        upload(page, WINDMILL, "second")
        expect(page.locator(".both figcaption").first).to_contain_text(FISH.name)
        if auth:
            page.get_by_role("link", name="Log out").click()
            log_in(page, "lab", "open")
            expect(page.locator(".origin")).to_contain_text("An example")
            assert stored_photos(page) == 0
        else:
            expect(page.get_by_text("Log out")).to_have_count(0)
