"""What a visitor does on the page."""

import json
from pathlib import Path

import httpx
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

TABS = {"Classify": "classify", "Two photos": "compare", "Gallery": "browse", "Make your own": "own", "Audit": "check"}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def wait_for_answer(page):
    expect(page.locator("form:visible")).to_have_attribute("aria-busy", "false")


def choose_file(page, path, box="photo"):
    page.set_input_files(f"#{box} input[type=file]", path)


def upload(page, path, box="photo"):
    choose_file(page, path, box)
    expect(page.locator("form:visible [data-own]", has_text=Path(path).name).first).to_be_visible()


def notice(page):
    return page.locator("form:visible .notice [role=alert]")


def log_in(page, name, password):
    page.locator("input[type=text]").fill(name)
    page.locator("input[type=password]").fill(password)
    page.get_by_role("button", name="Login").click()
    wait_for_answer(page)


def expect_label(page, label):
    expect(page.locator("#verdict h2")).to_have_text(label)


def choose_view(page, name):
    page.get_by_label(name, exact=True).check()
    expect(page.locator(f'[data-view="{name}"]')).to_be_visible()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    expect(page.get_by_role("tab", name=name)).to_have_attribute("aria-selected", "true")
    expect(page.locator(f"form#{TABS[name]}")).to_be_visible()
    wait_for_answer(page)


def ask_why_not(page, name):
    page.get_by_label("Why not…").select_option(label=name)
    expect(page.locator(".rival h3")).to_contain_text(name)


def slide(page, **values):
    """Open the settings, if they are closed, and move their sliders."""
    page.locator(".settings").evaluate("(settings) => (settings.open = true)")
    for name, value in values.items():
        page.locator(f"#slider-{name}").fill(str(value))
    wait_for_answer(page)


def names_of(pictures):
    return [each.get_attribute("aria-label") for each in pictures.all()]


def click_at(page, picture, point):
    """At a point in the original photo's pixels."""
    picture.scroll_into_view_if_needed()
    on_screen = "(svg, [x, y]) => (p => [p.x, p.y])(new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()))"
    page.mouse.click(*picture.evaluate(on_screen, list(point)))


def download(page, kind):
    with page.expect_download() as started:
        page.get_by_role("button", name=kind, exact=True).click()
    assert started.value.suggested_filename.endswith(f".{kind.lower()}")
    return Path(started.value.path()).read_bytes()


def shown_result(page):
    result = json.loads(download(page, "JSON"))
    del result["credits"]
    return result


def call(address, endpoint, choices, **options):
    """Sends what the page's script would."""
    return httpx.post(f"{address}/gradio_api/run/{endpoint}", json={"data": [choices]}, timeout=120, **options)


def uploaded(address, path):
    [place] = httpx.post(f"{address}/gradio_api/upload", files={"files": path.read_bytes()}, timeout=120).json()
    return {"upload": place, "name": path.name}


def expect_no_sideways_scrolling(page):
    overflowing = """[...document.querySelectorAll('.html-container, .toolbar, .panel, html')]
        .filter(each => each.offsetWidth && each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"""
    assert page.evaluate(overflowing) == []


def expect_accessible(page):
    wait_for_answer(page)
    found = Axe().run(page).response
    assert found["passes"]
    serious = [each for each in found["violations"] if each["impact"] in ("serious", "critical")]
    assert [(each["id"], node["html"]) for each in serious for node in each["nodes"]] == []
