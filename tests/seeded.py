"""The seeded inputs and checkpoint on which the published CHM code gave `data/chm-golden.json`."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch
import torchvision

DATA = Path(__file__).parent / "data"
GOLDEN = json.loads((DATA / "chm-golden.json").read_text())


def normal(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.tensor(values, dtype=torch.float32)


def seeded_tensor(key, shape, sharing):
    n = normal(key, shape)
    if key.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if key in ("learner.chm6d.bias", "learner.chm4d.bias"):
        return torch.full(shape, -2.0 if "6d" in key else -8.0)
    if key.startswith("learner.chm6d."):
        return 32 * n.abs() / {"psi": 220, "iso": 45, "full": 5625}[sharing]
    if key == "learner.chm4d.weight":
        return 100 * n.abs() / n.numel()
    if len(shape) in (2, 4):
        return n / math.sqrt(math.prod(shape[1:]))
    if key.endswith("running_var"):
        return 1 + 0.1 * n.abs()
    return 1 + 0.1 * n if key.endswith("weight") else 0.1 * n


def write_inaturalist_checkpoint(path):
    """With the keys of BBN's file: torchvision's ResNet-50, whose last block is there twice, as two branches."""
    state = {"module.classifier.weight": torch.zeros(8142, 4096), "module.classifier.bias": torch.zeros(8142)}
    for key, value in torchvision.models.resnet50().state_dict().items():
        branches = [key.replace("layer4.2", branch) for branch in ("cb_block", "rb_block")]
        for name in (f"module.backbone.{each}" for each in set(branches) if not key.startswith("fc.")):
            state[name] = seeded_tensor(name, value.shape, None)
    torch.save(state, path)
    return path


def write_checkpoint(path, sharing):
    """A file with the keys and shapes of pas_psi.pt, or of its iso or full sibling."""
    lines = (line.split(maxsplit=1) for line in (DATA / "chm-checkpoint-keys.txt").read_text().splitlines())
    shapes = {key: json.loads(shape) for key, shape in lines if key.startswith("backbone.")}
    shapes |= GOLDEN[sharing]["head_shapes"]
    torch.save({key: seeded_tensor(key, shape, sharing) for key, shape in shapes.items()}, path)
    return path
