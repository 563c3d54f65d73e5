"""Renders the parts of the page as HTML, with SVG over the photos. Jinja escapes all text that comes from users."""

import base64

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.common.bundled import ASSETS
from corr_demo.images.photos import Photo
from corr_demo.render import text
from corr_demo.render.picture import HEAT_COLOURS, HEAT_OPACITY, PINK

_THUMBNAIL_SIDE = 320


def inlined(tag: str, *patterns: str) -> str:
    """Return the asset files that match the patterns, each wrapped in `tag`, for a page's head."""
    paths = (path for pattern in patterns for path in sorted(ASSETS.glob(pattern)))
    return "".join(f"<{tag}>{path.read_text('utf-8')}</{tag}>" for path in paths)


class Album:
    """The photos of a report. Each is stored once, and drawn by its id as often as it is needed."""

    def __init__(self) -> None:
        self.ids: dict[tuple[bytes, tuple[int, int]], str] = {}

    def id_of(self, jpeg: bytes, size: tuple[int, int]) -> str:
        return self.ids.setdefault((jpeg, size), f"photo-{len(self.ids)}")

    def reduced(self, jpeg: bytes, size: tuple[int, int]) -> str:
        """Store a smaller copy of a query, and return its id."""
        return self.id_of(Photo.from_copy(jpeg, size).display_jpeg(), size)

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
)
_environment.filters.update(
    readable=text.readable,
    percent=text.percent,
    counted=text.counted,
    data_url=lambda content, kind="jpeg": f"data:image/{kind};base64,{base64.b64encode(content).decode()}",
)


def render(template: str, **values: object) -> str:
    """Render an HTML template from assets/templates. A comment at the top of each lists the values that it takes."""
    return render_file(f"{template}.html", **values)


def render_file(name: str, **values: object) -> str:
    return _environment.get_template(name).render(values)


def message(words: str, *, is_error: bool = False) -> str:
    return render("message", words=words, is_error=is_error)
