"""The package, installed outside the checkout. It borrows this environment's dependencies."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest
from gradio_client import Client, handle_file
from photos import FISH, files

from corr_demo import publish
from corr_demo.common.bundled import STARTER_GALLERY
from corr_demo.research.benchmark.launching import served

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

    assert output(sys.executable, "-c", "from corr_demo.common.bundled import ASSETS; print(ASSETS)").startswith(
        str(site)
    )
    assert json.loads(output(site / "bin" / "corr-demo", "explain", FISH, "--json"))["label"] == "fish"
    if route == "git":  # which builds the same wheel, from what is committed
        return
    output(site / "bin" / "corr-demo", "publish", STARTER_GALLERY, "lab/starter", "--space", "--dry-run", "installed")
    from_checkout = publish(STARTER_GALLERY, "lab/starter", space=True, dry_run=tmp_path / "checkout")["space"]
    assert files(tmp_path / "installed/space").keys() == files(Path(from_checkout)).keys()
    with served([site / "bin" / "corr-demo", "serve"], cwd=tmp_path, PYTHONPATH=str(site)) as (address, _):
        assert "tape measure" in urlopen(address).read().decode()
        client = Client(address, analytics_enabled=False)
        assert client.predict(handle_file(FISH), "CHM-Corr", api_name="/explain")["label"] == "fish"
        client.close()
