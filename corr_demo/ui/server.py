"""Serves a page, with defaults that are safe in public."""

import os
import shutil
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from tempfile import mkdtemp
from typing import Any

import gradio as gr
from gradio.route_utils import delete_files_created_by_app
from starlette.middleware import Middleware

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.images.files import MOST_BYTES
from corr_demo.render import html
from corr_demo.ui.middleware import OwnPageOnly, RequestLimits
from corr_demo.ui.workers import MOST_WAITING, WORKERS

_SHARED_SCRIPTS = ("storage", "server", "visit")
_UPLOAD_SECONDS = 3600
_MOST_QUEUED = 100  # requests that may wait in Gradio's queue, besides those in the workers' queues


def serve(
    title: str,
    fill: Callable[[gr.Blocks], object],
    scripts: Sequence[str],
    login: tuple[str, str] | None,
    *,
    edits: bool = False,
    **options: Any,
) -> None:
    """Serve the page whose components `fill` adds, with its own `scripts`. When interrupted, delete all uploads.

    A page that `edits` a gallery takes requests from itself only.
    """
    port = _asked_port()
    os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
    os.environ.setdefault("GRADIO_ANALYTICS_CACHE_FREQUENCY", "1000")  # by default it sums up after every event
    own_folder = None
    if not os.environ.get("GRADIO_TEMP_DIR"):  # any user or Gradio app can read the default folder
        own_folder = os.environ["GRADIO_TEMP_DIR"] = mkdtemp(prefix="corr-demo-uploads-")
    with gr.Blocks(title=title, fill_width=True, delete_cache=(_UPLOAD_SECONDS, _UPLOAD_SECONDS)) as page:
        fill(page)

    server = os.getpid()

    def stop(*_: object) -> None:
        if os.getpid() == server:  # a worker that ZeroGPU forked must not delete the uploads
            delete_files_created_by_app(page, None)
            if own_folder:
                shutil.rmtree(own_folder, ignore_errors=True)
        sys.stdout.flush()
        os._exit(0)  # a normal exit would wait for open connections, and for all the work in the workers' queues

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, stop)
    guards = [Middleware(OwnPageOnly, loopback_only=login is None)] if edits else []
    threads = (len(WORKERS) + 1) * MOST_WAITING  # leaves some threads free even when every queue is full
    page.queue(max_size=_MOST_QUEUED, default_concurrency_limit=threads).launch(
        theme=gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        # Gradio's own `css` rewrites selectors, and cannot read nested ones.
        head=html.inlined("style", "styles/*.css")
        + html.inlined("script", *(f"scripts/{name}.js" for name in (*_SHARED_SCRIPTS, *scripts))),
        server_port=port,
        run_history=False,
        enable_monitoring=False,
        share=os.environ.get("GRADIO_SHARE", "").lower() == "true",  # a hosted notebook would turn it on
        auth=login,
        auth_message=html.render("login", title=title),
        ssr_mode=False,  # a Space would turn it on, and the scripts expect to meet a page that the browser drew
        max_file_size=MOST_BYTES,
        max_threads=threads,
        state_session_capacity=_MOST_QUEUED
        + threads,  # Gradio keeps one for each API call, and we store nothing in them
        app_kwargs={"middleware": [Middleware(RequestLimits), *guards]},
        **options,
    )


def _asked_port() -> int | None:
    """Return GRADIO_SERVER_PORT if it is set, or raise if it is taken. Gradio would quietly use the next free one."""
    if not (port := os.environ.get("GRADIO_SERVER_PORT")):
        return None
    host = os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1").strip("[]")
    try:
        socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise CorrDemoError(
            f"Cannot serve on port {port}: {first_line(error)}. Set another GRADIO_SERVER_PORT"
        ) from error
    return int(port)
