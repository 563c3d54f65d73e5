"""`evaluate` and its analyses."""

import csv
import json
import shutil
from datetime import date

import pytest
import torch
import torchvision
from photos import FISH, STARTER, WINDMILL
from PIL import Image, ImageOps
from playwright.sync_api import expect

from corr_demo import CorrDemoError, Explainer, evaluate
from corr_demo.common.bundled import EXAMPLES
from corr_demo.datasets.names import imagenet_names
from corr_demo.datasets.truth import GroundTruth
from corr_demo.evaluation import runs
from corr_demo.evaluation.analyses import method_figures, paired_tests
from corr_demo.evaluation.figures import difficulty
from corr_demo.evaluation.table import Row


def rows(*answers):
    """Each is a truth, a label and a confidence."""
    return [
        Row(said, sure, 0.9, False, said, [], [], None, 0.02, 0.001, "a.jpg", (truth,)) for truth, said, sure in answers
    ]


def source_of(folder, **classes):
    for label, photos in classes.items():
        (folder / label).mkdir(parents=True)
        for photo in photos:
            shutil.copy(photo, folder / label)
    return folder


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_figures_of_a_known_table():
    figures = method_figures(
        "knn", rows(*[("a", "a", 0.9)] * 6, *[("b", "b", 0.5)] * 2, ("b", "a", 0.9), ("b", "a", 0.2))
    )
    assert (figures["top1"], figures["top1_interval"]) == (80, [49.02, 94.33])  # Wilson's, for 8 of 10
    assert figures["classes"] == {"a": {"top1": 100, "n": 6}, "b": {"top1": 50, "n": 4}}
    assert figures["confusions"] == [{"truth": "b", "label": "a", "n": 2}]
    assert [list(each.values()) for each in figures["difficulty"].values()] == [[6, 1], [2, 0], [0, 1]]
    assert [list(each.values()) for each in figures["calibration"]] == [[20, 0, 1], [50, 100, 2], [90, 85.71, 7]]
    assert figures["seconds_per_1000"] == {"mean": 1, "deviation": None}


def test_difficulty_has_table_a5s_edges():
    confidences = (0.3, 0.35, 0.7, 0.75, 1)
    assert [difficulty(each, True) for each in confidences] == ["hard", "medium", "medium", "easy", "easy"]
    assert [difficulty(each, False) for each in confidences] == ["easy", "medium", "medium", "hard", "hard"]


def test_the_paired_test_counts_only_the_photos_that_tell_methods_apart():
    right, wrong = rows(("a", "a", 1), ("a", "b", 1))
    [test] = paired_tests(
        {"knn": [right] * 29 + [wrong] * 21, "emd": [right] * 20 + [wrong] * 9 + [right] + [wrong] * 20}
    )
    assert (test["only_first"], test["only_second"], test["p"]) == (9, 1, pytest.approx(2 * 11 / 1024))


def test_it_resumes_and_reuses_nothing_that_changed(explainer, embedded, monkeypatch, tmp_path):
    source = shutil.copytree(EXAMPLES, tmp_path / "tests")
    out = source / "results"
    readable = runs.readable_photos

    def interrupted(photos, *rest):
        yield from readable(photos[:5], *rest)
        raise KeyboardInterrupt

    def run(**options):
        embedded.clear()
        report = evaluate(source, explainer, method="knn", out=out, **options)
        return report["methods"]["knn"]["top1"], sum(photo.size != (1, 1) for photo in embedded)

    with monkeypatch.context() as patch:
        patch.setattr("corr_demo.models.runtime.Runtime.batch_size", 5)
        patch.setattr(runs, "readable_photos", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run()
    assert run() == (100, 3)
    (source / "fish" / FISH.name).rename(source / "bird" / FISH.name)
    assert run() == (87.5, 1)  # only to draw the mistake in the report
    assert [each["label"] for each in table(out / "results.csv") if each["correct"] == "0"] == ["fish"]
    assert run(limit=2, settings=explainer.settings.replace(k=1))[1] == 2
    assert run(limit=2, blur=1)[1] == 4  # and clean, in case they are duplicates


def test_the_report_explains_disagreements_and_names_stay_text(run, open_report, tmp_path):
    name = "=1+1 <img src=x onerror=alert(1)>.png"
    source = source_of(tmp_path / "tests", fish=[FISH], windmill=[])
    for share in (0.4, 0.5, 0.6):  # blends and plain colours, about which methods differ
        first, second = (Image.open(each).resize((256, 256)) for each in (WINDMILL, EXAMPLES / "bird" / "bird_01.jpg"))
        Image.blend(first, second, share).save(source / "windmill" / f"{share}{name}")
    for colour in ("red", "white", "navy"):
        Image.new("RGB", (50, 50), colour).save(source / "windmill" / f"{colour}{name}")
    (source / "labels.csv").write_text(
        "\n".join(["path,label", *(f"{each},{each.parent.name}" for each in source.glob("*/*"))])
    )
    code, out, _ = run(
        "evaluate", source / "labels.csv", "--method", "linear,knn,emd", "--out", tmp_path / "out", "--json"
    )
    report = json.loads(out)
    assert not code
    assert (report["linear"], len(report["paired"])) == ("fitted", 3)
    results = table(tmp_path / "out" / "results.csv")
    assert len(results) == 21
    [fish] = [each for each in results if (each["method"], each["truth"]) == ("emd", "fish")]
    assert (fish["label"], fish["correct"], fish["neighbor_1"][:5]) == ("fish", "1", "fish/")
    page = open_report(tmp_path / "out" / "report.html")
    assert report["disagreements"] > 0
    expect(page.locator(".evidence.disagreements")).to_have_count(report["disagreements"])
    expect(page.locator(".evidence h3").first).to_contain_text(name)
    expect(page.locator(".evidence").first.locator(".mark")).not_to_have_count(0)
    expect(page.locator(".plots img")).to_have_count(3)


@pytest.mark.parametrize("method", ["emd", "linear"])
def test_a_report_says_what_it_is_about_and_shows_one_methods_mistakes(method, real_gallery, open_report, tmp_path):
    source = source_of(tmp_path / "tests", fish=[FISH, WINDMILL])
    (source / "fish" / "<b>torn.jpg").write_text("not a photo")
    days = {str(date.today())}
    report = evaluate(source, real_gallery, method=method, out=tmp_path / "out")
    assert (report["shared_mistakes"], report["skipped_photos"]) == (1, ["fish/<b>torn.jpg"])
    page = open_report(tmp_path / "out" / "report.html")
    about = f"Gallery: {real_gallery}. Test set: {source}. Written on"
    assert page.inner_text(".about") in {f"{about} {day}." for day in days | {str(date.today())}}
    expect(page.locator(".skipped li")).to_have_text(report["skipped_photos"])
    expect(page.locator(".mistakes h3")).to_contain_text(WINDMILL.name)
    expect(page.locator(".mistakes .chips")).to_contain_text("windmill")
    expect(page.locator(".mistakes svg").first).to_be_visible()


def test_results_never_go_among_other_files(explainer, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(CorrDemoError, match="holds something else"):
        evaluate(EXAMPLES, explainer, out=tmp_path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_answers_can_be_kept_to_the_tested_classes(any_explainer, tmp_path):
    source = source_of(tmp_path, hammer=[FISH], monument=[EXAMPLES / "monument" / "monument_01.jpg"])
    for restricted in (False, True):
        report = evaluate(source, any_explainer, method="linear,knn,emd", tested_classes=restricted)
        assert report["possible_classes"] == (2 if restricted else 8)
        for figures in report["methods"].values():
            assert ("fish" in [each["label"] for each in figures["confusions"]]) != restricted


def test_duplicates_of_gallery_photos_are_named_and_can_be_left_out(explainer, tmp_path):
    source = source_of(tmp_path, fish=[FISH, STARTER / "fish" / "fish_02.jpg"])
    ImageOps.scale(Image.open(STARTER / "fish" / "fish_03.jpg"), 0.7).save(source / "fish" / "small.png")
    counted, left_out = (
        evaluate(source, explainer, method="knn", without_duplicates=each, noise=5 * each) for each in (False, True)
    )
    assert (counted["methods"]["knn"]["n"], left_out["methods"]["knn"]["n"]) == (3, 1)
    assert {each["image"]: each["duplicate_of"] for each in left_out["duplicates"]} == {
        "fish/fish_02.jpg": "fish/fish_02.jpg",
        "fish/small.png": "fish/fish_03.jpg",
    }


def test_reals_file_labels_a_flat_folder(explainer, tmp_path):
    hammer, other = imagenet_names().index("hammer"), 0
    for number in (1, 2, 3, 4):
        shutil.copy(EXAMPLES / "hammer" / "hammer_01.jpg", tmp_path / f"ILSVRC2012_val_{number:08}.JPEG")
    (tmp_path / "real.json").write_text(json.dumps([[], [other, hammer], [other], [hammer]]))
    tests = GroundTruth.of(tmp_path, explainer.gallery, labels=tmp_path / "real.json")
    assert sorted(photo.source[-6] for photo in tests.photos) == ["2", "4"]
    assert (set(tests.truths.values()), tests.unlabelled) == ({("hammer",)}, 2)


def test_any_of_several_labels_is_right(explainer, tmp_path):
    source, labels = source_of(tmp_path / "tests", bird=[FISH, WINDMILL]), tmp_path / "labels.json"
    labels.write_text(json.dumps({"C:\\tests\\bird\\FISH_01.jpg": ["Bird", "fish"]}), "utf-16")
    figures = evaluate(source, explainer, method="knn", labels=labels)["methods"]["knn"]
    assert (figures["top1"], figures["confusions"]) == (50, [{"truth": "bird", "label": "windmill", "n": 1}])
    for content, message in [
        ('{"fish_01.jpg": "fsh"}', "no class 'fsh'"),
        ("[[1]]", "names none"),
        ('{"train/fish/fish_01.jpg": "fish"}', "names none"),
        ('{"fish_01.png": [12, "x"]}', "no class '12'"),
        ("a,b", "neither"),
    ]:
        labels.write_text(content)
        with pytest.raises(CorrDemoError, match=message):
            evaluate(source, explainer, labels=labels)


@pytest.mark.filterwarnings("ignore::UserWarning")  # lpips loads AlexNet in torchvision's older way
def test_copies_are_the_least_diverse_neighbours(source_copy, gallery_copy, run, monkeypatch, tmp_path):
    torch.manual_seed(0)
    (cache := tmp_path / "torch" / "hub" / "checkpoints").mkdir(parents=True)
    seeded = {key: value.half() for key, value in torchvision.models.alexnet().state_dict().items()}
    torch.save(seeded, cache / torchvision.models.AlexNet_Weights.DEFAULT.url.split("/")[-1])
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    first, *others = (source_copy / "fish").iterdir()
    for other in others:
        shutil.copy(first, other)
    run("build", source_copy, "--out", gallery_copy)
    source = source_of(tmp_path / "tests", fish=[FISH, WINDMILL])
    found = evaluate(source, Explainer.load(gallery_copy), method="linear,knn", diversity="MS-SSIM,lpips")["diversity"]
    assert (found["ms-ssim"]["knn"]["right"], found["lpips"]["knn"]["right"]) == (1, 0)
    assert found["ms-ssim"]["knn"]["wrong"] < 0.5
    assert found["lpips"]["knn"]["wrong"] > 0.01
