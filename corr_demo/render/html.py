"""The page's pieces as HTML, with SVG over the photos. Jinja escapes every name, so users' text stays text."""

import base64

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from corr_demo.bundled import ASSETS
from corr_demo.methods import METHOD_NAMES
from corr_demo.render import text
from corr_demo.render.picture import HEAT_COLOURS, HEAT_OPACITY

_environment = Environment(
    loader=FileSystemLoader(ASSETS / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: round(value, 3) if isinstance(value, float) else value,
)
_environment.globals.update(text=text, METHOD_NAMES=METHOD_NAMES, HEAT_COLOURS=HEAT_COLOURS, HEAT_OPACITY=HEAT_OPACITY)
_environment.filters.update(
    readable=text.readable,
    percent=text.percent,
    counted=text.counted,
    data_url=lambda content, kind="jpeg": f"data:image/{kind};base64,{base64.b64encode(content).decode()}",
)


def render(template: str, **values: object) -> str:
    """Each of assets/templates starts with the values that it takes."""
    return _environment.get_template(f"{template}.html").render(values)


def message(words: str, *, is_error: bool = False) -> str:
    return render("message", words=words, is_error=is_error)
