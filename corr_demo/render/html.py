"""Renders the parts of the page as HTML, with SVG over the photos. Jinja escapes all text that comes from users."""

import base64
from datetime import date
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.utils import urlize
from markupsafe import Markup
from xxhash import xxh3_64_hexdigest

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.common.bundled import ASSETS
from corr_demo.images.photos import DISPLAY_SIDE, Photo
from corr_demo.render import text
from corr_demo.render.overview import overview, pair_rows
from corr_demo.render.picture import HEAT_COLOURS, HEAT_OPACITY, PINK

_THUMBNAIL_SIDE = 320
_LARGE_COPY_BYTES = 80_000


def inlined(tag: str, *patterns: str) -> str:
    """Return the asset files that match the patterns, each wrapped in `tag`, for a page's head."""
    paths = (path for pattern in patterns for path in sorted(ASSETS.glob(pattern)))
    return "".join(f"<{tag}>{path.read_text('utf-8')}</{tag}>" for path in paths)


def small_copy(jpeg: bytes, side: int = _THUMBNAIL_SIDE) -> bytes:
    return Photo.from_copy(jpeg, (1, 1)).display_jpeg(side)


class Album:
    """The photos of a page or a report. Each is stored once, and drawn by its id as often as it is needed."""

    def __init__(self, *, sharp: bool = False) -> None:
        self.photos: dict[str, tuple[bytes, tuple[int, int]]] = {}
        self._sharp = sharp  # a report can hold thousands, so there a large copy is reduced

    def id_of(self, jpeg: bytes, size: tuple[int, int]) -> str:
        """Store a photo. Its id follows from its content, so a browser that has it need not be sent it again."""
        name = f"photo-{xxh3_64_hexdigest(jpeg)}-{size[0]}-{size[1]}"
        if name not in self.photos:
            is_kept = self._sharp or len(jpeg) < _LARGE_COPY_BYTES
            self.photos[name] = jpeg if is_kept else small_copy(jpeg, DISPLAY_SIDE), size
        return name

    def thumbnail(self, jpeg: bytes) -> tuple[str, tuple[int, int]]:
        """Store a thumbnail of a photo, and return its id and size."""
        photo = Photo.from_copy(jpeg, (1, 1))
        return self.id_of(photo.display_jpeg(_THUMBNAIL_SIDE), photo.image.size), photo.image.size


_environment = Environment(
    loader=FileSystemLoader(ASSETS / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: round(value, 3) if isinstance(value, float) else value,
)
_environment.globals.update(
    inlined=inlined,
    text=text,
    METHOD_NAMES=METHOD_NAMES,
    HEAT_COLOURS=HEAT_COLOURS,
    HEAT_OPACITY=HEAT_OPACITY,
    PINK=PINK,
    overview=overview,
    pair_rows=pair_rows,
    today=date.today,
)
_environment.filters.update(
    readable=text.readable,
    percent=text.percent,
    counted=text.counted,
    small=small_copy,
    linked=lambda words: Markup(urlize(words, rel="noopener noreferrer", target="_blank")),
    data_url=lambda content, kind="jpeg": f"data:image/{kind};base64,{base64.b64encode(content).decode()}",
)
_environment.tests["address"] = lambda words: "://" in words


def render(template: str, **values: object) -> str:
    """Render an HTML template from assets/templates. A comment at the top of each lists the values that it takes."""
    return render_file(f"{template}.html", **values)


def render_file(name: str, /, **values: object) -> str:
    return _environment.get_template(name).render(values)


def macros(template: str) -> Any:
    """Return a template's macros, as functions that give HTML."""
    return _environment.get_template(f"{template}.html").module
