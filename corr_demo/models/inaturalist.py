"""The paper's backbone for birds: a ResNet-50 that Zhou, Cui, Wei and Chen (BBN, CVPR 2020) trained on iNaturalist."""

from pathlib import Path
from typing import Any

import timm
from safetensors.torch import load, save

from corr_demo.models.checkpoints import read_checkpoint, reading

NAME = "inaturalist"  # recipes use this in place of a timm name
_EXPECTED = "the iNaturalist ResNet-50"
_BRANCHES = {"cb_block": "layer4.2", "rb_block": "layer4.3"}  # the paper runs these two branches in sequence


def converted(checkpoint: Path) -> bytes:
    """Convert the authors' checkpoint to the content of the safetensors file that a gallery keeps."""
    with reading(checkpoint, _EXPECTED):
        content, state = read_checkpoint(checkpoint), {}
        for key, value in content.get("state_dict", content).items():
            if (name := key.removeprefix("module.")).startswith("backbone."):
                block, _, rest = name.removeprefix("backbone.").partition(".")
                state[f"{_BRANCHES.get(block, block)}.{rest}"] = value
        network = _untrained()
        if missing := network.load_state_dict(state, strict=False).missing_keys:
            raise KeyError(missing[0])
    return save(network.state_dict())


def network_from(weights: bytes) -> Any:
    network = _untrained()
    with reading("The gallery's backbone", _EXPECTED):
        network.load_state_dict(load(weights))
    return network


def _untrained() -> Any:
    return timm.create_model("resnet50.tv_in1k", layers=(3, 4, 6, 4), num_classes=0)
