"""Times the page in Chromium, from a visitor's action to the frame that shows the answer."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import Page

from corr_demo.research.benchmark.bench import Bench, Figures, Measurements
from corr_demo.research.benchmark.launching import chromium, own_megabytes
from corr_demo.research.benchmark.processes import page_server

_BOXES = '#classify:not(.outdated) [data-view="EMD-Corr"]:has(.origin[data-own]) .box'
_COMPARED = "#compare:not(.outdated) [data-slot=second] [data-own]"
_DRAWN = "(selector) => document.querySelector(selector)"
_SETTLE_MS = 300

Step = tuple[Callable[[], object], str]
"""An action, and a selector for the element that it should make appear."""


def browser(bench: Bench) -> Measurements:
    with page_server(bench) as server, chromium() as program:
        page, rounds = program.new_page(viewport={"width": 1280, "height": 800}), len(bench.few)
        page.goto(server.address)

        def timed(steps: Iterable[Step]) -> Figures:
            return bench.time(partial(_take, page), _settled(page, steps))

        for size, paths in bench.by_size.items():
            yield f"upload to boxes, {size}", timed(_upload(page, path, bench.scratch) for path in paths)
        yield "CHM-Corr for a new photo", timed(_after_uploads(page, bench, _view(page, "CHM-Corr")))
        toggles = [_view(page, name) for name in ("EMD-Corr", "CHM-Corr", "kNN")]
        yield "toggle to a ready view", timed(islice(cycle(toggles), rounds))
        yield "focus", timed(_after_uploads(page, bench, _click(page, "#query", ".chosen")))
        yield "why not", timed(_after_uploads(page, bench, _click(page, ".why-not", ".rival")))

        page.get_by_role("tab", name="Two photos").click()
        yield "two photos", timed(_upload(page, path, bench.scratch, "second", _COMPARED) for path in bench.few)
        page.get_by_role("tab", name="Gallery").click()
        page.locator(".tile").first.wait_for()
        browsing = [
            _click(page, ".tile", ".tile .source"),
            _click(page, ".browser .link", ".tile:not(:has(.source))"),
        ]
        yield "browse the gallery", timed(islice(cycle(browsing), rounds))
        yield "server", {"megabytes": own_megabytes(server.process)}


def _settled(page: Page, steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        page.wait_for_timeout(_SETTLE_MS)
        yield step


def _take(page: Page, step: Step) -> None:
    action, selector = step
    action()
    page.wait_for_function(_DRAWN, arg=selector, polling="raf")


def _upload(page: Page, path: Path, folder: Path, box: str = "photo", drawn: str = _BOXES) -> Step:
    """Go back to an example first, so that the last photo's boxes are not taken for this one's."""
    page.locator("form:visible [data-example]").first.click()
    page.locator("form:visible[aria-busy=false]").wait_for()
    return partial(page.set_input_files, f"#{box} input[type=file]", _unseen(path, folder)), drawn


def _unseen(path: Path, folder: Path) -> Path:
    """Copy a photo with bytes after its end, or the server would answer from its memory of the same file."""
    copy = folder / f"{secrets.token_hex(8)}{path.suffix}"
    copy.write_bytes(path.read_bytes() + copy.stem.encode())
    return copy


def _after_uploads(page: Page, bench: Bench, step: Step) -> Iterator[Step]:
    for path in bench.few:
        _take(page, _view(page, "EMD-Corr"))
        _take(page, _upload(page, path, bench.scratch))
        yield step


def _view(page: Page, name: str) -> Step:
    return _click(page, f'[name=view][value="{name}"]', f'[data-view="{name}"]')


def _click(page: Page, target: str, drawn: str) -> Step:
    # Playwright's own click first watches its target for several frames, which would add to the time.
    script = """(selector) => {
      const target = document.querySelector(selector), { x, y, width, height } = target.getBoundingClientRect();
      const at = { clientX: x + width / 2, clientY: y + height / 2 };
      target.dispatchEvent(new MouseEvent("click", { bubbles: true, ...at }));
    }"""
    return partial(page.evaluate, script, target), drawn
