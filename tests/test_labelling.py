"""Labelling a pile: what is asked, and what comes of the answers."""

import csv
import shutil

import pytest
import torch
from photos import STARTER
from playwright.sync_api import expect
from visiting import expect_accessible, notice, wait_for_answer

from corr_demo import Explainer, build_gallery
from corr_demo.classify.active_learning import look_alikes, worth_asking
from corr_demo.research.benchmark.launching import COMMAND, served
from corr_demo.review.labelling import Labelling

pytestmark = pytest.mark.usefixtures("tiny", "no_background_refits")


def pile_of(folder, **counts):
    folder.mkdir()
    for label, count in counts.items():
        for photo in sorted(STARTER.glob(f"{label}/*"))[-count:]:
            shutil.copy(photo, folder)
    return folder


def truth(name):
    return name.rpartition("_")[0]


def rows_of(table):
    return list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))


def test_the_first_question_is_about_a_doubtful_crowd_and_not_an_oddity_or_a_sure_photo():
    first, second, odd, aside = torch.eye(16)[:4]
    noise = 0.03 * torch.randn(25, 16, generator=torch.Generator().manual_seed(0))
    labelled = torch.stack([first, first, second, second]) + noise[:4]
    unlabelled = torch.stack([first] * 10 + [first + second + aside] * 10 + [odd]) + noise[4:]
    assert 10 <= worth_asking(unlabelled, labelled, torch.tensor([0, 0, 1, 1])).argmax() < 20
    assert {frozenset(each.tolist()) for each in look_alikes(unlabelled, 3)} == {
        frozenset(each) for each in (range(10), range(10, 20), [20])
    }


def test_the_table_labels_every_file_and_a_build_takes_only_what_a_person_gave(gallery_copy, tmp_path, run, embedded):
    pile = pile_of(tmp_path / "pile", hammer=4, bird=3)
    (pile / "broken.jpg").write_bytes(b"no photo")
    (pile / "2027-01").mkdir()
    shutil.copy(max(pile.glob("hammer*")), pile / "2027-01/=copy, too.jpg")
    labelling = Labelling.open(pile, gallery_copy, tmp_path / "out")
    numbers = {photo.source: number for photo, number in labelling.pile.files.items()}
    given = {max(pile.glob("hammer*")).name: "=1+1", max(pile.glob("bird*")).name: "-é, 鳥"}
    labelling.record({numbers[name]: label for name, label in given.items()}, "an answer")

    _, out, err = run("label", pile, "--gallery", gallery_copy, "--out", tmp_path / "out", "--finish")
    assert "3 labels by a person, and 5 by the model" in out
    assert "broken.jpg" in err
    assert (len(embedded), Explainer.load(gallery_copy).photos) == (7, 8)
    rows = rows_of(table := tmp_path / "out/labels.csv")
    assert {(table.parent / row["path"]).resolve() for row in rows} == set(pile.rglob("*.jpg")) - {pile / "broken.jpg"}
    assert sorted(row["label"] for row in rows if row["labelled_by"] == "person") == ["'-é, 鳥", "'=1+1", "'=1+1"]

    _, out, err = run("build", table, "--out", tmp_path / "fresh")
    assert "left out 5 guesses" in err
    assert Explainer.load(tmp_path / "fresh").gallery.classes == {"=1+1": 2, "-é, 鳥": 1}
    table.write_text(table.read_text("utf-8").replace(",model,", ",Person,"), "utf-8")
    assert build_gallery(table, tmp_path / "fresh").photos == 8
    assert "was edited" in run("label", pile, "--gallery", gallery_copy, "--out", tmp_path / "out", "--finish")[0]


def test_bad_places_are_refused_before_any_work(tmp_path, run, embedded, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pile = pile_of(tmp_path / "pile", hammer=2)
    assert "`corr-demo label`" in run("build", shutil.copytree(STARTER / "fish", "flat"), "--out", "gallery")[0]
    assert "not a folder of photos" in run("label", "nowhere")[0]
    assert "is not a gallery" in run("label", pile, "--gallery", "flat")[0]
    assert "holds something else" in run("label", pile, "--out", "flat")[0]
    assert "a folder of its own" in run("label", pile, "--out", "gallery")[0]
    assert "corr-demo save" in run("label", pile, "--gallery", "hf://lab/fish")[0]
    assert not embedded
    assert "no gallery yet" in run("label", pile, "--finish")[0]


@pytest.mark.real_networks
def test_a_pile_becomes_a_gallery_by_keyboard(unwatched_page, tmp_path):
    page, pile = unwatched_page, pile_of(tmp_path / "pile", fish=14, windmill=10, hammer=6)
    command = [*COMMAND, "label", pile, "--gallery", tmp_path / "gallery", "--out", tmp_path / "out"]
    asked, count = page.locator("h2 .source"), page.locator(".count")

    def press(key):
        wait_for_answer(page)
        page.wait_for_timeout(350)  # a sooner key is taken for a slip
        page.keyboard.press(key)
        wait_for_answer(page)

    def name_groups(*wanted):
        """Name up to four photos of each wanted class. Return how many that makes."""
        named = []
        for group in page.locator(".group").all():
            boxes = {box.get_attribute("aria-label"): box for box in group.get_by_role("checkbox").all()}
            if (label := truth(next(iter(boxes)))) in wanted:
                group.get_by_role("combobox").fill(label)
                for name, box in boxes.items():
                    box.set_checked(is_named := truth(name) == label and named.count(label) < 4)
                    named += [label] if is_named else []
        page.wait_for_timeout(350)
        page.get_by_role("button", name="Confirm").click()
        wait_for_answer(page)
        return len(named)

    with served(command) as (address, _):
        page.goto(address)
        expect_accessible(page)
        name_groups()
        expect(notice(page)).to_contain_text("at least two groups")
        names = page.get_by_role("combobox")
        for place, name in enumerate(("fish", "N/A")):
            names.nth(place).fill(name)
        name_groups()
        expect(notice(page)).to_contain_text("stands for none")
        for place, name in enumerate(("fish", "N/A")):
            expect(names.nth(place)).to_have_value(name)
            names.nth(place).fill("")
        assert name_groups("fish", "windmill") == 8
        expect(count).to_have_text("8 of 30 photos labelled")
        expect(page.locator(".estimate")).to_contain_text("%")
        expect(page.locator(".guess")).to_have_count(2)
        assert page.locator(".guess .neighbor .box").count() >= 6
        expect_accessible(page)

        first = asked.inner_text()
        press("s")
        expect(asked).not_to_have_text(first)
        press("u")
        expect(asked).to_have_text(first)
        for key, place in (("Enter", 0), ("2", 1)):
            label = page.locator(".guess button").nth(place).get_attribute("data-label")
            press(key)
            assert Explainer.load(tmp_path / "gallery").gallery.index.sources[-1] == f"{label}/{first}"
            press("u")
            expect(asked).to_have_text(first)

        press("c")
        hammers = name_groups("hammer")
        assert hammers >= 3
        press("n")
        page.keyboard.type(truth(asked.inner_text()).upper())
        press("Enter")
        expect(page.locator("#progress")).to_contain_text(f"{9 + hammers} of 30 photos labelled, in 3 classes")

    with served(command) as (address, _):  # it goes on where it stopped
        page.goto(address)
        press("f")
        expect(page.locator(".finished")).to_contain_text(f"{9 + hammers} labels by a person")
        press("a")
        boxes = page.get_by_role("checkbox")
        sure, unticked = boxes.count(), boxes.first.get_attribute("aria-label")
        assert sure > 3
        boxes.first.uncheck()
        press("Enter")
        expect(count).to_have_text(f"{8 + hammers + sure} of 30 photos labelled")
        press("f")
        expect(page.locator(".finished")).to_contain_text(f"{8 + hammers + sure} labels by a person")

    rows = {row["path"].rpartition("/")[2]: row for row in rows_of(tmp_path / "out/labels.csv")}
    assert {name: row["label"] for name, row in rows.items()} == {
        each.name: truth(each.name) for each in pile.iterdir()
    }
    assert rows[unticked]["labelled_by"] == "model"
    in_gallery = {source.rpartition("/")[2] for source in Explainer.load(tmp_path / "gallery").gallery.index.sources}
    assert in_gallery == {name for name, row in rows.items() if row["labelled_by"] == "person"}
