"""`review`: who decides what, the page, and the answers' way to the team table."""

import csv
import shutil
import sqlite3
from contextlib import closing

import pytest
from photos import FISH, STARTER, WINDMILL
from playwright.sync_api import expect
from seeded import DATA
from visiting import PHONE, expect_no_sideways_scrolling, settle

from corr_demo import CorrDemoError
from corr_demo.bundled import EXAMPLES
from corr_demo.methods import REVIEW_VIEWS
from corr_demo.study.benchmark.launching import COMMAND, served
from corr_demo.study.teams.answers import Answers
from corr_demo.study.teams.judgements import Judgement
from corr_demo.study.teams.review import Review


@pytest.fixture
def photos(tmp_path):
    """A fish that is filed as a bird, a windmill, and one with no label."""
    for photo, folder in ((FISH, "bird"), (WINDMILL, "windmill"), (EXAMPLES / "hammer" / "hammer_01.jpg", "")):
        (tmp_path / "photos" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / "photos" / folder)
    return tmp_path / "photos"


def test_the_ai_decides_alone_at_the_threshold_and_above(paper, photos, tmp_path):
    confidences = sorted(paper.explain(each, "knn").confidence for each in photos.rglob("*.jpg"))
    review = Review(photos, paper, REVIEW_VIEWS["kNN"], tmp_path / "review", threshold=confidences[-1])
    asked = [review.question(key).result.confidence for key in review.left_for("ann")]
    assert sorted(asked) == [each for each in confidences if each < confidences[-1]] != []


def test_a_photo_that_has_gone_is_passed_over(explainer, photos, tmp_path):
    review = Review(photos, explainer, REVIEW_VIEWS["Linear"], tmp_path / "review", threshold=2)
    for folder in ("bird", "windmill"):
        shutil.rmtree(photos / folder)
    question = review.first_of(review.left_for("ann"))
    assert question.result.label == "hammer"
    review.record("ann", question.key, True, 1.0)
    assert review.first_of(review.left_for("ann")) is None


@pytest.mark.parametrize("view", ["Linear", "kNN"])
def test_the_threshold_is_tuned_on_held_out_photos(paper, photos, view, tmp_path):
    def review(**options):
        return Review(photos, paper, REVIEW_VIEWS[view], tmp_path / "review", **options)

    first, again = review(), review()
    assert 0 < first.threshold == again.threshold < 1
    assert first.tuned_on > 100
    for label in ("fish", "bird"):
        (tmp_path / "held" / label).mkdir(parents=True)
    shutil.copy(STARTER / "fish" / "fish_02.jpg", tmp_path / "held" / "fish")
    with pytest.raises(CorrDemoError, match="no readable photo that is not in the gallery"):
        review(held_out=tmp_path / "held")
    wrong = paper.explain(shutil.copy(WINDMILL, tmp_path / "held" / "bird"), REVIEW_VIEWS[view].method)
    assert review(held_out=tmp_path / "held").tuned_on == 1
    assert wrong.confidence >= 0.95 or review(held_out=tmp_path / "held").threshold > wrong.confidence


def test_answers_outlive_a_killed_server_and_reach_the_team_table(browser, photos, run, tmp_path):
    out, name, problems = tmp_path / "review", "=Ann <b>", []
    command = [*COMMAND, "review", photos, "--view", "emd-corr", "--threshold", "2", "--out", out]

    def sign_in(address, typed, **device):
        page = browser.new_context(**device).new_page()
        page.on("pageerror", problems.append)
        page.on("request", lambda request: address in request.url or problems.append(request.url))
        page.goto(address)
        settle(box := page.get_by_label("Your name or code"))
        box.fill(typed)
        box.press("Enter")
        return page

    def look(page, number):
        expect(page.locator(".progress")).to_have_text(f"{name}: photo {number} of 3")
        page.wait_for_timeout(400)

    with served(command, CORR_DEMO_GALLERY="", TMPDIR=str(tmp_path)) as (address, server):
        page = sign_in(address, name)
        look(page, 1)
        expect(page.locator(".neighbor .box")).to_have_count(25)
        expect(page.locator(".examples img")).to_have_count(6)
        assert not any(each.name in page.content() for each in photos.rglob("*.jpg"))
        page.get_by_role("button", name="Yes").dblclick(delay=60)
        look(page, 2)
        page.keyboard.press("n")
        look(page, 3)
        page.context.close()
        server.kill()
    with served(command, CORR_DEMO_GALLERY="") as (address, _):
        page = sign_in(address, f" {name.upper()} ", **PHONE)
        look(page, 3)
        expect_no_sideways_scrolling(page)
        page.locator(".examples").scroll_into_view_if_needed()
        expect(page.get_by_role("button", name="No")).to_be_in_viewport()
        page.get_by_role("button", name="No").tap()
        expect(page.locator(".finished")).to_contain_text("your answers are saved")
        page.context.close()
    assert problems == []

    run("export-review", out, "--out", tmp_path / "answers.csv", "--seconds")
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == list(Judgement._fields)
    assert [(row["participant"], row["method"], row["accepted"]) for row in rows] == [
        (f"'{name}", "EMD-Corr", accepted) for accepted in "100"
    ]
    correct = {row["image"]: row["ai_correct"] for row in rows}
    assert correct == {"bird/fish_01.jpg": "0", "windmill/windmill_01.jpg": "1", "hammer_01.jpg": ""}
    assert all(float(row["seconds"]) >= 0.3 for row in rows)
    assert "Team accuracy" in run("team", tmp_path / "answers.csv", "--results", out / "results-emd.csv")[1]


def test_the_public_page_has_no_review(page):
    assert "participant" not in page.request.get(page.url + "config").text()


def test_format_1_opens_and_a_newer_one_is_refused(run, tmp_path):
    folder = shutil.copytree(DATA / "review-format-1", tmp_path / "review")
    stored = [
        Judgement("Ann", "kNN", "fish/a.jpg", 0.45, True, False, 2.5),
        Judgement("Zoë", "Linear", "b.jpg", 0.2, None, True, 1),
    ]
    Answers(folder).add(stored[0]._replace(accepted=True), "00", "fish", "a gallery")
    assert Answers(folder).judgements() == stored
    exported = tmp_path / "answers.csv"
    assert not any(run("export-review", folder, "--out", exported, *more)[0] for more in ([], ["--seconds"]))
    for content in ("path,label", exported.read_text("utf-8").replace("0.2,,", "0.2,1,")):
        exported.write_text(content, "utf-8")
        assert "holds something else" in run("export-review", folder, "--out", exported)[0]
    assert "about another gallery" in run("review", EXAMPLES, "--out", folder)[0]
    with closing(sqlite3.connect(folder / "answers.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    assert "upgrade corr-demo" in run("export-review", folder, "--out", tmp_path / "answers.csv")[0]
    assert "is not a review's folder" in run("export-review", tmp_path)[0]
