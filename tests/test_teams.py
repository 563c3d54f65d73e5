"""`team`, on people's answers."""

import json

import pytest

from corr_demo import CorrDemoError
from corr_demo.review.analysis import team_figures
from corr_demo.review.judgements import Judgement, Prediction, read_judgements, read_predictions
from corr_demo.review.threshold import tuned_threshold

HEADER = "participant,method,image,ai_confidence,ai_correct,accepted"
CLEAN = f"{HEADER}\nann,kNN,a.jpg,0.55,1,1\nbo,kNN,b.jpg,0.2,,0\n"


def at(figures, threshold):
    return next(row for row in figures["thresholds"] if row["threshold"] == threshold)


def test_the_papers_study_gives_tables_a6_and_a16(run, data):
    figures = json.loads(run("team", data / "human-study" / "imagenet.csv", "--json")[1])["methods"]["ResNet-50"]
    assert figures["accepted"] == 60.44
    assert [at(figures, 0.55)[key] for key in ("accuracy", "trials", "ai_right", "ai_wrong")] == [81.52, 633, 85, 548]


def test_the_team_is_the_two_accuracies_weighted_by_their_shares():
    sure = [Prediction("emd", f"sure{number}.jpg", 0.9, number % 10 > 0) for number in range(300)]
    unsure = [Prediction("emd", f"unsure{number}.jpg", 0.35, False) for number in range(100)]
    judged = [Judgement("ann", "EMD-Corr", each.image, 0.35, False, number < 20) for number, each in enumerate(unsure)]
    unlabelled = Judgement("bo", "emd-corr", "new.jpg", 0.3, None, True)
    figures = team_figures([*judged, unlabelled], sure + unsure)["methods"]["EMD-Corr"]
    assert (figures["accepted"], figures["accuracy"], figures["difficulty"]["medium"]["trials"]) == (20.79, 80, 100)
    assert [at(figures, 0.35)[key] for key in ("by_ai", "team")] == [100, 67.5]
    assert [at(figures, 0.4)[key] for key in ("by_ai", "ai_accuracy", "team")] == [75, 90, 0.75 * 90 + 0.25 * 80]
    assert at(figures, 0.95)["team"] is None  # nobody judged a photo as confident as 0.9
    assert figures["tuned"]["threshold"] == 0.4
    assert 280 < figures["tuned"]["photos"] < 360
    with pytest.raises(CorrDemoError, match="evaluate the same method"):
        team_figures(judged, [each._replace(method="knn") for each in sure])


def test_the_threshold_is_the_one_that_best_tells_right_from_wrong():
    assert tuned_threshold([(0.2, False), (0.3, True), (0.5, False), (0.6, False), (0.65, True), (0.9, True)]) == 0.65


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace("0.", "0,").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        f"Our study\n\n{CLEAN.replace('ai_c', 'AI C')},,,,,\n".encode(),
        CLEAN.replace("0.55,1,1", "55%,TRUE,Yes").replace(",,0", ",NA,0.0").encode(),
    ],
)
def test_a_spreadsheets_file_reads_as_the_clean_one(content, tmp_path):
    (tmp_path / "answers.csv").write_bytes(content)
    assert read_judgements(tmp_path / "answers.csv") == [
        Judgement("ann", "kNN", "a.jpg", 0.55, True, True),
        Judgement("bo", "kNN", "b.jpg", 0.2, None, False),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.55", "55"), "Row 2 of .* has '55' as its ai_confidence"),
        (CLEAN.replace("0.55", "0,55"), "Row 2 of .* has more cells than the header"),
        (CLEAN.replace(",,0", ",,"), "Row 3 of .* has '' as its accepted"),
        (CLEAN.replace("accepted", "answer"), "needs a header with the columns"),
        (HEADER, "has no rows"),
    ],
)
def test_a_doubtful_cell_is_named(content, message, tmp_path):
    (tmp_path / "answers.csv").write_text(content)
    with pytest.raises(CorrDemoError, match=message):
        read_judgements(tmp_path / "answers.csv")


def test_answers_without_a_truth_give_no_best_threshold(run, tmp_path):
    photos = [f"{number}.jpg" for number in range(50)]
    (tmp_path / "a.csv").write_text("\n".join([HEADER, *(f"ann,kNN,{each},0.3,,1" for each in photos)]))
    (tmp_path / "r.csv").write_text(
        "\n".join(["method,image,confidence,correct", *(f"knn,{each},0.3,1" for each in photos)])
    )
    _, out, err = run("team", tmp_path / "a.csv", "--results", tmp_path / "r.csv")
    assert "The best T" not in out
    assert "No best threshold for kNN" in err


def test_a_photo_under_two_names_counts_once_and_an_unfamiliar_one_goes_to_people(tmp_path):
    (tmp_path / "a.csv").write_text(f"{HEADER},sha256\nann,kNN,bird/a.jpg,0.5,0,1,f1\nAnn,kNN,fish/a.jpg,0.5,1,1,f1")
    assert [each.ai_correct for each in read_judgements(tmp_path / "a.csv")] == [True]
    rows = [
        "method,image,confidence,correct,unfamiliar,sha256",
        "knn,bird/a.jpg,0.98,0,1,f1",
        "knn,fish/a.jpg,0.98,1,1,f1",
    ]
    (tmp_path / "r.csv").write_text("\n".join(rows))
    assert read_predictions([tmp_path / "r.csv"]) == [Prediction("knn", "fish/a.jpg", 0.98, True, "f1", True)]
    figures = team_figures(read_judgements(tmp_path / "a.csv"), read_predictions([tmp_path / "r.csv"]))["methods"]
    assert [at(figures["kNN"], 0)[key] for key in ("by_ai", "trials", "team")] == [0, 1, 100]
    (tmp_path / "old.csv").write_text("method,image,confidence,correct\nknn,fish/a.jpg,0.98,1")
    with pytest.raises(CorrDemoError, match="a second knn result"):
        read_predictions([tmp_path / "old.csv", tmp_path / "r.csv"])
