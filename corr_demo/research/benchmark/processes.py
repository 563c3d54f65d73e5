"""Times the commands, from their start to their exit, and the HTTP API."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import httpx
from gradio_client import Client, handle_file

from corr_demo.errors import CorrDemoError
from corr_demo.render.views import DEFAULT_VIEW, fullest_view
from corr_demo.research.benchmark.bench import Bench, Measurements
from corr_demo.research.benchmark.launching import COMMAND, Server, own_megabytes, run_command, served


def commands(bench: Bench) -> Measurements:
    gallery, scratch, count = ("--gallery", bench.gallery.folder), bench.scratch, len(bench.photos)
    yield "--help", bench.time(run_command, ["--help"] * len(bench.few))
    lines: dict[str, tuple[object, ...]] = {
        **{f"explain, {size}": ("explain", paths[0], *gallery) for size, paths in bench.by_size.items()},
        "explain --figure": ("explain", bench.photos[0], *gallery, "--figure", scratch / "figure.png"),
        f"explain, folder of {count}": ("explain", scratch / "test", *gallery, "--out", scratch / "answers.csv"),
        "compare": ("compare", *bench.photos[:2], *gallery),
        f"evaluate {count} by emd": ("evaluate", bench.source, *gallery, "--method", "emd", "--limit", count),
        f"sweep {count} over emd and n-k": ("sweep", bench.source, *gallery, "--over", "emd,n-k", "--limit", count),
        "audit": ("audit", *gallery, "--out", scratch / "audit.html"),
        "publish --dry-run": ("publish", gallery[1], "owner/name", "--space", "--dry-run", scratch / "upload"),
    }
    for name, arguments in lines.items():
        yield name, bench.time(lambda line: run_command(*line), [arguments], warm_up=0)


@contextmanager
def page_server(bench: Bench) -> Iterator[Server]:
    command = [*COMMAND, "serve", "--gallery", str(bench.gallery.folder)]
    with served(command, without=["CORR_DEMO_AUTH"], GRADIO_TEMP_DIR=str(bench.scratch / "uploads")) as server:
        yield server


def api(bench: Bench) -> Measurements:
    start = time.perf_counter()
    with page_server(bench) as server, httpx.Client(base_url=f"{server.address}/gradio_api", timeout=None) as http:
        _ask(http, DEFAULT_VIEW, bench.photos[0])
        yield "start to first answer", {"seconds": round(time.perf_counter() - start, 1)}
        for size, paths in bench.by_size.items():
            for method in (each for each in bench.methods if each != "linear"):  # the baseline has no view
                yield f"{method}, {size}", bench.time(partial(_ask, http, fullest_view(method).name), paths)
        with closing(Client(server.address, analytics_enabled=False, verbose=False)) as client:
            ask = partial(client.predict, view=DEFAULT_VIEW, api_name="/explain")
            yield "emd, small photo, by gradio_client", bench.time(ask, map(handle_file, bench.few))
        yield "server", {"megabytes": own_megabytes(server.process)}


def _ask(http: httpx.Client, view: str, photo: Path) -> None:
    [path] = http.post("/upload", files={"files": (photo.name, photo.read_bytes())}).json()
    event = http.post("/call/explain", json={"data": [{"path": path}, view]}).json()["event_id"]
    if "event: complete" not in http.get(f"/call/explain/{event}").text:
        raise CorrDemoError("The page's API gave no answer")
