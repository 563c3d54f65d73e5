"""How a tab talks to the server.

The browser holds the whole visit, and sends all of its choices with each request. So the server needs no session, and a
restart or a lost connection loses nothing. Gradio's own events would reload the page, so `assets/scripts/server.js`
calls these endpoints itself.
"""

import base64
import json
import traceback
from collections.abc import Callable, Mapping
from typing import Any, Literal

import gradio as gr
from pydantic import BaseModel, ValidationError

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

    held: frozenset[str] = frozenset()  # the ids of the photos that the browser has been sent
    download: Literal["png", "svg", "pdf", "json"] | None = None


def form(template: str, start: str, **values: object) -> str:
    """Add a form of plain HTML controls, and return its edition. `start` names the script's function that runs it."""
    controls = html.render(template, **values)
    edition = digest(controls.encode())
    script = f'{start}(Object.assign(element.querySelector("form"), {{ edition: "{edition}" }}))'
    gr.HTML(controls, js_on_load=script, apply_default_css=False)
    return edition


def endpoint[C: Choices](name: str, edition: str, kind: type[C], answer: Callable[[C], Reply]) -> None:
    """Answer one edition of a form under that name. Whatever goes wrong, the reply says what the browser should do."""

    def reply(choices: dict[str, Any]) -> dict[str, Any]:
        if choices.get("edition", edition) != edition:  # the server has started again with another gallery
            return {"reload": True}
        try:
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


def download(kind: str, name: str, drawing: Overview | Layout | PairLayout) -> Reply:
    """Return a file to save. It goes straight to the browser, so the server never stores it."""
    from corr_demo.render.figure import figure_bytes  # matplotlib would slow the start

    layout = drawing.layout if isinstance(drawing, Overview) else drawing
    if kind == "json":
        content = json.dumps(layout.to_dict() | {"credits": layout.credits}, indent=1).encode()
    else:
        content = DRAWING(figure_bytes, drawing, kind)
    return {"name": f"{name}.{kind}", "content": base64.b64encode(content).decode()}
