"""The page's main path in the system's Firefox, which Playwright cannot drive."""

import shutil
import socket

import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette
from photos import FISH, WINDMILL

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


@pytest.fixture
def firefox(tmp_path):
    if not FIREFOX:
        pytest.skip("needs Firefox")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    firefox = Marionette(bin=FIREFOX, port=port, headless=True, gecko_log=str(tmp_path / "gecko.log"))
    firefox.start_session({"strictFileInteractability": False})
    firefox.set_window_rect(width=1280, height=890)
    yield firefox
    firefox.quit(in_app=False, clean=True)


def test_the_main_path(firefox, address):
    def find(selector, words=""):
        script = """return [...document.querySelectorAll(arguments[0])]
            .find((each) => each.checkVisibility() && each.textContent.includes(arguments[1]))"""
        return Wait(firefox, 30).until(lambda _: firefox.execute_script(script, [selector, words]), message=selector)

    def holds_for_all(selector, condition):
        return firefox.execute_script(
            f"return [...document.querySelectorAll('{selector}')].every((each) => {condition})"
        )

    def upload(box, path):
        firefox.find_element(By.CSS_SELECTOR, f"#{box} input").send_keys(str(path))
        find("[data-own]", path.name)

    firefox.navigate(address)
    find("#verdict h2", "bird")
    upload("photo", FISH)
    assert holds_for_all("#query, .neighbor", "each.getBoundingClientRect().bottom <= Math.min(innerHeight, 800)")
    assert holds_for_all("use", "each.getBBox().width > 0")
    find("[value=CHM-Corr]").click()
    find("[data-view=CHM-Corr] #query").click()
    find(".chosen")
    firefox.find_element(By.CSS_SELECTOR, "[name=rival] [value=hammer]").click()
    find(".rival h3", "hammer")
    firefox.refresh()
    find("[data-view=CHM-Corr] .chosen")
    find(".part .lean", "favours fish")
    find("[role=tab]", "Two photos").click()
    find(".comparison")
    upload("second", WINDMILL)
    find("[role=tab]", "Gallery").click()
    find("[name=search]").send_keys("wind")
    find(".browser", "1 class found")
