"""The page's pieces as HTML, with SVG over the photos. Jinja escapes every name, so users' text stays text."""

import base64
import csv
from collections.abc import Iterable, Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from corr_demo.bundled import ASSETS
from corr_demo.render.layout import Layout
from corr_demo.render.text import UNFAMILIAR, percent, readable, tally

_environment = Environment(
    loader=FileSystemLoader(ASSETS / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(
    readable=readable,
    tally=tally,
    percent=percent,
    data_url=lambda jpeg: "data:image/jpeg;base64," + base64.b64encode(jpeg).decode(),
)


def introduction_html(classes: Mapping[str, int]) -> str:
    return _render("introduction", classes=classes)


def verdict_html(layout: Layout, classes: Mapping[str, int]) -> str:
    return _render("verdict", result=layout.result, classes=classes, unfamiliar=UNFAMILIAR)


def evidence_html(layout: Layout) -> str:
    return _render("evidence", layout=layout)


def message_html(text: str, *, is_error: bool = False) -> str:
    return _render("message", text=text, is_error=is_error)


def credits_html(files: Iterable[Path]) -> str:
    tables = []
    for path in files:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            tables.append(list(csv.reader(file)))
    return _render("credits", tables=tables)


def _render(name: str, **values: object) -> str:
    return _environment.get_template(f"{name}.html").render(values)
