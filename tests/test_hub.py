"""hf:// galleries, through the real Hub client and a stand-in for the Hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub.constants import HF_HUB_CACHE
from photos import FISH

COMMIT = "a" * 40


@pytest.fixture
def hub(small_gallery):
    files = {path.relative_to(small_gallery).as_posix(): path.read_bytes() for path in small_gallery.rglob("*.*")}
    etags = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
    tree = [{"type": "file", "path": name, "size": len(content), "oid": etags[name]} for name, content in files.items()]
    info = {"id": "lab/fish", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            name = path.removeprefix(f"/datasets/lab/fish/resolve/{COMMIT}/")
            if name in files:
                self.answer(200, files[name], {"ETag": f'"{etags[name]}"', "X-Repo-Commit": COMMIT})
            elif path.startswith("/api/datasets/lab/fish/"):
                self.answer(200, json.dumps(tree if "/tree/" in path else info).encode(), {})
            else:
                self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})

        do_HEAD = do_GET

        def answer(self, status, body, headers):
            self.send_response(status)
            for key, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(key, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def explain(hub, tmp_path):
    def run(gallery, **variables):
        environment = os.environ | {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path), "HF_TOKEN": "none"} | variables
        command = [sys.executable, "-m", "corr_demo", "explain", FISH, "--json", "--gallery", gallery]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def test_a_hub_gallery_loads_and_then_works_offline(explain, tmp_path):
    weights = "models--timm--vit_small_patch14_dinov2.lvd142m"
    (tmp_path / weights).symlink_to(f"{HF_HUB_CACHE}/{weights}")
    online = explain("hf://lab/fish")
    assert online.returncode == 0, online.stderr
    assert json.loads(online.stdout)["label"] == "fish"
    assert explain("hf://lab/fish", HF_HUB_OFFLINE="1").stdout == online.stdout


def test_a_missing_hub_gallery_gets_one_line(explain):
    failed = explain("hf://lab/birds")
    assert failed.returncode == 1
    assert failed.stderr == "No gallery at hf://lab/birds: there is no such data set, or it needs an HF_TOKEN\n"


def test_missing_weights_are_named(explain, small_gallery):
    failed = explain(small_gallery, HF_HUB_OFFLINE="1")
    assert failed.stderr.startswith("Cannot download the weights timm/vit_small_patch14_dinov2.lvd142m")
    assert failed.stderr.count("\n") == 1
