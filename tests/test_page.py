"""The page's plain path in Chromium, and its /explain endpoint."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from photos import FISH, WINDMILL, save_turned, scene
from PIL import Image, ImageColor
from playwright.sync_api import expect
from visiting import choose_view, expect_label, upload

from corr_demo.images.framing import Frame
from corr_demo.render.layout import lay_out
from corr_demo.render.picture import COLOURS
from corr_demo.render.text import percent
from corr_demo.render.views import VIEWS


@pytest.fixture(scope="module")
def client(address):
    client = Client(address, analytics_enabled=False)
    yield client
    client.close()


def test_the_first_screen_names_the_classes_and_offers_examples(page):
    expect(page.locator(".classes li")).to_have_count(8)
    expect(page.get_by_text("tape measure", exact=True)).to_be_in_viewport()
    expect(page.get_by_label("CHM-Corr")).to_be_in_viewport()
    expect(page.locator(".needs-answer:visible")).to_have_count(0)
    page.locator("#examples button").last.click()
    expect_label(page, "windmill")
    page.locator("#examples button").nth(1).click()
    expect_label(page, "fish")
    page.get_by_label("Remove Image").click()
    expect(page.locator(".match")).to_have_count(0)


def test_an_upload_shows_all_five_views(page, explainer):
    upload(page, WINDMILL)
    expect_label(page, "windmill")
    for view in VIEWS.values():
        result = explainer.explain(WINDMILL, view.method)
        choose_view(page, view.name)
        expect(page.locator("#verdict")).to_contain_text(
            f"{percent(result.confidence)} confidence, with {result.votes} of"
        )
        expect(page.locator("#verdict li")).to_have_count(1 + len(result.runners_up))
        expect(page.locator(".match .source")).to_have_text([Path(each.source).name for each in result.neighbors])
        assert ("bundled-psi" in page.inner_text("#evidence")) == (view.method == "chm")
        for match, neighbor in zip(page.locator(".match").all(), result.neighbors, strict=True):
            for side in (".query", ".neighbor"):
                colours = [box.get_attribute("stroke") for box in match.locator(f"{side} .box").all()]
                assert colours == list(COLOURS[: len(neighbor.pairs) * view.has_boxes])
                expect(match.locator(f"{side} .tag")).to_have_text(list("12345"[: len(colours)]))


def test_a_score_is_shown_term_by_term(page):
    upload(page, FISH)
    expect(page.locator(".match .parts").first).to_have_text(re.compile(r"boxes\s0\.\d+ \+ whole photo\s0\.\d+\s*"))
    expect(page.locator(".match").first.locator(".terms span")).to_have_count(6)


def test_a_stranger_is_called_one_before_any_label(page, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "gradient.png")
    upload(page, tmp_path / "gradient.png")
    expect_label(page, "Unlike anything in the gallery")
    expect(page.locator("#verdict")).to_contain_text(re.compile("knows only 8 classes.*windmill.*nearest thing", re.S))
    expect(page.locator("#verdict")).not_to_contain_text("confidence")


def test_boxes_are_painted_where_the_patches_are_on_a_large_turned_photo(page, explainer, tmp_path):
    upright = scene(WINDMILL, (4000, 3000), (1800, 190, 3310, 2200))
    path = save_turned(upright, tmp_path / "large.jpg", 6)
    result = explainer.explain(path)
    upload(page, path)
    shot = Image.open(io.BytesIO(page.locator("svg.query").first.screenshot(style=".tag { display: none }"))).convert(
        "RGB"
    )
    window = lay_out(result, VIEWS["EMD-Corr"]).columns[0].query.window
    assert np.abs(np.asarray(shot, int) - np.asarray(upright.resize(shot.size, box=window))).mean() < 12

    rows, columns = np.nonzero(np.abs(np.asarray(shot, int) - ImageColor.getrgb(COLOURS[0])).sum(-1) < 30)
    painted = np.array([columns.min() + columns.max(), rows.min() + rows.max()]) / shot.size - 1
    centre = np.reshape(result.neighbors[0].pairs[0].query_box, (2, 2)).mean(0)
    np.testing.assert_allclose(Frame(result.size, window).to_photo(painted), centre, atol=60)


def test_a_heic_upload_is_explained_and_previewed(page, tmp_path):
    upload(page, save_turned(Image.open(WINDMILL), tmp_path / "IMG_0001.HEIC", 6))
    expect_label(page, "windmill")
    page.wait_for_function("(img => img?.naturalHeight > img?.naturalWidth)(document.querySelector('#photo img'))")


def test_the_latest_photo_wins_over_a_slow_one(page, tmp_path):
    slow = save_turned(Image.open(WINDMILL).resize((2000, 3000)), tmp_path / "slow.heic", 1)
    with page.expect_request("**/queue/join*"):
        upload(page, slow)
    upload(page, FISH)
    expect_label(page, "fish")
    choose_view(page, "kNN")
    expect_label(page, "fish")
    page.wait_for_function("(img => img?.naturalWidth > img?.naturalHeight)(document.querySelector('#photo img'))")


def test_a_dropped_heic_replaces_the_photo(page, tmp_path):
    upload(page, FISH)
    expect_label(page, "fish")
    heic = save_turned(Image.open(WINDMILL), tmp_path / "photo.heic", 1).read_bytes()
    dropped = page.evaluate_handle(
        "bytes => { const data = new DataTransfer();"
        "data.items.add(new File([new Uint8Array(bytes)], 'photo.heic')); return data; }",
        list(heic),
    )
    page.dispatch_event("#photo img", "drop", {"dataTransfer": dropped})
    expect_label(page, "windmill")


def test_a_pasted_photo_is_explained(page):
    png = io.BytesIO()
    Image.open(FISH).save(png, "PNG")
    page.evaluate(
        "bytes => navigator.clipboard.write([new ClipboardItem("
        "{'image/png': new Blob([new Uint8Array(bytes)], {type: 'image/png'})})])",
        list(png.getvalue()),
    )
    page.get_by_label("Paste from clipboard").click()
    expect_label(page, "fish")
    page.locator("#examples button").last.click()
    expect_label(page, "windmill")
    page.keyboard.press("ControlOrMeta+V")
    expect_label(page, "fish")


def test_a_webcam_photo_is_explained(page):
    page.get_by_label("Capture from camera").click()
    page.get_by_text("Click to Access Webcam").click()
    page.wait_for_function("document.querySelector('#photo video')?.videoWidth > 0")
    page.get_by_label("capture photo").click()
    expect(page.locator(".match .box").first).to_be_visible()


def test_a_bad_upload_gets_one_line_and_no_stale_answer(page, tmp_path):
    upload(page, FISH)
    expect_label(page, "fish")
    page.get_by_label("Remove Image").click()
    expect(page.locator(".match")).to_have_count(0)
    (tmp_path / "notes.jpg").write_text("not a photo")
    upload(page, tmp_path / "notes.jpg")
    expect(page.locator("#verdict")).to_have_text("Cannot read notes.jpg: not a photo in a known format")
    upload(page, WINDMILL)
    expect_label(page, "windmill")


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
