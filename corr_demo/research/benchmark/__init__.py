"""Measures how fast each feature is, through each interface. docs/speed.md describes the parts."""

import platform
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from corr_demo.errors import CorrDemoError, choose
from corr_demo.explainer import Explainer
from corr_demo.models.runtime import Runtime
from corr_demo.research.benchmark.bench import Bench, Figures

# Maps each part to the module that has a function of that name. A module is imported only when it is needed.
_PARTS = {
    "queries": "library",
    "python": "library",
    "sizes": "library",
    "references": "references",
    "commands": "processes",
    "api": "processes",
    "browser": "browser",
    "build": "building",
    "edits": "editing",
    "growth": "building",
    "vectors": "synthetic",
    "crowd": "crowding",
}
_SLOW = ("growth", "vectors", "crowd")


def parts_named(names: str) -> list[str]:
    options = {part: [part] for part in _PARTS} | {"all": [part for part in _PARTS if part not in _SLOW]}
    return list(dict.fromkeys(part for name in names.split(",") for part in choose("part", name, options)))


def describe(runtime: Runtime) -> dict[str, str]:
    device = runtime.device
    processor = (
        f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    )
    return {
        "device": str(device),
        "precision": runtime.precision,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
    }


def run_parts(
    source: str, explainer: Explainer, parts: Sequence[str], methods: Sequence[str], limit: int
) -> Iterator[tuple[str, str, Figures]]:
    """Run the parts, and yield (part, name, figures) for each measurement as soon as it is made."""
    try:
        runs = {part: getattr(import_module(f"{__name__}.{_PARTS[part]}"), part) for part in parts}
    except ModuleNotFoundError as error:
        raise CorrDemoError(
            f'This benchmark needs {error.name}: in the project\'s folder, pip install ".[dev]"'
        ) from error
    with TemporaryDirectory(prefix="corr-demo-benchmark-") as folder:
        bench = Bench(source, explainer, methods, limit, Path(folder))
        for part, run in runs.items():
            yield from ((part, name, figures) for name, figures in run(bench))
