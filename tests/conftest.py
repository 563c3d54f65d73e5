import os
import shutil
import sys
from functools import cache, lru_cache
from pathlib import Path

import pytest
from filelock import FileLock
from huggingface_hub import constants
from local_hub import WRITER, Hub
from photos import STARTER
from playwright.sync_api import expect
from serving import listening
from tiny import TINY
from visiting import wait_for_answer

from corr_demo import Explainer, build_gallery
from corr_demo.building import choices
from corr_demo.cli import main
from corr_demo.editing.editor import Editor
from corr_demo.images.framing import Frame
from corr_demo.models import subject
from corr_demo.models.backbones import Backbone
from corr_demo.models.dino import Dino
from corr_demo.models.encoders import Encoder, SubjectEncoder
from corr_demo.recipes import RECIPES
from corr_demo.research.benchmark.launching import chromium, served

expect.set_options(timeout=30_000)

SLOW_FILES = {
    f"test_{name}" for name in ("benchmark", "hosting", "hub", "measures", "packaging", "page", "page_outages", "scale")
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests go to one worker, and so do all that use the starter's server, so that it starts only once."""
    for item in items:
        shares_server = "address" in item.fixturenames and not hasattr(item.module, "address")
        item.add_marker(pytest.mark.xdist_group("page" if shares_server else item.path.stem))
    items.sort(key=lambda item: item.path.stem not in SLOW_FILES)  # so that no worker is left with one at the end


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """For the marks of what was written and checked: here, and in the processes that tests start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", folder := str(tmp_path_factory.mktemp("cache")))
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", folder)
        (networks := shared_folder(tmp_path_factory) / "networks").mkdir(exist_ok=True)  # converted once for all
        (own := Path(folder, "corr-demo")).mkdir()
        (own / "networks").symlink_to(networks)
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_networks():
    """Pretrained networks are frozen, so each is loaded once for each runtime."""
    with pytest.MonkeyPatch.context() as patch:
        shared = cache(Dino)
        for module in ("encoders", "matching.matchers"):
            patch.setattr(f"corr_demo.models.{module}.Dino", shared)
        load, load_once = Backbone.pretrained, lru_cache(3)(Backbone.pretrained)
        patch.setattr(Backbone, "pretrained", lambda *given: (load if given[-1] else load_once)(*given))
        yield


@pytest.fixture(scope="session")
def explainer():
    return Explainer.load()


def shared_folder(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


def shared_gallery(source, recipe, tmp_path_factory):
    """It is built once for all the workers."""
    folder = shared_folder(tmp_path_factory) / recipe
    with FileLock(folder.with_suffix(".lock")):
        return folder if folder.exists() else build_gallery(source, folder, recipe=recipe).folder


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    """The starter's photos under the paper's recipe."""
    return Explainer.load(shared_gallery(STARTER, "paper", tmp_path_factory))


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
def real_gallery(small_source, tmp_path_factory):
    return shared_gallery(small_source, "dino-small", tmp_path_factory)


@pytest.fixture
def tiny(request):
    """Makes the tiny recipe this process's default and `small_gallery`'s, except in a test with `real_networks`."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("real_networks"):
            patch.setitem(RECIPES, "tiny", TINY)
            patch.setattr(choices, "DEFAULT_RECIPE", TINY)
        yield


@pytest.fixture
def small_gallery(small_source, tmp_path_factory):
    return shared_gallery(small_source, choices.DEFAULT_RECIPE.name, tmp_path_factory)


@pytest.fixture
def source_copy(small_source, tmp_path):
    return shutil.copytree(small_source, tmp_path / "source")


@pytest.fixture
def gallery_copy(small_gallery, tmp_path):
    return shutil.copytree(small_gallery, tmp_path / "gallery")


@pytest.fixture
def no_background_refits(monkeypatch):
    """So that a test's answers do not depend on how fast it runs."""
    monkeypatch.setattr(Editor, "refit_if_due", lambda _: None)


@pytest.fixture(scope="session")
def data():
    if "CORR_DEMO_DATA" not in os.environ:
        pytest.skip("set CORR_DEMO_DATA to a folder that holds CUB_200_2011, PF-PASCAL, imagewoof and human-study")
    return Path(os.environ["CORR_DEMO_DATA"])


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setenv("CORR_DEMO_PRECISION", "float32")


@pytest.fixture
def pin_frame(monkeypatch):
    """Checks the subject's frame against a recorded one, and goes on with that.

    A ten-thousandth of a pixel makes some of a crop's pixels round the other way, which can tip a tie in CHM.
    """
    find = subject._frame_subject

    def pin_frame(box):
        def recorded(attention, size):
            assert find(attention, size).box == pytest.approx(box, abs=0.01)
            return Frame(size, tuple(box))

        monkeypatch.setattr(subject, "_frame_subject", recorded)

    return pin_frame


@pytest.fixture
def run(capsys):
    """Runs a command. Returns what it exits with (a message counts as status 1), its output and its errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def hub(explainer, tmp_path, monkeypatch):
    """A local Hub. The client talks to it alone: here, and in a process that is started with `hub.variables`."""
    hub, folder = Hub(), tmp_path / "hub-cache"
    folder.mkdir()
    # Loading the `explainer` has fetched these.
    weights = "models--timm--vit_small_patch14_dinov2.lvd142m"
    (folder / weights).symlink_to(f"{constants.HF_HUB_CACHE}/{weights}")
    with listening(hub.handler()) as address:
        hub.variables = {
            "HF_ENDPOINT": address,
            "HF_HOME": str(tmp_path / "hub-home"),
            "HF_HUB_CACHE": str(folder),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_ETAG_TIMEOUT": "60",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(folder),
            "HF_TOKEN_PATH": str(tmp_path / "no-token"),
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_ETAG_TIMEOUT": 60,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_TOKEN", WRITER)
        yield hub


@pytest.fixture
def embedded(monkeypatch):
    """The photos that go through the backbone during a test."""
    seen = []

    def watched(encode):
        return lambda self, photos, *rest, **named: seen.extend(photos) or encode(self, photos, *rest, **named)

    for kind in (Encoder, SubjectEncoder):
        monkeypatch.setattr(kind, "encode", watched(kind.encode))
    return seen


@pytest.fixture(scope="session")
def server_files(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="session")
def address(server_files):
    command = [sys.executable, Path(__file__).parents[1] / "app.py"]
    with served(command, GRADIO_TEMP_DIR=str(server_files), TMPDIR=str(server_files), CORR_DEMO_GALLERY="") as (
        address,
        _,
    ):
        yield address


@pytest.fixture(scope="module")
def browser():
    with chromium("--use-fake-device-for-media-stream") as browser:
        yield browser


@pytest.fixture
def open_report(browser):
    """The test fails if a report loads anything, runs a script, or draws a photo that it lacks."""
    page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))

    def open_report(path):
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("img:not([src^='data:image/png']), script").count() == 0
        assert page.locator("use").evaluate_all(
            "(all) => all.every((use) => document.querySelector(use.getAttribute('href'))?.getBBox().width > 0)"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        return page

    yield open_report
    page.close()


@pytest.fixture(scope="module")
def device(browser):
    """One browser profile for each kind of device, so that its cache serves every visit."""
    permissions = ["camera", "microphone", "clipboard-read", "clipboard-write"]
    usual, profiles = {"viewport": {"width": 1280, "height": 800}, "permissions": permissions}, {}

    def device(options):
        if repr(options) not in profiles:
            profiles[repr(options)] = browser.new_context(**usual | options)
        return profiles[repr(options)]

    return device


@pytest.fixture
def open_page(device, address):
    """Opens the page as a new visitor. The test fails on a console error, a dialog or a request to another site."""
    problems, pages = [], []

    def open_page(**options):
        pages.append(page := device(options).new_page())
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog) or dialog.dismiss())
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: address in request.url or problems.append(request.url))
        page.goto(address)
        wait_for_answer(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def unwatched_page(browser):
    """A new visitor's empty page, for tests whose failed requests show in the console. A script's error still fails."""
    page, errors = browser.new_context(viewport={"width": 1280, "height": 800}).new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.context.close()
    assert errors == []


@pytest.fixture
def page(open_page):
    return open_page()
