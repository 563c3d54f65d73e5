"""The server among many visitors, some of them careless."""

import asyncio
import json
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from photos import FISH, STARTER, WINDMILL
from serving import Handler, listening

from corr_demo import CorrDemoError
from corr_demo.common.bundled import STARTER_GALLERY
from corr_demo.research.benchmark.crowding import PageVisitor
from corr_demo.research.benchmark.launching import served
from corr_demo.ui import workers

# The page, with uploads that last a second, and a CHM that waits while the file `hold` exists.
HELD_UP = """
import pathlib, sys, time
from corr_demo import Explainer, cli
from corr_demo.ui import server
server._UPLOAD_SECONDS, explain, hold = 1, Explainer.explain, pathlib.Path(sys.argv[1])
def held_up(self, photo, method, **more):
    while method == "chm" and hold.exists():
        hold.with_name("waiting").touch()
        time.sleep(0.05)
    return explain(self, photo, method, **more)
Explainer.explain = held_up
cli.main(["serve"])
"""


def visit(address, plan):
    async def main():
        async with httpx.AsyncClient(base_url=f"{address}/gradio_api", timeout=60) as http:
            return await plan(lambda: PageVisitor(http))

    return asyncio.run(main())


def test_twenty_visitors_at_once_each_get_their_own_answer(address):
    folders = sorted(each for each in STARTER.iterdir() if each.is_dir())
    photos = [sorted(folder.iterdir())[turn] for turn in range(3) for folder in folders][:20]

    async def first_neighbor(visitor, photo):
        await visitor.upload(photo)
        return (await visitor.view("kNN")).split('class="neighbor"')[1].split('aria-label="')[1].split('"')[0]

    found = visit(address, lambda new: asyncio.gather(*(first_neighbor(new(), photo) for photo in photos)))
    assert found == [photo.relative_to(STARTER).as_posix() for photo in photos]


def test_a_slow_chm_holds_nobody_up_uploads_expire_and_ctrl_c_waits_for_nothing(tmp_path):
    (hold := tmp_path / "hold").touch()
    with served([sys.executable, "-c", HELD_UP, hold], without=["GRADIO_TEMP_DIR"], TMPDIR=str(tmp_path)) as server:
        [uploads] = tmp_path.glob("corr-demo-uploads-*")
        assert uploads.stat().st_mode & 0o077 == 0

        async def plan(new):
            slow, quick = new(), new()
            await slow.upload(FISH)
            waiting = asyncio.create_task(slow.view("CHM-Corr"))
            while not (tmp_path / "waiting").exists():
                assert not waiting.done(), waiting.result()
                await asyncio.sleep(0.05)
            await quick.upload(WINDMILL)
            assert "<h2>windmill</h2>" in await quick.view("EMD-Corr")
            for _ in range(100):
                if not list(uploads.rglob("fish_01.jpg")):
                    break
                await asyncio.sleep(0.2)
            assert not list(uploads.rglob("fish_01.jpg"))
            assert not waiting.done()
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(30) == 0
            await asyncio.gather(waiting, return_exceptions=True)

        visit(server.address, plan)
    assert not uploads.exists()


def test_an_interrupted_upload_is_deleted(address, server_files):
    def wait_until(has_upload):
        for _ in range(200):
            with suppress(FileNotFoundError):
                if (
                    any(b"half a photo" in each.read_bytes() for each in server_files.glob("tmp*") if each.is_file())
                    == has_upload
                ):
                    return
            time.sleep(0.05)
        pytest.fail(f"The server {'never got' if has_upload else 'kept'} the upload")

    head = "POST /gradio_api/upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n"
    head += "Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
    head += 'Content-Disposition: form-data; name="files"; filename="a.jpg"\r\n\r\n'
    with socket.create_connection(("127.0.0.1", httpx.URL(address).port)) as visitor:
        visitor.sendall(head.encode() + b"half a photo" * 50_000)
        wait_until(has_upload=True)
    wait_until(has_upload=False)


def test_a_full_queue_says_so_and_recovers():
    worker, release = workers.Worker(), Event()
    with ThreadPoolExecutor(workers.MOST_WAITING + 1) as visitors:
        asked = [visitors.submit(worker, release.wait) for _ in range(workers.MOST_WAITING + 1)]
        while not any(each.done() for each in asked):
            time.sleep(0.01)
        with pytest.raises(CorrDemoError, match="queue is full"):
            worker(int)
        release.set()
    assert sum(each.exception() is None for each in asked) == workers.MOST_WAITING
    assert worker(int, "7") == 7


@pytest.mark.parametrize(
    ("name", "choices", "reply"),
    [
        ("classify", {"photo": {"upload": str(FISH)}}, "resend"),
        ("classify", {"view": "sift"}, "Unknown view 'sift'"),
        ("classify", {"points": [[1, 1]] * 226}, "at most 225"),
        ("classify", {"points": [[1, "a"]]}, "cannot take this points"),
        ("classify", {"photo": {"example": "../starter/fish/fish_02.jpg"}, "rival": "gone"}, "bird/bird_01.jpg"),
        ("compare", {"first": {"upload": str(FISH)}}, "resend"),
        ("compare", {"download": "exe"}, "cannot take this download"),
        ("browse", {"label": "gone", "page": 10**9}, "8 classes"),
    ],
)
def test_odd_choices_get_a_plain_reply(address, name, choices, reply):
    assert reply in httpx.post(f"{address}/gradio_api/run/{name}", json={"data": [choices]}, timeout=60).text


def test_no_url_or_path_that_a_visitor_names_is_read(address):
    asked = []

    class Site(Handler):
        def respond(self):
            asked.append(self.path)
            self.answer(200, FISH.read_bytes())

    client = Client(address, analytics_enabled=False, verbose=False)
    with listening(Site) as site:
        with pytest.raises(AppError, match="opens no URL or path"):
            client.predict(handle_file(f"{site}/fish.jpg"), api_name="/explain")
        for route in ("file=", "file/", "proxy="):
            assert httpx.get(f"{address}/gradio_api/{route}{site}/fish.jpg").text == "Not available here"
    client.close()
    photo = {"path": str(FISH), "meta": {"_type": "gradio.FileData"}}
    event = httpx.post(f"{address}/gradio_api/call/explain", json={"data": [photo, "kNN"]}).json()["event_id"]
    assert "opens no URL or path" in httpx.get(f"{address}/gradio_api/call/explain/{event}").text
    assert asked == []


@pytest.mark.parametrize("path", [STARTER_GALLERY / "manifest.json", FISH, Path(__file__).parents[1] / "app.py"])
def test_no_file_of_the_server_is_served(address, path):
    assert httpx.get(f"{address}/gradio_api/file={path}").status_code == 403


def test_the_public_page_has_no_review(address):
    assert "participant" not in httpx.get(f"{address}/config").raise_for_status().text


def test_it_has_no_analytics_and_no_share_link(address):
    config = json.loads(httpx.get(f"{address}/config").text)
    assert (config["analytics_enabled"], config["max_file_size"]) == (False, 100 << 20)
    assert httpx.get(f"{address}/robots.txt").text.strip().endswith("Disallow:")  # a shared page forbids all
