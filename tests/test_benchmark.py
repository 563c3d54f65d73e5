"""Every part of the benchmark runs, on tiny inputs. No test looks at how long anything took."""

import io
import json
from contextlib import redirect_stdout

import pytest
import torch
from photos import STARTER
from torchvision.models import resnet50

from corr_demo.cli import main
from corr_demo.research.benchmark import bench, building, crowding, editing, processes, synthetic


@pytest.fixture
def benchmark(run, monkeypatch):
    monkeypatch.setattr(bench, "LARGE_SIZE", (800, 600))
    monkeypatch.setattr(bench, "resnet50", lambda: torch.nn.Conv2d(3, 64, 7))  # a small yardstick

    def benchmark(source, gallery, *options):
        status, out, _ = run("benchmark", source, "--gallery", gallery, "--limit", 3, "--json", *options)
        assert not status
        return json.loads(out)

    return benchmark


def in_this_process(*arguments):
    with redirect_stdout(io.StringIO()), pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    assert not stop.value.code


def test_by_default_it_times_queries_in_passes(benchmark, small_source, small_gallery, monkeypatch):
    monkeypatch.setattr(bench, "resnet50", resnet50)
    report = benchmark(small_source, small_gallery)
    assert report.keys() == {"device", "precision", "hardware", "methods"}
    for timing in map(report["methods"].get, ("knn", "emd", "chm")):
        assert timing["passes"] == pytest.approx(timing["ms"] / timing["pass_ms"], abs=0.02)


def test_an_unreadable_photo_is_named_and_skipped(run, source_copy):
    (source_copy / "fish" / "broken.jpg").write_text("not a photo")
    status, out, errors = run("benchmark", source_copy, "--method", "knn")
    assert (status, str(source_copy / "fish" / "broken.jpg") in errors, "queries: knn" in out) == (None, True, True)


@pytest.mark.parametrize(
    ("part", "name", "figure"),
    [
        ("python", "why_not, large photo", "passes"),
        ("sizes", "small photo", "passes"),
        ("references", "plain emd", "passes"),
        ("commands", "publish --dry-run", "ms"),
        ("api", "server", "megabytes"),
        ("browser", "browse the gallery", "ms"),
        ("build", "each photo", "networks_ms"),
        ("edits", "relabel, and save", "ms"),
    ],
)
def test_each_part_reports_its_figures(benchmark, small_source, small_gallery, part, name, figure, monkeypatch):
    # The figures do not matter here, so commands spare themselves a start.
    monkeypatch.setattr(building, "_ROUNDS", 2)
    for module in (processes, editing):
        monkeypatch.setattr(module, "run_command", in_this_process)
    assert benchmark(small_source, small_gallery, "--part", part, "--method", "emd")[part][name][figure] > 0


def test_a_crowd_gets_its_own_answers(benchmark, small_source, small_gallery, monkeypatch):
    monkeypatch.setattr(crowding, "VISITORS", 4)
    monkeypatch.setattr(crowding, "SECONDS", 4)
    found = benchmark(small_source, small_gallery, "--part", "crowd")["crowd"]
    assert found["errors and wrong photos"] == {"answers": 0}
    assert min(found[step]["answers"] for step in ("/explain", "upload to boxes", "CHM-Corr")) > 0


def test_growth_builds_a_larger_source(benchmark, small_source, small_gallery, monkeypatch):
    monkeypatch.setattr(building, "_GROWTH", 2)
    growth = benchmark(small_source, small_gallery, "--part", "growth", "--method", "knn")["growth"]
    assert list(growth)[::3] == ["build 6 photos", "build 12 photos"]
    assert growth["build 12 photos"]["megabytes"] > 0


def test_synthetic_vectors_are_searched_through_a_real_gallery(benchmark, paper, monkeypatch):
    monkeypatch.setattr(synthetic, "VECTORS", 3000)
    found = benchmark(STARTER, paper.gallery.folder, "--part", "vectors")["vectors"]
    assert "index 3000 synthetic vectors" in found
    assert found["files cached by the system"]["percent_of_exact_top_50"] >= 98


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--part", "vectors"], "paper recipe"), (["--part", "pyton"], "Unknown part"), (["--limit", 2], "more than 2")],
)
def test_a_mistake_is_named(run, small_source, options, message):
    assert message in run("benchmark", small_source, *options)[0]
