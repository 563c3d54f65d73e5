"""What a visitor does on the page."""

import json
from pathlib import Path

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def upload(page, path, box="photo"):
    page.set_input_files(f"#{box} input[type=file]", path)


def expect_label(page, label):
    expect(page.locator("#verdict h2")).to_have_text(label)


def choose_view(page, name):
    page.get_by_label(name, exact=True).check()
    expect(page.locator(f'[data-view="{name}"]')).to_be_visible()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    settle(page.locator("[role=tabpanel]:visible input").first)


def settle(control):
    """Gradio mounts what was folded only once it opens, and sets its values a frame later, sooner than anyone types."""
    control.evaluate(
        "async () => { for (let frame = 0; frame < 5; frame++) await new Promise(requestAnimationFrame); }"
    )


def pick(page, dropdown, name):
    page.locator(f"#{dropdown} input").click()
    page.get_by_role("option", name=name, exact=True).click()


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
    return json.loads(download(page, "JSON"))


def expect_no_sideways_scrolling(page):
    overflowing = """[...document.querySelectorAll('.html-container, .toolbar, html')]
        .filter(each => each.offsetWidth && each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"""
    assert page.evaluate(overflowing) == []
