"""The page as a Space runs it, and behind a password."""

import os
import socket
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import Request, urlopen

import httpx
import pytest
import torch
from gradio_client import Client, handle_file
from photos import FISH, WINDMILL
from serving import Handler, listening

from corr_demo import Explainer, publish
from corr_demo.research.benchmark.launching import served

APP = Path(__file__).parents[1] / "app.py"


def ask(address, photo, view="EMD-Corr", **options):
    client = Client(address, analytics_enabled=False, verbose=False, **options)
    try:
        return client.predict(handle_file(photo), view, api_name="/explain")
    finally:
        client.close()


def upload_of(address):
    [path] = httpx.post(f"{address}/gradio_api/upload", files={"files": FISH.read_bytes()}).json()
    return {"upload": path}


def test_a_published_space_runs_its_own_copy_on_its_private_gallery(hub, small_gallery, tmp_path):
    publish(small_gallery, "lab/fish")
    space = publish(small_gallery, "lab/fish", space=True, dry_run=tmp_path / "dry")["space"]
    # -S and a bare path, so that the checkout's editable install is out of sight.
    path = os.pathsep.join(each for each in sys.path if each.endswith("site-packages"))
    with served([sys.executable, "-S", "app.py"], cwd=space, PYTHONPATH=path, **hub.variables) as (address, _):
        assert "has 6 photos" in urlopen(address).read().decode()
        assert ask(address, FISH, "CHM-Corr")["label"] == "fish"


@pytest.fixture
def zero_gpu(small_gallery, tmp_path):
    """Variables that turn the real `spaces` package on, and the calls that reach a stand-in for its scheduler."""
    if sys.platform != "linux" or not torch.version.cuda or sys.version_info >= (3, 15):
        pytest.skip("ZeroGPU needs Linux, a CUDA build of torch, and Python 3.14 or earlier")
    calls = []

    class Scheduler(Handler):
        def respond(self):
            url = urlsplit(self.path)
            calls.append((url.path, parse_qs(url.query)))
            while url.path == "/schedule" and (tmp_path / "queue").exists():
                time.sleep(0.1)
            if url.path == "/schedule" and (tmp_path / "quota spent").exists():
                return self.answer(429, {"left": 0, "wait": 60})
            return self.answer(200, {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "0", "allowToken": "token"})

    with listening(Scheduler) as address:
        variables = {"SPACES_ZERO_DEVICE_API_URL": address, "ZEROGPU_OFFLOAD_DIR": str(tmp_path / "tensors")}
        variables["ZEROGPU_MMAP_AUTOPRUNE_PATTERN"] = str(tmp_path / "none")  # or it may delete cached weights
        yield variables | {"SPACES_ZERO_GPU": "true", "CORR_DEMO_GALLERY": str(small_gallery)}, calls


WITH_A_SLOW_CPU = """
import collections, runpy, sys
from corr_demo.ui import zero_gpu
zero_gpu.deque = lambda maxlen: collections.deque([60] * maxlen, maxlen)
runpy.run_path(sys.argv[1], run_name="__main__")
"""
# The worker goes on with the package's own imitation of CUDA, which computes on the CPU and refuses mixed devices.
WITH_NO_GPU_TO_LEND = """
import functools
from spaces.zero import torch
from spaces.zero.wrappers import _worker
torch.pack = torch.size = lambda: 0
torch.unpatch = torch.init = torch.move = lambda *_, **__: None
_worker.ThreadPoolExecutor = functools.partial(_worker.ThreadPoolExecutor, initializer=torch.enter_mode)
"""


@pytest.mark.usefixtures("float32")
def test_on_zero_gpu_each_photo_is_embedded_in_the_forked_worker(zero_gpu, small_gallery):
    variables, calls = zero_gpu
    with served([sys.executable, "-c", WITH_NO_GPU_TO_LEND + WITH_A_SLOW_CPU, APP], **variables) as (address, _):
        assert [path for path, _ in calls] == ["/startup-report"]
        answers = {FISH: ask(address, FISH), WINDMILL: ask(address, WINDMILL, "CHM-Corr")}
        page = httpx.post(
            f"{address}/gradio_api/run/classify", json={"data": [{"photo": upload_of(address)}]}, timeout=60
        )
        assert "<h2>fish</h2>" in page.text
    assert [path for path, _ in calls[1:]] == ["/schedule", "/allow", "/release", *["/schedule", "/release"] * 2]
    assert all(query["fail"] == ["false"] for path, query in calls if path == "/release")
    plain = Explainer.load(small_gallery, "cpu")
    for photo, answer in answers.items():
        expected = plain.explain(photo, answer["method"])
        assert (answer["label"], answer["neighbors"][0]["source"]) == (expected.label, expected.neighbors[0].source)
        assert answer["confidence"] == pytest.approx(expected.confidence, abs=1e-3)


def test_on_zero_gpu_a_visitor_with_no_quota_is_still_answered(zero_gpu, tmp_path):
    variables, calls = zero_gpu
    (tmp_path / "quota spent").touch()
    with served([sys.executable, "-c", WITH_A_SLOW_CPU, APP], **variables) as (address, _):
        assert ask(address, FISH)["label"] == "fish"
    assert [path for path, _ in calls] == ["/startup-report", "/schedule"]
    assert list(tmp_path.glob("tensors/*")), "the weights wait on disk for a GPU"


def test_on_zero_gpu_nobody_waits_in_its_queue(zero_gpu, tmp_path):
    variables, calls = zero_gpu
    (queue := tmp_path / "queue").touch()
    with served([sys.executable, APP], **variables) as (address, _):
        try:
            assert [ask(address, FISH)["label"] for _ in range(6)] == ["fish"] * 6
            assert [path for path, _ in calls] == ["/startup-report", "/schedule"]
        finally:
            queue.unlink()


def test_a_busy_port_is_named_and_no_other_is_used(small_gallery, run, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("GRADIO_SERVER_PORT", port := str(taken.getsockname()[1]))
        assert f"Cannot serve on port {port}" in run("serve", "--gallery", small_gallery)[0]


def test_a_password_guards_the_page_and_the_api(small_gallery):
    command = [sys.executable, "-m", "corr_demo", "serve", "--gallery", small_gallery, "--auth", "lab:o:pen"]
    with served(command) as (address, _):
        assert "windmill" not in urlopen(address).read().decode()
        for path, body in (
            ("config", None),
            ("gradio_api/upload", b"{}"),
            ("gradio_api/call/explain", b"{}"),
            ("gradio_api/run/browse", b"{}"),
        ):
            with pytest.raises(HTTPError, match="401"):
                urlopen(Request(f"{address}/{path}", body, {"Content-Type": "application/json"}))
        with pytest.raises(ValueError, match=r"Could not login|credentials"):
            ask(address, FISH, auth=("lab", "wrong"))
        assert ask(address, FISH, auth=("lab", "o:pen"))["label"] == "fish"
