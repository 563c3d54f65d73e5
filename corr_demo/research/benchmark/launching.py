"""Starts the product in other processes, as its users do."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil
from playwright.sync_api import Browser, Error, sync_playwright

from corr_demo.errors import CorrDemoError, first_line

COMMAND = (sys.executable, "-m", "corr_demo")


class Server(NamedTuple):
    address: str
    process: psutil.Process


def own_megabytes(process: psutil.Process) -> int:
    """Return a process's resident memory. On Linux it leaves out mapped files, which the system can drop at will."""
    memory = process.memory_info()
    return round((memory.rss - getattr(memory, "shared", 0)) / 1e6)


def run_command(*arguments: object, watch_memory: bool = False) -> int:
    """Run a corr-demo command. Return its peak `own_megabytes` if `watch_memory` is set, and 0 otherwise."""
    peak = 0
    with TemporaryFile("w+", errors="replace") as errors:
        process = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=errors)
        while watch_memory and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, own_megabytes(process))
            time.sleep(0.1)
        if process.wait():
            errors.seek(0)
            raise CorrDemoError(f"`corr-demo {arguments[0]}` failed: {errors.read().strip().rpartition(chr(10))[2]}")
    return peak


@contextmanager
def served(
    command: Sequence[str | Path], cwd: str | None = None, without: Sequence[str] = (), **variables: str
) -> Iterator[Server]:
    """Start the page on a free local port, and yield the server once it is ready."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    local = {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port), "GRADIO_SHARE": "False"}
    environment = (
        {name: value for name, value in os.environ.items() if name not in without}
        | local
        | {"PYTHONUNBUFFERED": "1"}
        | variables
    )
    with subprocess.Popen(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True) as process:
        server = psutil.Process(process.pid)
        try:
            address = next(filter(None, (re.search(r"http://127\S+", line) for line in process.stdout or ())), None)
            if not address:
                raise CorrDemoError("The page did not start")
            yield Server(address[0], server)
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in server.children(recursive=True):  # ZeroGPU's worker would outlive its parent
                    child.terminate()
            process.terminate()


@contextmanager
def chromium(*options: str) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(
                executable_path=shutil.which(os.environ.get("CORR_DEMO_CHROMIUM", "chromium")),
                args=["--disable-background-networking", *options],
            )
        except Error as error:
            raise CorrDemoError(
                f"Cannot start Chromium ({first_line(error)}); run `playwright install chromium`"
            ) from error
        yield browser
