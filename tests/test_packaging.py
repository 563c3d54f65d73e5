"""The package, installed outside the checkout. It borrows this environment's dependencies."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest
from gradio_client import Client, handle_file
from photos import FISH
from serving import served

ROOT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments], check=True)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_serves_the_page_and_explains(route, tmp_path):
    if route == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    site = tmp_path / "site"
    pip("install", "--no-deps", "--target", site, next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"))

    def output(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True)

    assert output(sys.executable, "-c", "from corr_demo.bundled import ASSETS; print(ASSETS)").startswith(str(site))
    assert json.loads(output(site / "bin" / "corr-demo", "explain", FISH, "--json"))["label"] == "fish"
    with served([site / "bin" / "corr-demo", "serve"], cwd=tmp_path, PYTHONPATH=str(site)) as address:
        assert "tape measure" in urlopen(address).read().decode()
        client = Client(address, analytics_enabled=False)
        assert client.predict(handle_file(FISH), "CHM-Corr", api_name="/explain")["label"] == "fish"
        client.close()
