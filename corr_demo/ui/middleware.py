"""Turns away requests that Gradio would take: for other URLs, of any size, or from other sites."""

import asyncio
import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corr_demo.common.loopback import is_loopback
from corr_demo.images.files import MOST_BYTES
from corr_demo.ui.uploads import is_uploaded

_MOST_BODY = MOST_BYTES * 3 // 2  # leaves room for a photo that is sent as a data URL
_SILENT_SECONDS = 300  # a silent upload ends after this long, as a phone that loses its signal never disconnects
_UNUSED = re.compile(r"/gradio_api/(file[=/]\w\w+:|proxy=|deep_link|process_recording|component_server)", re.IGNORECASE)
_UPLOAD = re.compile(r"/gradio_api/upload/?$")


class RequestLimits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and _UNUSED.search(scope["path"]):
            return await PlainTextResponse("Not available here", 403)(scope, receive, send)
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        if _UPLOAD.search(scope["path"]):
            return await self._app(scope, partial(_receive_upload, receive), send)
        body = bytearray()
        try:
            async for chunk in Request(scope, receive).stream():
                body += chunk
                if len(body) > _MOST_BODY:
                    return await PlainTextResponse(f"The limit is {MOST_BYTES >> 20} MB", 413)(scope, receive, send)
        except ClientDisconnect:
            return None
        waiting: list[Message] = [{"type": "http.request", "body": _without_foreign_files(bytes(body))}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self._app(scope, replay, send)


class OwnPageOnly:
    """Keeps another site from editing the gallery through its owner's browser.

    Without a login it also refuses other host names and proxies, since those reach beyond this machine.
    """

    def __init__(self, app: ASGIApp, *, loopback_only: bool) -> None:
        self._app, self._loopback_only = app, loopback_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (problem := self._problem(Request(scope))):
            return await PlainTextResponse(problem, 403)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _problem(self, request: Request) -> str | None:
        headers = request.headers
        is_passed_on = any(
            name in headers for name in ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
        )
        if self._loopback_only and (is_passed_on or not is_loopback(request.url.hostname or "")):
            return "This page edits a gallery, so beyond its own machine it needs --auth"
        if site := headers.get("sec-fetch-site"):
            is_foreign = site != "same-origin"
        else:  # browsers leave that header out on plain HTTP, except on loopback
            hosts = None, headers.get("host"), headers.get("x-forwarded-host")
            is_foreign = (headers["origin"].partition("://")[2] if "origin" in headers else None) not in hosts
        return "Another site may not use this page" if request.method == "POST" and is_foreign else None


async def _receive_upload(receive: Receive) -> Message:
    """Receive part of an upload. Report an interrupted one as malformed, since Gradio deletes only those files."""
    with suppress(asyncio.TimeoutError):
        if (message := await asyncio.wait_for(receive(), _SILENT_SECONDS))["type"] != "http.disconnect":
            return message
    raise MultiPartException("The upload was interrupted")


def _without_foreign_files(body: bytes) -> bytes:
    """Remove the file marker from paths that were not uploaded, so that Gradio does not fetch them.

    Our handlers then refuse those paths.
    """

    def unmarked(value: dict[str, Any]) -> dict[str, Any]:
        if "path" in value and not is_uploaded(value["path"]):
            value.pop("meta", None)
        return value

    try:
        return json.dumps(json.loads(body, object_hook=unmarked)).encode()
    except ValueError:  # the body is not JSON; a login form is an example
        return body
