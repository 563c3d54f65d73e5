"""The tutorial's commands print what it says. Figures may differ between machines, so only the words must match."""

import re
import shlex
import subprocess
from pathlib import Path

from playwright.sync_api import expect
from visiting import wait_for_answer

from corr_demo import Explainer
from corr_demo.common.bundled import ASSETS
from corr_demo.research.benchmark.launching import COMMAND, served

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")


def steps():
    for block in re.findall(r"```console\n(.*?)```", TUTORIAL, re.DOTALL):
        for step in block.split("$ ")[1:]:
            command, _, output = step.partition("\n")
            yield command, output


def without_figures(text):
    return re.sub(r"[<>]?\d+(\.\d+)?%|\d+\.\d+|(?<=k = )\d+", "#", text)


def label_the_hammers(page, arguments):
    with served([*COMMAND, *arguments]) as (address, _):
        page.goto(address)
        page.get_by_label("The name of group 1").fill("hammer")
        page.wait_for_timeout(350)
        page.get_by_role("button", name="Confirm the ticked photos").click()
        expect(page.locator("#progress")).to_contain_text("in 4 classes")
        wait_for_answer(page)


def test_it_goes_from_a_folder_to_a_published_gallery(run, unwatched_page, tmp_path, monkeypatch):
    (tmp_path / "assets").symlink_to(ASSETS)
    monkeypatch.chdir(tmp_path)
    for command, shown in steps():
        program, *arguments = shlex.split(command)
        if program != "corr-demo":
            subprocess.run(command, shell=True, check=True)
        elif arguments[0] == "label" and "--finish" not in arguments:
            label_the_hammers(unwatched_page, arguments)
        else:
            code, printed, _ = run(*arguments)
            assert not code
            assert without_figures(printed).startswith(without_figures(shown)), command
    published = Explainer.load("upload/dataset")
    assert sorted(published.classes) == ["bird", "fish", "hammer", "windmill"]
    assert published.gallery.index.labels[published.gallery.numbers["bird/fish_02.jpg"]] == "fish"
