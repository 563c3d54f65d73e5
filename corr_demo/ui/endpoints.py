"""How a tab talks to the server.

The browser holds the whole visit, and sends all of its choices with each request. So the server needs no session, and a
restart or a lost connection loses nothing. Gradio's own events would reload the page, so `assets/scripts/server.js`
calls these endpoints itself.
"""

import base64
import json
import traceback
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any, Literal

import gradio as gr
from pydantic import BaseModel, ValidationError
from xxhash import xxh3_64_hexdigest

from corr_demo.common.background import foreground
from corr_demo.common.digests import digest
from corr_demo.errors import CorrDemoError
from corr_demo.render import html
from corr_demo.render.layout import Layout, PairLayout
from corr_demo.render.overview import Overview
from corr_demo.ui.uploads import ExpiredUploadError, UnreadableUploadError
from corr_demo.ui.workers import DRAWING, BusyError

Reply = dict[str, Any]


class Choices(BaseModel, frozen=True, allow_inf_nan=False):
    """What a request holds. Each tab adds its own fields."""

    held: frozenset[str] = frozenset()  # the ids of the photos and the fixtures that the browser has been sent
    download: Literal["png", "svg", "pdf", "json"] | None = None


def edition_of(*facts: object) -> str:
    """Hash what a page was started with. A browser that has another edition loads the page again."""
    return digest(repr([version("corr-demo"), *facts]).encode())


def form(template: str, start: str, edition: str, **values: object) -> None:
    """Add a form of plain HTML controls. `start` names the script's function that runs it."""
    script = f'{start}(Object.assign(element.querySelector("form"), {{ edition: "{edition}" }}))'
    gr.HTML(html.render(template, **values), js_on_load=script, apply_default_css=False)


def endpoint[C: Choices](name: str, edition: str, kind: type[C], answer: Callable[[C], Reply]) -> None:
    """Answer one edition of a page under that name. Whatever goes wrong, the reply says what the browser should do."""

    def reply(choices: dict[str, Any]) -> dict[str, Any]:
        if choices.get("edition", edition) != edition:  # the server has started again with another gallery
            return {"reload": True}
        try:
            with foreground():
                return answer(kind.model_validate({key: value for key, value in choices.items() if value is not None}))
        except ExpiredUploadError:
            return {"resend": True}
        except BusyError:
            return {"busy": True}
        except UnreadableUploadError as error:
            return {"error": str(error), "unreadable": error.upload}
        except CorrDemoError as error:
            return {"error": str(error)}
        except ValidationError as error:
            first = error.errors()[0]
            return {"error": f"The server cannot take this {first['loc'][0]}. {first['msg']}."}
        except Exception:
            traceback.print_exc()
            return {"error": "The server failed to answer that."}

    gr.api(reply, api_name=name, api_visibility="private", queue=False)


def panels(choices: Choices, templates: Mapping[str, str], settled: Mapping[str, Any], **values: object) -> Reply:
    """Render a template for each panel's id. `settled` has the choices that the server has made or corrected."""
    album = html.Album(sharp=True)
    drawn = {panel: html.render(template, album=album, **values) for panel, template in templates.items()}
    new = html.render("album", photos={name: photo for name, photo in album.photos.items() if name not in choices.held})
    return {"panels": drawn, "settled": settled, "photos": list(album.photos), "album": new}


def fixtures(choices: Choices, parts: Mapping[str, str]) -> Reply:
    """Send those of the page's seldom-changing parts that the browser lacks. Each goes by its id, with its hash."""
    hashed = {name: (f"{name} {xxh3_64_hexdigest(part.encode())}", str(part)) for name, part in parts.items()}
    return {"fixtures": {name: part for name, part in hashed.items() if part[0] not in choices.held}}


def saved_file(name: str, content: bytes) -> Reply:
    """Return a file to save. It goes straight to the browser, so the server never stores it."""
    return {"name": name, "content": base64.b64encode(content).decode()}


def download(kind: str, name: str, drawing: Overview | Layout | PairLayout) -> Reply:
    from corr_demo.render.figure import figure_bytes  # matplotlib would slow the start

    layout = drawing.layout if isinstance(drawing, Overview) else drawing
    if kind == "json":
        content = json.dumps(layout.to_dict() | {"credits": layout.credits}, indent=1).encode()
    else:
        content = DRAWING(figure_bytes, drawing, kind)
    return saved_file(f"{name}.{kind}", content)
