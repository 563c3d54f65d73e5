"""The page's plain path in Chromium, and its /explain endpoint."""

import base64
import io
import re

import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from photos import FISH, WINDMILL, save_turned, scene
from PIL import Image, ImageColor
from playwright.sync_api import expect
from visiting import choose_file, choose_view, expect_accessible, expect_label, names_of, notice, open_tab, upload

from corr_demo.images.framing import Frame
from corr_demo.render.layout import lay_out
from corr_demo.render.overview import overview
from corr_demo.render.picture import COLOURS
from corr_demo.render.text import percent
from corr_demo.render.views import VIEWS


@pytest.fixture(scope="module")
def client(address):
    client = Client(address, analytics_enabled=False)
    yield client
    client.close()


def test_the_first_screen_is_an_answer_that_fits(page):
    expect_label(page, "bird")
    expect(page.locator(".known")).to_contain_text("tape measure")
    expect(page.locator(".overview .neighbor")).to_have_count(5)
    for picture in page.locator("#verdict, #query, .overview .neighbor, .options").all():
        expect(picture).to_be_in_viewport(ratio=1)
    assert min(page.locator("#query").bounding_box()[side] for side in ("width", "height")) > 450
    assert page.locator(".neighbor").first.bounding_box()["width"] > 230
    assert "score" not in page.inner_text("#evidence")
    page.get_by_role("button", name="Example 8: windmill").click()
    expect_label(page, "windmill")
    expect(page.get_by_role("button", pressed=True)).to_have_accessible_name("Example 8: windmill")


def test_an_upload_shows_all_five_views(page, explainer):
    upload(page, WINDMILL)
    for view in VIEWS.values():
        result = explainer.explain(WINDMILL, view.method)
        choose_view(page, view.name)
        expect(page.locator(".options :checked ~ span:visible")).to_have_text(view.words)
        expect(page.locator("#verdict")).to_contain_text(f"windmill {percent(result.confidence)} confidence")
        expect(page.locator(".votes li")).to_have_count(1 + len(result.runners_up[:2]))
        assert names_of(page.locator(".neighbor")) == [each.source for each in result.shown]
        expect(page.locator("#query .tag")).to_have_text([str(each) for each in result.answer_boxes if view.has_boxes])
        expect(page.locator(".part:visible")).to_have_count(len(result.answer_boxes) * view.has_boxes)
        for picture, neighbor in zip(page.locator(".neighbor").all(), result.shown, strict=True):
            numbers = [pair.number for pair in neighbor.pairs if view.has_boxes]
            colours = [box.get_attribute("stroke") for box in picture.locator(".box").all()]
            assert colours == [COLOURS[number - 1] for number in numbers]
            expect(picture.locator(".tag")).to_have_text(list(map(str, numbers)))


def test_each_box_has_a_row_of_close_ups_that_show_its_patches(page, explainer):
    upload(page, FISH)
    result = explainer.explain(FISH)
    for row, (number, box) in zip(page.locator("#close-ups .part").all(), result.answer_boxes.items(), strict=True):
        expected = [(result, box)]
        expected += [(each, pair.neighbor_box) for each in result.shown for pair in each.pairs if pair.number == number]
        for crop, (_, patch) in zip(row.locator(".close-up").all(), expected, strict=True):
            start, sides = np.array(crop.get_attribute("viewBox").split(), float).reshape(2, 2)
            corners = np.reshape(patch, (2, 2))
            assert (start - 0.01 <= corners).all()
            assert (corners <= start + sides + 0.01).all()
            assert max(corners[1] - corners[0]) > sides[0] / 2
    photo = expected[-1][0]
    shot = Image.open(io.BytesIO(crop.screenshot(style="rect { display: none }"))).convert("RGB")
    original = Image.open(io.BytesIO(photo.jpeg)).resize(photo.size).resize(shot.size, box=(*start, *(start + sides)))
    assert shot.width > 150
    assert np.abs(np.asarray(shot, int) - np.asarray(original)).mean() < 10


def test_scores_and_ranks_are_one_click_away(page, explainer):
    upload(page, FISH)
    expect(page.locator(".score:visible")).to_have_count(0)
    page.get_by_label("Scores and ranks").check()
    expect(page.locator(".match .parts").first).to_be_visible()
    expect(page.locator(".match .parts").first).to_have_text(re.compile(r"boxes\s0\.\d+ \+ whole photo\s0\.\d+\s*"))
    expect(page.locator(".match").first.locator(".terms span")).to_have_count(6)
    ranks = [f"rank {each.rank_before} → {each.rank_after}" for each in explainer.explain(FISH).neighbors]
    expect(page.locator(".rank")).to_have_text(ranks)
    choose_view(page, "CHM-Corr")
    assert "bundled-psi" in page.inner_text("#close-ups")


def test_a_stranger_is_called_one_before_any_label(page, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "gradient.png")
    upload(page, tmp_path / "gradient.png")
    expect_label(page, "Unlike anything in the gallery")
    expect(page.locator("#verdict")).to_contain_text(re.compile("knows only 8 classes.*nearest thing", re.S))
    expect(page.locator("#verdict")).not_to_contain_text("confidence")


def test_boxes_are_painted_where_the_patches_are_on_a_large_turned_photo(page, explainer, tmp_path):
    upright = scene(WINDMILL, (4000, 3000), (1800, 190, 3310, 2200))
    path = save_turned(upright, tmp_path / "large.jpg", 6)
    result = explainer.explain(path)
    upload(page, path)
    picture = page.locator("#query")
    picture.evaluate("(svg) => (svg.style.maxHeight = 'none')")
    shot = Image.open(io.BytesIO(picture.screenshot(style=".tag { display: none }"))).convert("RGB")
    window = overview(lay_out(result, VIEWS["EMD-Corr"])).query.window
    assert np.abs(np.asarray(shot, int) - np.asarray(upright.resize(shot.size, box=window))).mean() < 12

    rows, columns = np.nonzero(np.abs(np.asarray(shot, int) - ImageColor.getrgb(COLOURS[0])).sum(-1) < 30)
    painted = np.array([columns.min() + columns.max(), rows.min() + rows.max()]) / shot.size - 1
    centre = np.reshape(result.neighbors[0].pairs[0].query_box, (2, 2)).mean(0)
    np.testing.assert_allclose(Frame(result.size, window).to_photo(painted), centre, atol=60)


def test_a_heic_upload_is_explained_and_shown(page, tmp_path):
    upload(page, save_turned(Image.open(WINDMILL), tmp_path / "IMG_0001.HEIC", 6))
    expect_label(page, "windmill")
    assert np.asarray(Image.open(io.BytesIO(page.locator("#query").screenshot())).convert("L")).std() > 20


def test_the_latest_photo_wins_over_a_slow_one(page, tmp_path):
    slow = save_turned(Image.open(WINDMILL).resize((2000, 3000)), tmp_path / "slow.heic", 1)
    with page.expect_request("**/run/classify"):
        choose_file(page, slow)
    upload(page, FISH)
    choose_view(page, "kNN")
    expect_label(page, "fish")


def test_the_upload_button_opens_a_chooser_and_erases_nothing(page):
    upload(page, FISH)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a photo").click()
    chooser.value.set_files([])
    choose_view(page, "kNN")
    expect_label(page, "fish")


def test_a_heic_that_is_dropped_anywhere_replaces_the_photo(page, tmp_path):
    heic = save_turned(Image.open(WINDMILL), tmp_path / "photo.heic", 1).read_bytes()
    dropped = page.evaluate_handle(
        "bytes => { const data = new DataTransfer();"
        "data.items.add(new File([new Uint8Array(bytes)], 'photo.heic')); return data; }",
        list(heic),
    )
    page.dispatch_event("h1", "drop", {"dataTransfer": dropped})
    expect_label(page, "windmill")


def test_a_pasted_photo_is_explained(page):
    png = io.BytesIO()
    Image.open(FISH).save(png, "PNG")
    page.evaluate(
        "bytes => navigator.clipboard.write([new ClipboardItem("
        "{'image/png': new Blob([new Uint8Array(bytes)], {type: 'image/png'})})])",
        list(png.getvalue()),
    )
    page.get_by_role("button", name="Paste").click()
    expect_label(page, "fish")
    page.get_by_role("button", name="Example 8").click()
    expect_label(page, "windmill")
    page.keyboard.press("ControlOrMeta+V")
    expect_label(page, "fish")


def test_a_webcam_photo_is_explained_and_the_camera_is_let_go(page):
    page.get_by_role("button", name="Camera").click()
    page.wait_for_function("document.querySelector('#classify video').videoWidth > 0")
    page.get_by_role("button", name="Take the photo").click()
    expect(page.locator(".origin")).to_have_text("camera photo.")
    assert not page.evaluate("document.querySelector('#classify video').srcObject.active")


def test_a_bad_upload_gets_one_line_and_loses_nothing(page, tmp_path):
    upload(page, FISH)
    page.locator("#query").click()
    expect(page.locator(".chosen")).to_have_count(1)
    (tmp_path / "notes.jpg").write_text("not a photo")
    choose_file(page, tmp_path / "notes.jpg")
    expect(notice(page)).to_have_text("Cannot read notes.jpg: not a photo in a known format")
    expect(notice(page)).to_be_in_viewport()
    with (tmp_path / "film.jpg").open("wb") as file:
        file.truncate(101 << 20)
    choose_file(page, tmp_path / "film.jpg")
    expect(notice(page)).to_have_text("Cannot read film.jpg: it is over 100 MB.")
    choose_view(page, "CHM-Corr")
    expect_label(page, "fish")
    expect(page.locator(".chosen")).to_have_count(1)
    expect(notice(page)).to_be_empty()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_serious_on_any_tab(open_page, scheme):
    page = open_page(color_scheme=scheme)
    page.locator(".why-not").click()
    page.get_by_label("Scores and ranks").check()
    for fold in page.locator("summary:visible").all():
        fold.click()
    expect(page.locator(".methods")).to_be_visible()
    for tab in ("Classify", "Two photos", "Make your own", "Gallery"):
        open_tab(page, tab)
        expect_accessible(page)
    page.locator(".tile").first.click()
    page.locator(".credit summary").first.click()
    expect_accessible(page)


def test_visitors_keep_their_own_photos(open_page):
    pages = {"fish": open_page(), "windmill": open_page()}
    upload(pages["fish"], FISH)
    upload(pages["windmill"], WINDMILL)
    for label, page in pages.items():
        choose_view(page, "CHM-Corr")
        expect_label(page, label)


@pytest.mark.parametrize("view", ["kNN", "emd-corr", "CHM-NN"])
def test_the_endpoint_returns_to_dict(client, explainer, view):
    assert client.predict(handle_file(FISH), view, api_name="/explain") == explainer.explain(FISH, view[:3]).to_dict()


def test_the_endpoint_takes_a_data_url_and_keeps_no_copy(client, server_files):
    before = set(server_files.rglob("*"))
    url = "data:image/jpeg;base64," + base64.b64encode(FISH.read_bytes()).decode()
    assert client.predict({"url": url}, api_name="/explain")["label"] == "fish"
    assert set(server_files.rglob("*")) == before


@pytest.mark.parametrize(
    ("photo", "view", "message"),
    [
        (handle_file(__file__), "kNN", r"Cannot read test_page\.py"),
        (handle_file(FISH), "sift", "Unknown view 'sift'"),
        ({"path": str(FISH)}, "kNN", "No photo was uploaded"),
    ],
    ids=["not a photo", "unknown view", "a path on the server"],
)
def test_the_endpoint_names_mistakes(client, photo, view, message):
    with pytest.raises(AppError, match=message):
        client.predict(photo, view, api_name="/explain")
