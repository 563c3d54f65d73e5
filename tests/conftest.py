import os
import shutil
import sys
from pathlib import Path

import pytest
from photos import STARTER
from playwright.sync_api import expect, sync_playwright
from serving import served

from corr_demo import Explainer, build_gallery

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def explainer():
    return Explainer.load()


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    """The starter's photos under the paper's recipe."""
    return Explainer.load(build_gallery(STARTER, tmp_path_factory.mktemp("paper"), recipe="paper"))


@pytest.fixture(params=["explainer", "paper"])
def any_explainer(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def small_source(tmp_path_factory):
    """Three photos each of two classes. Copy it before changing it."""
    source = tmp_path_factory.mktemp("source")
    for label in ("fish", "windmill"):
        (source / label).mkdir()
        for photo in sorted((STARTER / label).iterdir())[:3]:
            shutil.copy(photo, source / label)
    return source


@pytest.fixture(scope="session")
def small_gallery(small_source, tmp_path_factory):
    return build_gallery(small_source, tmp_path_factory.mktemp("gallery")).folder


@pytest.fixture
def source_copy(small_source, tmp_path):
    return shutil.copytree(small_source, tmp_path / "source")


@pytest.fixture
def gallery_copy(small_gallery, tmp_path):
    return shutil.copytree(small_gallery, tmp_path / "gallery")


@pytest.fixture(scope="session")
def data():
    if "CORR_DEMO_DATA" not in os.environ:
        pytest.skip("set CORR_DEMO_DATA to a folder that holds CUB_200_2011, PF-PASCAL and imagewoof")
    return Path(os.environ["CORR_DEMO_DATA"])


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setenv("CORR_DEMO_PRECISION", "float32")


@pytest.fixture(scope="session")
def server_files(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="session")
def address(server_files):
    command = [sys.executable, Path(__file__).parents[1] / "app.py"]
    with served(command, GRADIO_TEMP_DIR=str(server_files), TMPDIR=str(server_files), CORR_DEMO_GALLERY="") as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which(os.environ.get("CORR_DEMO_CHROMIUM", "chromium")),
            args=["--use-fake-device-for-media-stream", "--disable-background-networking"],
        )


@pytest.fixture
def open_page(browser, address):
    """Opens the page as a new visitor. The test fails on a console error, a dialog or a request to another site."""
    problems, contexts = [], []

    def open_page(**options):
        permissions = ["camera", "microphone", "clipboard-read", "clipboard-write"]
        usual = {"viewport": {"width": 1440, "height": 1100}, "permissions": permissions}
        contexts.append(browser.new_context(**usual | options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog) or dialog.dismiss())
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: address in request.url or problems.append(request.url))
        page.goto(address)
        expect(page.locator("#verdict")).to_contain_text("Upload, paste or take a photo")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def page(open_page):
    return open_page()
