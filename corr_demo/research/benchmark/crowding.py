"""Times the page under many visitors at once, each with photos of their own."""

import asyncio
import json
import random
import re
import signal
import statistics
from collections import defaultdict
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

import httpx
import numpy as np

from corr_demo.errors import CorrDemoError
from corr_demo.images.photos import open_photo
from corr_demo.research.benchmark.bench import Bench, Measurements
from corr_demo.research.benchmark.launching import Server, own_megabytes
from corr_demo.research.benchmark.processes import page_server

VISITORS, SECONDS = 20, 300
_PAUSE = 4.0  # the longest that a visitor looks at an answer, in seconds
_SAMPLES = 5


class PageVisitor:
    """Sends the same requests as a browser. Twenty real browsers would leave no processor time for the server."""

    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http, self._choices = http, dict[str, Any]()

    async def upload(self, photo: Path) -> None:
        self._photo = photo
        self._choices = {"photo": {"upload": await self._uploaded(photo), "name": photo.name}}

    async def view(self, name: str) -> str:
        """Ask for a view, and return the HTML of the answer and of the photos that are new in it."""
        response = await self._http.post("/run/classify", json={"data": [self._choices | {"view": name}]})
        [reply] = response.raise_for_status().json()["data"]
        if "resend" in reply:
            await self.upload(self._photo)
            return await self.view(name)
        if "panels" not in reply:
            raise CorrDemoError(str(reply))
        self._choices["held"] = reply["photos"]
        return "".join([*reply["panels"].values(), reply["album"]])

    async def explain(self, photo: Path, view: str) -> dict[str, Any]:
        data = [{"path": await self._uploaded(photo)}, view]
        event = (await self._http.post("/call/explain", json={"data": data})).raise_for_status().json()["event_id"]
        stream = (await self._http.get(f"/call/explain/{event}")).text
        if not (found := re.search("event: complete\ndata: (.*)", stream)):
            raise CorrDemoError(stream)
        return json.loads(found[1])[0]

    async def _uploaded(self, photo: Path) -> str:
        [path] = (await self._http.post("/upload", files={"files": (photo.name, photo.read_bytes())})).json()
        return path


def crowd(bench: Bench) -> Measurements:
    """Time the answers to a crowd of visitors. A quarter of them ask for CHM too, and another quarter use the API."""
    with page_server(bench) as server:
        waits, faults, memory = asyncio.run(_crowd(bench, server))
        for step, seconds in waits.items():
            slowest = float(np.percentile(seconds, 95, method="higher"))
            yield (
                step,
                {
                    "answers": len(seconds),
                    "ms": round(1000 * statistics.median(seconds)),
                    "ms_95th": round(1000 * slowest),
                },
            )
        yield "errors and wrong photos", {"answers": len(faults)}
        for when, megabytes in memory:
            yield f"server after {when:.0f} s", {"megabytes": megabytes}
        start = perf_counter()
        server.process.send_signal(signal.SIGINT)
        server.process.wait()
        yield "Ctrl+C", {"ms": round(1000 * (perf_counter() - start))}


async def _crowd(bench: Bench, server: Server) -> tuple[dict[str, list[float]], list[str], list[tuple[float, int]]]:
    waits: dict[str, list[float]] = defaultdict(list)
    faults: list[str] = []
    start, widths = perf_counter(), count(300)

    async def timed(step: str, request: Awaitable[Any], is_own: Callable[[Any], bool]) -> None:
        asked = perf_counter()
        try:
            if not is_own(await request):
                faults.append(step)
        except (CorrDemoError, httpx.HTTPError, ValueError):
            faults.append(step)
        waits[step].append(perf_counter() - asked)

    async def visit(number: int, http: httpx.AsyncClient) -> None:
        visitor, generator, path = (
            PageVisitor(http),
            random.Random(number),
            bench.scratch / f"visitor-{number}.jpg",
        )
        while perf_counter() - start < SECONDS:
            await asyncio.sleep(generator.uniform(0, _PAUSE))
            size = 400 + number, next(widths) % 100 + 300  # the size shows which photo an answer is about
            open_photo(generator.choice(bench.photos)).image.resize(size).save(path)
            await _ask(visitor, path, size, number % 4, timed)

    async def watch() -> list[tuple[float, int]]:
        samples = []
        for _ in range(_SAMPLES):
            await asyncio.sleep(SECONDS / _SAMPLES)
            samples.append((perf_counter() - start, own_megabytes(server.process)))
        return samples

    async with httpx.AsyncClient(base_url=f"{server.address}/gradio_api", timeout=None) as http:
        memory = asyncio.create_task(watch())
        await asyncio.gather(*(visit(number, http) for number in range(VISITORS)))
        return waits, faults, await memory


async def _ask(
    visitor: PageVisitor, photo: Path, size: tuple[int, int], kind: int, timed: Callable[..., Awaitable[None]]
) -> None:
    def is_drawn(page: str) -> bool:
        return f'data-size="{size[0]} {size[1]}"' in page

    async def first_answer() -> str:
        await visitor.upload(photo)
        return await visitor.view("EMD-Corr")

    if kind == 0:
        await timed("/explain", visitor.explain(photo, "EMD-Corr"), lambda result: tuple(result["size"]) == size)
    else:
        await timed("upload to boxes", first_answer(), is_drawn)
        await timed("kNN", visitor.view("kNN"), is_drawn)
    if kind == 1:
        await timed("CHM-Corr", visitor.view("CHM-Corr"), is_drawn)
