"""An output replaces only our own earlier one, and only once it is whole."""

import csv
import json
import shutil

import pytest
from photos import FISH, WINDMILL, files
from PIL import Image

from corr_demo import CorrDemoError, Explainer
from corr_demo.common.bundled import EXAMPLES
from corr_demo.common.outputs import write_output


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch, explainer):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Explainer, "load", lambda *_: explainer)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["explain", "--figure", "a.jpg", WINDMILL], "a.jpg"),
        (["compare", FISH, WINDMILL, "--figure", "a.png"], "a.png"),
        (["explain", FISH, "--out", "index.html"], "index.html"),
        (["explain", FISH, "--out", "metadata.jsonl"], "metadata.jsonl"),
        (["audit", "--out", "mine.html"], "mine.html"),
        (["evaluate", EXAMPLES, "--out", "."], "report.html"),
        (["sweep", EXAMPLES, "--out", "."], "sweep.csv"),
        (["train-matcher", "pascal", "cub", "--out", "model.safetensors"], "model.safetensors"),
    ],
)
def test_no_command_replaces_a_file_that_it_did_not_write(arguments, name, run, tmp_path, embedded):
    shutil.copy(FISH, name)
    (tmp_path / "progress.sqlite").touch()
    before = files(tmp_path)
    assert f"{name} exists and holds something else" in run(*arguments)[0]
    assert (files(tmp_path), embedded) == (before, [])


@pytest.mark.parametrize(("option", "name"), [("--out", "a.csv"), ("--out", "a.html"), ("--figure", "a.svg")])
def test_our_own_output_is_replaced_until_someone_adds_to_it(option, name, run, tmp_path):
    assert [run("explain", photo, option, name)[0] for photo in (FISH, WINDMILL)] == [None, None]
    content = (tmp_path / name).read_text("utf-8")
    assert "windmill" in content
    (tmp_path / name).write_text(noted := content + "checked by Lee", "utf-8")
    assert "holds something else" in run("explain", FISH, option, name)[0]
    assert (tmp_path / name).read_text("utf-8") == noted


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.html"])
def test_a_run_that_fails_or_is_interrupted_leaves_the_earlier_output(name, run, tmp_path, monkeypatch):
    def interrupted(self, photo, real=Explainer.embed, **options):
        if photo == WINDMILL:
            raise KeyboardInterrupt
        return real(self, photo, **options)

    run("explain", FISH, "--out", name)
    before = files(tmp_path)
    assert "stays as it was" in run("explain", FISH, "gone.jpg", "lost.jpg", "--out", name)[0]
    monkeypatch.setattr(Explainer, "embed", interrupted)
    assert run("explain", FISH, WINDMILL, "--out", name)[0] == 130
    assert files(tmp_path) == before


def test_an_edit_during_the_run_and_the_new_output_both_survive(tmp_path):
    def slowly():
        yield b"new"
        path.write_bytes(b"old, with notes")

    write_output(path := tmp_path / "a.csv", "answers", b"old")
    with pytest.raises(CorrDemoError, match=r"the new one is .*a-2\.csv"):
        write_output(path, "answers", slowly())
    assert files(tmp_path) == {"a.csv": b"old, with notes", "a-2.csv": b"new"}


def test_one_command_does_not_replace_what_another_wrote(run, tmp_path):
    write_output(tmp_path / "answers.csv", "export", b"people's answers")
    assert "holds something else" in run("explain", FISH, "--out", "answers.csv")[0]


def test_a_link_and_the_permissions_stay(tmp_path):
    write_output(path := tmp_path / "a.csv", "answers", b"old")
    path.chmod(0o600)
    (link := tmp_path / "latest.csv").symlink_to(path)
    write_output(link, "answers", b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_no_output_shows_an_unfamiliar_photo_as_confident(run, explainer, tmp_path):
    (tmp_path / "test/fish").mkdir(parents=True)
    Image.new("RGB", (300, 200), "white").save(photo := "test/fish/blank.png")
    result = explainer.explain(photo)
    assert result.unfamiliar
    assert result.confidence > 0
    assert "%" not in run("explain", photo)[1]
    printed = json.loads(run("explain", photo, "--json", "--why-not", "bird")[1])
    assert {each["confidence"] for each in (printed, printed["rival"], *printed["runners_up"])} == {0}
    assert printed["probabilities"] == dict.fromkeys(explainer.classes, 0)
    run("explain", photo, "--out", "answers.csv")
    run("evaluate", "test", "--method", "emd,linear", "--out", "results")
    for name in ("answers.csv", "results/results.csv"):
        rows = csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines())
        assert {row["confidence"] for row in rows} == {"0.0"}
