"""An owner corrects the gallery on the page, and nobody else can."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from photos import FISH, STARTER, WINDMILL, files
from playwright.sync_api import expect
from tiny import served_with_tiny
from visiting import (
    PHONE,
    call,
    click_at,
    expect_accessible,
    expect_label,
    expect_no_sideways_scrolling,
    notice,
    open_tab,
    upload,
    uploaded,
    wait_for_answer,
)

from corr_demo import Explainer, build_gallery
from corr_demo.common.bundled import STARTER_GALLERY
from corr_demo.research.benchmark.launching import COMMAND, served

MARKUP = '<img src=x onerror="alert(1)"> & co'


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    """Three classes, with a windmill among the fish and a copy among the hammers."""
    source = tmp_path_factory.mktemp("source")
    for label in ("fish", "windmill", "hammer"):
        (source / label).mkdir()
        for photo in sorted((STARTER / label).iterdir())[:7]:
            shutil.copy(photo, source / label)
    shutil.copy(max(STARTER.glob("windmill/*")), source / "fish/misfiled.jpg")
    shutil.copy(min(source.glob("hammer/*")), source / "hammer/z_copy.jpg")
    return build_gallery(source, tmp_path_factory.mktemp("gallery")).folder


@pytest.fixture(scope="module")
def address(gallery):
    with served([*COMMAND, "serve", "--gallery", gallery, "--edit"]) as (address, _):
        yield address


def saved(gallery):
    return {each.source: each for each in Explainer.load(gallery).gallery.index.entries()}


def outcome(page):
    return page.locator("form:visible .outcome")


def teach(page, label):
    wait_for_answer(page)
    page.get_by_label("It is really…").fill(label)
    page.keyboard.press("Enter")


def undo(page):
    outcome(page).get_by_role("button", name="Undo").click()
    expect(outcome(page)).to_contain_text("Undone")


def test_an_audits_findings_are_accepted_or_dismissed_for_good(page, gallery):
    open_tab(page, "Audit")
    wrong, copies = (page.locator(".finding", has_text=words) for words in ("misfiled.jpg", "z_copy.jpg"))
    expect(wrong.locator("h3")).to_contain_text("Labelled fish, but it looks like windmill", timeout=120_000)
    expect_accessible(page)
    wrong.get_by_role("button", name="Relabel as windmill").click()
    expect(wrong).to_have_count(0)
    assert saved(gallery)["fish/misfiled.jpg"].label == "windmill"
    copies.get_by_role("button", name="Dismiss").click()
    expect(copies).to_have_count(0)
    assert Explainer.load(gallery).gallery.edits[-1].dismissed
    undo(page)
    copies.get_by_role("button", name="Keep only the first").click()
    expect(outcome(page)).to_contain_text("Removed z_copy.jpg")


def test_a_correction_shows_the_answer_before_and_after_keeps_its_focus_and_can_be_undone(page, gallery):
    upload(page, FISH)
    click_at(page, page.locator("#query"), (150, 120))
    expect(page.locator(".chosen")).to_have_count(1)
    teach(page, MARKUP)
    expect_label(page, MARKUP)
    expect(outcome(page)).to_contain_text(f"Added fish_01.jpg to {MARKUP}. Before: fish, ")
    expect(outcome(page)).to_contain_text(f"Now: {MARKUP}, ")
    expect(page.locator("#known")).to_contain_text("4 classes")
    expect(page.get_by_label("Why not…").locator("option", has_text=MARKUP)).to_have_count(1)
    assert saved(gallery)[f"{MARKUP}/fish_01.jpg"].focus[0] == pytest.approx([150, 120], abs=2)
    expect_accessible(page)
    undo(page)
    expect_label(page, "fish")
    assert f"{MARKUP}/fish_01.jpg" not in saved(gallery)


def test_the_gallery_tab_relabels_removes_renames_and_merges_on_a_phone(open_page, gallery):
    page = open_page(**PHONE)
    open_tab(page, "Gallery")
    page.get_by_role("button", name="fish").click()
    page.get_by_role("button", name="Remove ticked photos").click()
    expect(notice(page)).to_have_text("Tick some photos first.")
    page.get_by_label("fish/fish_02.jpg").check()
    page.get_by_label("Move ticked photos to").fill("carp")
    page.get_by_role("button", name="Relabel", exact=True).click()
    expect(outcome(page)).to_contain_text("Relabelled fish_02.jpg as carp")
    jpeg = Explainer.load(gallery).gallery.photos.jpeg(1)
    page.get_by_label("fish/fish_03.jpg").check()
    page.get_by_role("button", name="Remove ticked photos").click()
    expect(page.get_by_label("fish/fish_03.jpg")).to_have_count(0)
    expect_no_sideways_scrolling(page)
    expect_accessible(page)
    page.get_by_role("button", name="All classes").click()
    for old, new, words in (("carp", "pike", "Renamed carp to pike"), ("pike", "Fish", "Merged pike into fish")):
        page.get_by_role("button", name=f"{old} 1 photo").click()
        page.get_by_label("Rename, or merge into").fill(new)
        page.get_by_role("button", name="Rename", exact=True).click()
        expect(outcome(page)).to_contain_text(words)
    assert saved(gallery)["fish/fish_02.jpg"].label == "fish"
    page.locator("form:visible").get_by_text("Your recent edits").click()
    page.get_by_role("button", name="Make them final").click()
    expect(outcome(page)).to_contain_text("Your edits are final")
    assert not any(jpeg in content for content in files(gallery).values())


def test_two_owners_each_undo_only_their_own_edit(open_page, gallery):
    first, second = open_page(), open_page()
    for page, photo, label in ((first, FISH, "carp"), (second, WINDMILL, "mill")):
        upload(page, photo)
        teach(page, label)
        expect_label(page, label)
    expect(second.locator("#classify .edit-log li")).to_have_count(1)
    undo(first)
    assert {each.label for each in saved(gallery).values()} & {"carp", "mill"} == {"mill"}
    upload(first, WINDMILL)
    teach(first, "tower")
    expect_label(first, "tower")
    outcome(second).get_by_role("button", name="Undo").click()
    expect(notice(second)).to_contain_text("A later edit has changed the same photos")


def test_edits_that_come_at_once_or_twice_each_count_once(address, gallery):
    photos = sorted(STARTER.glob("bird/*"))[:4]

    def teach(photo):
        edit = {"id": f"edit of {photo.name}", "action": "teach", "label": "bird"}
        return call(address, "edit", {"edit": edit, "photo": uploaded(address, photo)}).json()["data"][0]["words"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(teach, photos * 2)) == [f"Added {photo.name} to bird" for photo in photos] * 2
    assert sum(each.words.endswith("to bird") for each in Explainer.load(gallery).gallery.edits) == 4


def test_a_taught_photos_upload_is_deleted_once_its_removal_is_final(address):
    photo = uploaded(address, min(STARTER.glob("monument/*")))
    call(address, "edit", {"edit": {"id": "teaching", "action": "teach", "label": "tower"}, "photo": photo})
    call(address, "edit", {"edit": {"id": "removing", "action": "remove", "sources": [f"tower/{photo['name']}"]}})
    assert Path(photo["upload"]).exists()
    call(address, "edit", {"edit": {"id": "finalising", "action": "finalise", "edits": ["removing"]}})
    assert not Path(photo["upload"]).exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.example"},
        {"x-forwarded-for": "192.0.2.1"},
    ],
)
def test_another_site_or_a_proxy_cannot_edit(address, gallery, headers):
    edit = {"id": "from elsewhere", "action": "remove", "sources": ["fish/fish_04.jpg"]}
    assert call(address, "edit", {"edit": edit}, headers=headers).status_code == 403
    assert "fish/fish_04.jpg" in saved(gallery)


@pytest.mark.parametrize("command", [["serve", "--edit"], ["label", STARTER]])
@pytest.mark.parametrize("variable", ["GRADIO_SERVER_NAME=0.0.0.0", "GRADIO_SHARE=True", "SPACE_ID=lab/fish"])
def test_editing_beyond_loopback_needs_a_login(run, monkeypatch, command, variable):
    monkeypatch.setenv(*variable.split("="))
    assert "editing needs --auth" in run(*command, "--gallery", "no such folder")[0]


def test_the_starter_is_not_edited(run):
    assert "Make a copy first" in run("serve", "--edit", "--gallery", STARTER_GALLERY)[0]


@pytest.mark.usefixtures("tiny")
def test_with_a_login_only_those_who_have_it_edit(gallery_copy):
    edit = {"edit": {"id": "the owner's", "action": "remove", "sources": ["fish/fish_02.jpg"]}}
    with served_with_tiny("serve", "--gallery", gallery_copy, "--edit", "--auth", "owner:secret") as (address, _):
        assert call(address, "edit", edit).status_code == 401
        assert len(saved(gallery_copy)) == 6
        cookies = httpx.post(f"{address}/login", data={"username": "owner", "password": "secret"}).cookies
        assert call(address, "edit", edit, cookies=cookies).json()["data"][0]["words"] == "Removed fish_02.jpg"


@pytest.mark.usefixtures("tiny")
def test_a_page_without_edit_changes_nothing_but_follows_the_commands(gallery_copy, run):
    before, edit = files(gallery_copy), {"id": "a visitor's", "action": "remove", "sources": ["fish/fish_02.jpg"]}
    with served_with_tiny("serve", "--gallery", gallery_copy, "--no-make-your-own") as (address, _):
        config = httpx.get(f"{address}/config")
        assert "data-edit" not in config.text
        tabs = [each["props"]["label"] for each in config.json()["components"] if each["type"] == "tabitem"]
        assert tabs == ["Classify", "Two photos", "Gallery"]
        names = {each["api_name"] for each in config.json()["dependencies"] if each["backend_fn"]}
        assert names == {"classify", "methods", "compare", "browse", "explain"}
        lessons = {"classes": [{"name": "carp", "photos": [uploaded(address, FISH)]}], "on_top": True}
        for name in (*names, "edit", "own"):
            assert "carp" not in call(address, name, {"edit": edit, "lessons": lessons}).text
        assert files(gallery_copy) == before
        run("add", FISH, "--label", "carp", "--gallery", gallery_copy, "--no-refit")
        [reply] = call(address, "classify", {"photo": uploaded(address, FISH)}).json()["data"]
        assert reply["settled"]["winner"] == "carp"
