"""`audit`, and `explain` on folders."""

import csv
import json
import shutil

import pytest
from photos import FISH, STARTER, WINDMILL
from PIL import Image, ImageOps
from playwright.sync_api import expect

from corr_demo import Explainer, audit, build_gallery
from corr_demo.common.bundled import STARTER_GALLERY

ODD = "=1+1 <img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    """The starter, with a misfiled fish, two kinds of copy, and a class of one photo."""
    top = tmp_path_factory.mktemp("flawed")
    source = shutil.copytree(STARTER, top / "source")
    shutil.move(source / "fish/fish_03.jpg", source / f"windmill/{ODD}.jpg")
    shutil.copy(source / "bird/bird_02.jpg", source / "bird/copy.jpg")
    ImageOps.mirror(Image.open(source / "bird/bird_03.jpg")).reduce(2).save(source / "hammer/mirrored.jpg")
    (source / "blank").mkdir()
    Image.new("RGB", (99, 99)).save(source / "blank/black.png")
    return build_gallery(source, shutil.copytree(STARTER_GALLERY, top / "gallery")).folder


def sources(duplicates):
    return [[photo["source"] for photo in each["photos"]] for each in duplicates]


def test_an_audit_finds_and_shows_what_was_planted(flawed, tmp_path, run, open_report):
    for name, photo in {"fish/new.jpg": FISH, "bird/same.jpg": STARTER / "bird/bird_05.jpg"}.items():
        (tmp_path / "test" / name).parent.mkdir(parents=True)
        shutil.copy(photo, tmp_path / "test" / name)
    Image.open(STARTER / "fish/fish_02.jpg").save(tmp_path / "test/fish/again.webp", quality=60)
    (tmp_path / "test/fish/torn.jpg").write_text("not a photo")
    report = tmp_path / "audit.html"
    found = json.loads(run("audit", "--gallery", flawed, "--against", tmp_path / "test", "--out", report, "--json")[1])

    assert found["skipped_photos"] == ["fish/torn.jpg"]
    for words in (f"Gallery: {flawed}. Test set: {tmp_path / 'test'}. Written on", "<li>fish/torn.jpg</li>"):
        assert words in report.read_text()
    assert sources(found["duplicates"]) == [
        ["bird/bird_02.jpg", "bird/copy.jpg"],
        ["bird/bird_03.jpg", "hammer/mirrored.jpg"],
    ]
    assert [each["identical"] for each in found["duplicates"] + found["test_duplicates"]] == [True, False, True, False]
    assert sources(found["test_duplicates"]) == [
        ["bird/same.jpg", "bird/bird_05.jpg"],
        ["fish/again.webp", "fish/fish_02.jpg"],
    ]
    wrong = {each["photo"]["source"]: each for each in found["wrong_labels"]}
    assert {f"windmill/{ODD}.jpg", "hammer/mirrored.jpg"} <= wrong.keys()
    assert len(wrong) <= 3
    assert "bird/bird_03.jpg" not in wrong
    assert {each["label"] for each in wrong[f"windmill/{ODD}.jpg"]["neighbors"]} == {"fish"}
    assert ["fish", "windmill"] in [each["labels"] for each in found["confusions"]]
    assert (found["photos"], found["held_out"], found["unchecked_classes"]) == (112, 110, ["blank"])
    assert found["accuracy"] == Explainer.load(flawed).classifier.fitted.accuracy

    page = open_report(report)
    expect(page.locator("#duplicates article").last).to_contain_text("The labels differ")
    expect(page.locator("#tests")).to_contain_text("2 of 3 test photos")
    expect(page.locator("#labels article", has_text=ODD)).to_contain_text("Labelled windmill, but looks like fish")


def test_a_clean_gallery_gets_a_clean_report(tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("audit")[1].startswith("Wrote audit.html: 0 sets of duplicates, 0 likely wrong labels")
    assert (tmp_path / "audit.html").read_text().count("None found") >= 3
    assert audit().shortcuts == ()


def test_a_paper_gallery_can_be_audited(paper):
    found = audit(paper)
    assert (found.held_out, found.accuracy) == (109, pytest.approx(paper.classifier.fitted.accuracy))
    assert sum(len(pair.mistakes) for pair in found.confusions) == 109 - paper.classifier.fitted.right


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ODD / "more").mkdir(parents=True)
    shutil.copy(FISH, f"{ODD}/a.jpg")
    shutil.copy(WINDMILL, f"{ODD}/more/ü.JPG")
    for name in ("broken.jpg", "Thumbs.db", ".hidden", "notes.txt"):
        (tmp_path / ODD / name).write_text("not a photo")
    return ODD


def test_a_folder_as_json_lines(folder, run, explainer, tmp_path):
    code, out, err = run("explain", folder, "--json")
    assert (code, err.count("\n")) == (1, 1)
    first, second = map(json.loads, out.splitlines())
    assert first == {"photo": f"{ODD}/a.jpg"} | explainer.explain(FISH).to_dict()
    assert run("explain", folder, "--out", "all.jsonl")[:2] == (1, "Wrote all.jsonl: 2 answered, 1 failed\n")
    failed = {"photo": f"{ODD}/broken.jpg", "error": err.strip()}
    assert list(map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())) == [first, failed, second]


def test_a_folder_as_csv_holds_no_formula_and_does_not_read_itself(folder, run, tmp_path):
    table = tmp_path / folder / "answers.csv"
    for _ in range(2):
        run("explain", folder, "--out", table)
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [(row["photo"], row["label"], bool(row["error"])) for row in rows] == [
        (f"'{ODD}/a.jpg", "fish", False),
        (f"'{ODD}/broken.jpg", "", True),
        (f"'{ODD}/more/ü.JPG", "windmill", False),
    ]
    assert 0.5 < float(rows[0]["confidence"]) < 1


def test_a_table_of_labels_is_not_overwritten(folder, run, tmp_path):
    (tmp_path / "labels.csv").write_text("photo,label")
    assert "holds something else" in run("explain", folder, "--out", "labels.csv")[0]
    assert (tmp_path / "labels.csv").read_text() == "photo,label"


def test_a_folder_as_a_report(folder, run, tmp_path, open_report):
    run("explain", folder, "--out", "answers.html", "--heat-map", "--why-not", "bird")
    page = open_report(tmp_path / "answers.html")
    expect(page.locator(".about")).to_contain_text(f"Gallery: starter. Photos: {ODD}. Written on")
    expect(page.locator(".evidence a[href^='https://']").first).to_be_attached()
    fish, broken, _ = page.locator(".evidence").all()
    expect(fish).to_contain_text(f"{ODD}/a.jpg")
    expect(fish).to_contain_text("Why not bird?")
    names = fish.locator(".badge").all_text_contents()
    assert names[:5] == list("12345")
    for picture in (fish.locator(".whole"), fish.locator(".neighbor").first, fish.locator(".neighbor").last):
        expect(picture.locator(".tag")).to_have_text(names)
    assert fish.locator(".heat").count()
    expect(broken).to_contain_text("not a photo")
