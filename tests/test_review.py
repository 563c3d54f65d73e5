"""`review`: who decides what, the page, and the answers' way to the team table."""

import csv
import shutil
import sqlite3
from contextlib import closing

import pytest
from photos import FISH, STARTER, WINDMILL
from PIL import Image
from playwright.sync_api import expect
from seeded import DATA
from visiting import PHONE, expect_accessible, expect_no_sideways_scrolling, notice, wait_for_answer

from corr_demo import CorrDemoError
from corr_demo.common.bundled import EXAMPLES
from corr_demo.common.digests import file_digest
from corr_demo.render.views import REVIEW_VIEWS
from corr_demo.research.benchmark.launching import COMMAND, served
from corr_demo.review.answers import Answers
from corr_demo.review.judgements import Judgement, read_predictions
from corr_demo.review.review import Review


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


def answer_all(review, participant="ann"):
    for key in review.left_for(participant):
        review.record(participant, key, True, 1.0)


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def exported(run, folder):
    assert not run("export-review", folder, "--out", folder / "answers.csv")[0]
    return rows_of(folder / "answers.csv")


def test_an_unfamiliar_photo_goes_to_a_person_at_any_threshold(explainer, photos, run, tmp_path):
    Image.new("RGB", (300, 200), "white").save(photos / "blank.png")
    review = Review(photos, explainer, REVIEW_VIEWS["EMD-Corr"], tmp_path / "review", threshold=0)
    answer_all(review)
    assert [(row["image"], row["ai_confidence"]) for row in exported(run, tmp_path / "review")] == [
        ("blank.png", "0.0")
    ]


def test_the_results_the_page_and_the_answers_have_one_confidence(explainer, run, tmp_path):
    review = Review(EXAMPLES, explainer, REVIEW_VIEWS["EMD-Corr"], tmp_path / "review", threshold=2)
    shown = [review.question(key).result.as_reported().confidence for key in review.left_for("ann")]
    answer_all(review)
    answers = {row["image"]: row["ai_confidence"] for row in exported(run, tmp_path / "review")}
    assert answers == {row["image"]: row["confidence"] for row in rows_of(review.results_file)}
    assert list(map(float, answers.values())) == shown


def test_a_second_batch_joins_the_first_and_namesakes_stay_apart(explainer, run, tmp_path):
    for day, photo in (("monday", FISH), ("tuesday", WINDMILL), ("monday", FISH)):
        (tmp_path / day).mkdir(exist_ok=True)
        shutil.copy(photo, tmp_path / day / "IMG_0006.jpg")
        answer_all(Review(tmp_path / day, explainer, REVIEW_VIEWS["kNN"], out := tmp_path / "review", threshold=2))
    expected = {(str(tmp_path / "monday"), file_digest(FISH)), (str(tmp_path / "tuesday"), file_digest(WINDMILL))}
    for rows in (exported(run, out), rows_of(out / "results-knn.csv")):
        assert [row["image"] for row in rows] == ["IMG_0006.jpg"] * 2
        assert {(row["batch"], row["sha256"]) for row in rows} == expected
    assert len(read_predictions([out / "results-knn.csv"])) == 2


def test_a_corrected_label_changes_the_truth_and_nothing_counts_twice(explainer, photos, run, tmp_path):
    def review():
        return Review(photos, explainer, REVIEW_VIEWS["kNN"], tmp_path / "review", threshold=2)

    answer_all(first := review())
    assert {row["image"]: row["ai_correct"] for row in exported(run, tmp_path / "review")}["bird/fish_01.jpg"] == "0"
    (photos / "bird").rename(photos / "fish")
    assert review().left_for("ann") == []
    correct = {"fish/fish_01.jpg": "1", "windmill/windmill_01.jpg": "1", "hammer_01.jpg": ""}
    assert sorted((row["image"], row["ai_correct"]) for row in exported(run, tmp_path / "review")) == sorted(
        correct.items()
    )
    assert sorted((row["image"], row["correct"]) for row in rows_of(first.results_file)) == sorted(correct.items())


def test_one_folder_never_mixes_the_results_of_two_galleries(explainer, paper, photos, tmp_path):
    for each in (explainer, paper):
        Review(photos, each, REVIEW_VIEWS["kNN"], tmp_path / "review", threshold=0)
    with pytest.raises(CorrDemoError, match="results of another gallery"):
        Review(photos / "bird", explainer, REVIEW_VIEWS["kNN"], tmp_path / "review", threshold=0)


def test_results_with_notes_stay_and_do_not_hold_up_the_review(explainer, photos, tmp_path):
    def review():
        return Review(photos, explainer, REVIEW_VIEWS["kNN"], tmp_path / "review", threshold=2).results_file

    (first := review()).write_text("my notes")
    assert [review().name, review().name, first.read_text()] == ["results-knn-2.csv", "results-knn-2.csv", "my notes"]


def test_a_photo_that_has_gone_or_been_replaced_is_passed_over(explainer, photos, tmp_path):
    review = Review(photos, explainer, REVIEW_VIEWS["Linear"], tmp_path / "review", threshold=2)
    shutil.rmtree(photos / "bird")
    shutil.copy(FISH, photos / "windmill/windmill_01.jpg")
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


def test_a_reviewer_on_a_phone_keeps_an_answer_through_a_lost_connection_and_a_reload(browser, photos, run, tmp_path):
    def answer_from_below(number):
        expect(page.locator(".progress")).to_have_text(f"ann: photo {number} of 3")
        expect(page.locator(".whole")).to_be_in_viewport()
        expect(yes).to_have_css("background-color", "rgba(0, 0, 0, 0)")
        expect(yes).not_to_be_focused()
        page.locator(".likenesses").scroll_into_view_if_needed()
        page.wait_for_timeout(400)
        yes.tap()

    command = [*COMMAND, "review", photos, "--threshold", "2", "--out", tmp_path / "review"]
    with served(command, CORR_DEMO_GALLERY="") as (address, _), browser.new_context(**PHONE) as context:
        (page := context.new_page()).goto(address)
        expect_accessible(page)
        page.get_by_label("Your name or code").fill("ann")
        page.get_by_role("button", name="Start").tap()
        yes = page.get_by_role("button", name="Yes")
        answer_from_below(1)
        expect_accessible(page)
        context.set_offline(True)
        answer_from_below(2)
        expect(notice(page)).to_contain_text("Keep this tab open, and no answer is lost")
        page.get_by_role("button", name="Stop, or change the name").tap()
        page.route("**/run/review", lambda route: route.abort())
        context.set_offline(False)
        page.reload()
        expect(notice(page)).to_contain_text("cannot be reached")
        page.get_by_label("Your name or code").fill("bob")
        page.get_by_role("button", name="Start").tap()
        page.unroute("**/run/review")
        expect(page.locator(".progress")).to_have_text("bob: photo 1 of 3")
        page.reload()
        expect(page.locator(".progress")).to_have_text("bob: photo 1 of 3")
    assert [(row["participant"], row["accepted"]) for row in exported(run, tmp_path / "review")] == [("ann", "1")] * 2


def test_answers_outlive_a_killed_server_and_reach_the_team_table(browser, photos, run, tmp_path):
    out, name, problems = tmp_path / "review", "=Ann <b>", []
    command = [*COMMAND, "review", photos, "--view", "emd-corr", "--threshold", "2", "--out", out]

    def sign_in(address, typed, **device):
        page = browser.new_context(**device).new_page()
        page.on("pageerror", problems.append)
        page.on("request", lambda request: address in request.url or problems.append(request.url))
        page.goto(address)
        wait_for_answer(page)
        box = page.get_by_label("Your name or code")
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
        expect(page.locator(".likenesses img")).to_have_count(6)
        assert not any(each.name in page.content() for each in photos.rglob("*.jpg"))
        page.get_by_role("button", name="Yes").dblclick(delay=60)
        look(page, 2)
        page.keyboard.press("n")
        look(page, 3)
        page.context.close()
        server.kill()
    with served(command, CORR_DEMO_GALLERY="") as (address, _):
        photos.rename(tmp_path / "unplugged")
        page = sign_in(address, f" {name.upper()} ", **PHONE)
        expect(page.locator(".failed")).to_contain_text("cannot read the 1 photo still to judge, of 3")
        (tmp_path / "unplugged").rename(photos)
        page.get_by_role("button", name="Start").tap()
        look(page, 3)
        expect_no_sideways_scrolling(page)
        page.locator(".likenesses").scroll_into_view_if_needed()
        expect(page.get_by_role("button", name="No")).to_be_in_viewport()
        page.get_by_role("button", name="No").tap()
        expect(page.locator(".finished")).to_contain_text("your answers are saved")
        page.context.close()
    assert problems == []

    run("export-review", out, "--out", tmp_path / "answers.csv", "--seconds", "--labels")
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == list(Judgement._fields)
    assert [(row["participant"], row["method"], row["accepted"]) for row in rows] == [
        (f"'{name}", "EMD-Corr", accepted) for accepted in "100"
    ]
    correct = {row["image"]: row["ai_correct"] for row in rows}
    assert correct == {"bird/fish_01.jpg": "0", "windmill/windmill_01.jpg": "1", "hammer_01.jpg": ""}
    assert {row["image"]: row["ai_label"] for row in rows}["bird/fish_01.jpg"] == "fish"
    assert all(float(row["seconds"]) >= 0.3 for row in rows)
    assert "Team accuracy" in run("team", tmp_path / "answers.csv", "--results", out / "results-emd.csv")[1]


def test_format_1_opens_and_a_newer_one_is_refused(run, tmp_path):
    folder = shutil.copytree(DATA / "review-format-1", tmp_path / "review")
    stored = [
        Judgement("Ann", "kNN", "fish/a.jpg", 0.45, True, False, 2.5, ai_label="fish"),
        Judgement("Zoë", "Linear", "b.jpg", 0.2, None, True, 1, ai_label="bird"),
    ]
    stored = [each._replace(sha256=now.sha256) for each, now in zip(stored, Answers(folder).judgements(), strict=True)]
    assert stored[0].sha256 == "00"
    Answers(folder).add(stored[0]._replace(accepted=True), "fish", "a gallery")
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
