import json
import subprocess
import sys

import pytest
from photos import FISH, WINDMILL
from PIL import Image

from corr_demo.common.bundled import EXAMPLES


def test_explain_prints_one_result_a_line(run, explainer):
    code, out, _ = run("explain", FISH, WINDMILL, "--json", "--view", "chm-corr")
    assert not code
    assert list(map(json.loads, out.splitlines())) == [
        explainer.explain(path, "chm").to_dict() for path in (FISH, WINDMILL)
    ]


def test_explain_draws_a_figure(run, tmp_path):
    code, out, _ = run("explain", FISH, "--figure", tmp_path / "out.png", "--k", 10)
    assert not code
    assert f"{FISH}: fish, " in out
    assert "of 10 votes" in out
    assert Image.open(tmp_path / "out.png").width > 1000


def test_a_figure_has_close_ups_or_the_papers_layout_and_credits_either_way(run, tmp_path):
    for options in ([], ["--paper-layout"]):
        run("explain", FISH, "--figure", tmp_path / "out.svg", *options)
        figure = (tmp_path / "out.svg").read_text()
        assert ("Do the parts really look alike?" in figure, "Photo credits" in figure) == (not options, True)


@pytest.mark.parametrize(
    "options",
    [
        ["--focus", "150,110", "--focus", "220.5,130"],
        ["--focus", "150,110;220.5,130"],
        ["--focus", "150, 110  220.5, 130"],
        ["--focus", "[(150, 110), (220.5, 130)]"],
    ],
)
def test_explain_takes_a_focus_as_people_type_it(run, explainer, options):
    _, out, _ = run("explain", FISH, "--json", *options)
    assert json.loads(out) == explainer.explain(FISH, focus=[(150, 110), (220.5, 130)]).to_dict()


def test_explain_says_what_a_focus_changed_and_why_a_rival_lost(run, tmp_path):
    figure = tmp_path / "out.svg"
    _, out, _ = run(
        "explain", FISH, "--focus", "150,110", "--why-not", "Tape Measure", "--heat-map", "--figure", figure
    )
    assert "tape_measure/tape_measure_" in out
    for words in ("Focus on 1 cell keeps the answer: fish, ", "Why not tape"):
        assert words in out
        assert words in figure.read_text()


def test_a_photo_too_small_for_the_focus_does_not_stop_the_rest(run, tmp_path):
    Image.open(FISH).resize((40, 30)).save(tmp_path / "tiny.png")
    code, out, err = run("explain", tmp_path / "tiny.png", FISH, "--focus", "150,110", "--json")
    assert (code, json.loads(out)["label"]) == (1, "fish")
    assert err == f"{tmp_path / 'tiny.png'}: The point (150, 110) is outside the 40×30 photo\n"


def test_compare_prints_pairs_and_points_and_draws_them(run, explainer, tmp_path):
    options = ["--method", "chm", "--point", "150,110"]
    _, out, _ = run("compare", FISH, WINDMILL, *options, "--json", "--figure", tmp_path / "pair.pdf")
    points = [[[150, 110], explainer.transfer(FISH, WINDMILL, [(150, 110)])[0].tolist()]]
    assert json.loads(out) == explainer.compare(FISH, WINDMILL, "chm").to_dict() | {"points": points}
    assert (tmp_path / "pair.pdf").read_bytes().startswith(b"%PDF")
    _, out, _ = run("compare", FISH, FISH, *options, "--boxes", 2)
    assert (out.count("↔"), out.count("(150, 110) lands at")) == (2, 1)


def test_a_bad_photo_does_not_stop_the_rest(run):
    code, out, err = run("explain", __file__, FISH, "--json")
    assert (code, json.loads(out)["label"]) == (1, "fish")
    assert err == f"Cannot read {__file__}: not a photo in a known format\n"


def test_build_then_evaluate(run, small_source, tmp_path):
    code, out, err = run("build", small_source, "--out", tmp_path)
    assert not code
    assert "6 photos in 2 classes" in out
    assert out.endswith("Cross-validated accuracy: 100.0% of 6 held-out photos, by EMD; 95% interval 61.0 to 100.0.\n")
    assert "6/6" in err
    _, out, _ = run(
        "evaluate", small_source, "--gallery", tmp_path, "--method", "knn,emd", "--limit", 4, "--k", 1, "--json"
    )
    assert {name: (row["top1"], row["n"]) for name, row in json.loads(out)["methods"].items()} == {
        "knn": (100, 4),
        "emd": (100, 4),
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", FISH, "--gallery", "nowhere"], "No gallery folder at nowhere"),
        (["serve", "--gallery", EXAMPLES], "has no manifest.json"),
        (["explain", FISH, "--view", "sift"], "Unknown view 'sift'"),
        (["explain", FISH, "--figure", FISH], "would overwrite the photo"),
        (["explain", FISH, "--figure", "nowhere/out.png"], "Cannot write nowhere/out.png"),
        (["explain", FISH, "--k", "many"], "Invalid value for '--k'"),
        (["explain", FISH, "--focus", "150"], "--focus takes X,Y in pixels"),
        (["explain", FISH, "--focus", "beak"], "--focus takes X,Y in pixels"),
        (["explain", FISH, "--why-not", "windmil"], "no class 'windmil'; did you mean 'windmill'?"),
        (["explain", FISH, "--heat-map"], "add --figure"),
        (["explain", FISH, "--paper-layout"], "add --figure"),
        (["explain", FISH, WINDMILL, "--n", 500], "109 photos"),
        (["compare", FISH, __file__], "not a photo"),
        (["compare", FISH, WINDMILL, "--method", "knn"], "kNN finds no correspondences"),
        (["compare", FISH, WINDMILL, "--point", "9999,1"], "outside"),
        (["compare", FISH, WINDMILL, "--figure", WINDMILL], "would overwrite the photo"),
        (["two-birds", EXAMPLES], "is not CUB"),
        (["explain", FISH, "--out", "answers.xlsx"], "end its name in .jsonl or .csv or .html"),
        (["explain", FISH, "--out", "nowhere/answers.csv"], "there is no folder nowhere"),
        (["explain", EXAMPLES, "--figure", "out.png"], "--figure draws one photo"),
        (["explain", "."], "No photos in ."),
        (["serve", "--auth", "secret"], "as USER:PASSWORD"),
        (["serve", "--auth", ""], "as USER:PASSWORD"),
        (["audit", "--out", "labels.csv"], "ends in .html"),
        (["audit", "--against", "nowhere"], "No folder of photos at nowhere"),
        (["publish", EXAMPLES, "lab/fish", "--dry-run", "out"], "not a gallery"),
        (["publish", EXAMPLES, "fish", "--dry-run", "out"], "such as hf://owner/name"),
        (["build", FISH, "--out", "unmade"], "is not a folder, a table, or a whole zip or tar"),
        (["explain"], "Missing argument"),
        (["build", "nowhere", "--out", "unmade"], "No folder of photos at nowhere"),
        (["build", EXAMPLES, "--out", "unmade", "--recipe", "best"], "Unknown recipe 'best'"),
        (["build", EXAMPLES, "--out", "unmade", "--backbone", "resnet0"], "no pretrained backbone named 'resnet0'"),
        (["build", EXAMPLES, "--out", "unmade", "--matcher", "pas_psi.pt"], "No matcher file at pas_psi.pt"),
        (["build", EXAMPLES, "--out", "unmade", "--k", 9], "cannot exceed the 8 candidates"),
        (["build", EXAMPLES, "--out", "unmade", "--k", "few"], "--k takes a whole number or auto"),
        (["build", EXAMPLES, "--out", "hf://lab/fish"], "built in a local folder"),
        (["evaluate", EXAMPLES, "--method", "knn,svm"], "Unknown method 'svm'"),
        (["faithfulness", EXAMPLES], "is not CUB"),
        (["pck", EXAMPLES], "is not PF-PASCAL"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _, err = run(*arguments)
    assert message in code
    assert "\n" not in code + err
    assert not any(tmp_path.iterdir())


def test_evaluate_refuses_classes_that_the_gallery_lacks(run, small_gallery):
    assert "does not know 6 of the classes" in run("evaluate", EXAMPLES, "--gallery", small_gallery)[0]


def test_an_empty_password_variable_does_not_open_the_page(run, monkeypatch):
    monkeypatch.setenv("CORR_DEMO_AUTH", "")
    assert "USER:PASSWORD" in run("serve")[0]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "corr_demo", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "explain" in finished.stdout
    assert "torch" not in finished.stderr
