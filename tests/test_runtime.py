"""Choosing a device, and running the networks through OpenVINO."""

import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from photos import FISH, WINDMILL

from corr_demo import CorrDemoError, Explainer, build_gallery
from corr_demo.common.bundled import PACKAGE
from corr_demo.gallery.cache import FeatureCache
from corr_demo.gallery.store import PhotoStore
from corr_demo.images.framing import Frame
from corr_demo.images.photos import open_photo
from corr_demo.models.backbones import Backbone
from corr_demo.models.compiling import Compiled
from corr_demo.models.crops import square_crops
from corr_demo.models.dino import Dino
from corr_demo.models.exporting import Export
from corr_demo.models.runtime import Runtime

CPU = Runtime.choose("cpu")
PLAIN = replace(CPU, dtype=torch.float32, compiles=False)
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
compiles = pytest.mark.skipif(not CPU.compiles, reason="OpenVINO is used on x86 only")


def pixels(side):
    photos = [open_photo(FISH), open_photo(WINDMILL)]
    return square_crops(photos, [Frame.whole(each.size) for each in photos], side)


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def assert_same(ours, plain):
    tolerance = 1e-4 if CPU.dtype == torch.float32 else 0.1
    assert (ours - plain).norm() < tolerance * plain.norm()


@compiles
def test_compiled_dino_gives_what_torch_does_for_any_shape(caplog):
    ours, plain = Dino(CPU), Dino(PLAIN)
    pictures = [pixels(98)[0], pixels(140)[1, :84]]
    for each, expected in zip(ours.glance(pictures), plain.glance(pictures), strict=True):
        assert_same(each[:, :49], expected[:, :49])
    for batch in (pixels(224), pixels(112)[:1]):
        assert_same(torch.stack(ours(batch).maps), torch.stack(plain(batch).maps))
    assert not caplog.text


@compiles
def test_a_compiled_resnet_gives_what_torch_does(caplog):
    ours, plain = (Backbone.pretrained("resnet50.tv_in1k", 224, each) for each in (CPU, PLAIN))
    assert_same(ours(pixels(224)), plain(pixels(224)))
    assert not caplog.text


@compiles
def test_a_damaged_conversion_is_made_again_and_a_failed_one_leaves_torch(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path)
    export = Export(torch.nn.AdaptiveMaxPool1d(1, return_indices=True), values := torch.tensor([[1.0, 3.0, 2.0]]))
    conversions = []

    def run(command, **_):
        conversions.append(command)
        return subprocess.CompletedProcess(command, 1, "", "Traceback\nNo such operator")

    monkeypatch.setattr(subprocess, "run", run)
    assert Compiled(export, "weights", torch.float32)(values)[0].item() == 3
    assert "so answers are slower: No such operator" in caplog.text
    [parent] = tmp_path.glob("corr-demo/networks/*")
    (damaged := parent / "0123456789abcdef").mkdir()
    (damaged / "network.xml").write_text("cut short")
    assert Compiled(export, "weights", torch.float32)(values)[0].item() == 3
    assert (len(conversions), damaged.exists()) == (2, False)


@compiles
def test_openvino_never_loads_its_telemetry():
    Dino(CPU)(pixels(98))
    assert "openvino" in sys.modules
    assert not [name for name, module in sys.modules.copy().items() if name.startswith("openvino_telemetry") and module]


def test_no_private_part_of_torch_is_used():
    assert not [
        path for path in PACKAGE.rglob("*.py") if re.search(r"torch\.(\w+\.)*(_[a-z]|ops\.)", path.read_text("utf-8"))
    ]


def test_a_gpu_that_cannot_compute_is_passed_over_unless_it_is_asked_for(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raising(RuntimeError(NO_KERNEL)))
    assert Runtime.choose() == CPU
    assert NO_KERNEL in caplog.text
    with pytest.raises(CorrDemoError, match=f"cannot use the device cuda: {NO_KERNEL}"):
        Runtime.choose("cuda")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried"), "too little free memory"),
        (RuntimeError(NO_KERNEL), "no kernel"),
    ],
)
@pytest.mark.parametrize("where", [(PhotoStore, "embeddings"), (torch.nn.Module, "load_state_dict")])
def test_a_gpus_fault_is_not_blamed_on_the_gallery(monkeypatch, where, error, words):
    monkeypatch.setattr(*where, raising(error))
    with pytest.raises(CorrDemoError, match=f"^The GPU .*{words}.*--device cpu"):
        Explainer.load()


@pytest.mark.usefixtures("tiny")
def test_commands_take_a_device_and_a_build_says_which_runs(run, small_source, tmp_path, monkeypatch):
    monkeypatch.setenv("CORR_DEMO_DEVICE", "")
    assert "Unknown device 'gpu'" in run("explain", FISH, "--device", "gpu")[0]
    assert "Device: cpu" in run("build", small_source, "--out", tmp_path, "--device", "CPU")[2]


def test_a_cache_takes_a_part_of_the_free_memory():
    fetched = []
    cache = FeatureCache(
        lambda key, rows: fetched.extend(rows) or ({key: torch.zeros(25)} for _ in rows), 50, lambda: 400
    )
    for row in (0, 1, 0, 2, 1):  # two rows fit
        cache.get("patches", [row])
    assert fetched == [0, 1, 2, 1]


@pytest.mark.usefixtures("tiny")
def test_on_macos_faiss_is_never_imported(small_source, tmp_path, monkeypatch):
    elsewhere = build_gallery(small_source, tmp_path / "elsewhere", compress=True).folder
    expected = Explainer.load(elsewhere).explain(FISH).label
    monkeypatch.setattr("corr_demo.gallery.vectors.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "corr_demo.gallery.compression", None)
    assert not build_gallery(small_source, tmp_path / "here", compress=True).compressed
    explainer = Explainer.load(elsewhere)
    assert explainer.explain(FISH).label == expected
    explainer.add(FISH, "carp")
    assert Explainer.load(explainer.save()).explain(FISH).label == "carp"
