"""Matcher files: our safetensors format, and the published network's checkpoint."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from corr_demo.common.bundled import MATCHER_WEIGHTS
from corr_demo.errors import CorrDemoError
from corr_demo.models.checkpoints import read_checkpoint, reading
from corr_demo.models.matching.head import HeadConfig
from corr_demo.models.matching.matchers import DinoMatcher, Matcher, PublishedMatcher
from corr_demo.models.matching.sharing import Sharing
from corr_demo.models.runtime import Runtime

_KINDS: dict[str, type[DinoMatcher | PublishedMatcher]] = {kind.kind: kind for kind in (DinoMatcher, PublishedMatcher)}
_SHARING_BY_SIZE: dict[int, Sharing] = {55: "psi", 15: "iso", 625: "full"}


def serialise_matcher(matcher: Matcher) -> bytes:
    """Return the content of a safetensors file that has the matcher's kind and sizes in its header."""
    description = json.dumps({"kind": matcher.kind, "head": asdict(matcher.head.config)})
    state = {key: value.to(matcher.stored_dtype).contiguous() for key, value in matcher.state_dict().items()}
    return save(state, {"matcher": description})


def bundled_matcher(runtime: Runtime) -> Matcher:
    return load_matcher(MATCHER_WEIGHTS, runtime)


def load_matcher(path: Path, runtime: Runtime) -> Matcher:
    """Load a .safetensors file of ours, or else a published checkpoint such as pas_psi.pt."""
    return read_matcher(path)(runtime)


def read_matcher(path: Path) -> Callable[[Runtime], Matcher]:
    """Read a matcher's file, and return a function that builds the matcher. That is slow, and needs no file."""
    if not path.is_file():
        raise CorrDemoError(f"No matcher file at {path}")
    read = _read_safetensors if path.suffix == ".safetensors" else _read_published
    with reading(path, "a CHM matcher"):
        kind, config, state = read(path)

    def make(runtime: Runtime) -> Matcher:
        with reading(path, "a CHM matcher"):
            matcher = _KINDS[kind](config, runtime)
            matcher.load_state_dict(state)
        return matcher.eval().requires_grad_(False)

    return make


def _read_safetensors(path: Path) -> tuple[str, HeadConfig, dict[str, Tensor]]:
    with safe_open(path, "pt") as file:
        description = json.loads((file.metadata() or {})["matcher"])
    return description["kind"], HeadConfig(**description["head"]), load_file(path)


def _read_published(path: Path) -> tuple[str, HeadConfig, dict[str, Tensor]]:
    checkpoint = read_checkpoint(path)
    vote4d = checkpoint["learner.chm4d.weight"].reshape(1, -1)
    vote6d = [checkpoint[key].flatten() for key in sorted(checkpoint) if key.startswith("learner.chm6d.param")]
    state = {
        "head.vote4d.weight": vote4d,
        "head.vote4d.bias": checkpoint["learner.chm4d.bias"].reshape(()),
        "head.vote6d.weight": torch.cat(vote6d).view(-1, vote4d.numel()),
        "head.vote6d.bias": checkpoint["learner.chm6d.bias"].reshape(()),
    }
    for key, value in checkpoint.items():
        if key.startswith("learner.conv2ds."):
            state[key.replace("learner.conv2ds", "head.projections")] = value
        elif key.startswith("backbone.") and not key.startswith(("backbone.layer4", "backbone.fc")):
            halves = value.chunk(2) if value.ndim else (value, value)
            for role, half in zip(("source", "target"), halves, strict=True):
                state[key.replace("backbone", f"towers.{role}")] = half
    return PublishedMatcher.kind, HeadConfig(_SHARING_BY_SIZE[vote4d.numel()]), state
