"""Embeds photos of the wide world, against which a gallery learns what it is not about."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from corr_demo.common.outputs import check_output, write_output
from corr_demo.datasets.files import photo_files
from corr_demo.datasets.photos import LabelledPhoto, readable_batches
from corr_demo.models.encoders import Encoder
from corr_demo.models.encoding import OPTIONS
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import DINO_BASE, DINO_SMALL


def write_background(folder: Path, out: Path) -> None:
    """Write the photos' vectors for each of the dino recipes' backbones, with each choice of layers."""
    check_output(out, "background")
    photos, vectors = [LabelledPhoto(path, path.name, "") for path in photo_files([folder])], {}
    for recipe, layers in product((DINO_SMALL, DINO_BASE), OPTIONS["layers"]):
        encoder = recipe.with_fixed({"layers": layers}).encoder.make(Runtime.choose(None))
        vectors[encoder.config.background_name] = torch.cat(list(_vectors(encoder, photos)))
    write_output(out, "background", save(vectors))


@torch.inference_mode()
def _vectors(encoder: Encoder, photos: list[LabelledPhoto]) -> Iterator[Tensor]:
    """Keep the class token and the attended patches, a byte a value. Only their direction counts."""
    for batch in readable_batches(photos, encoder.config.background_name, encoder.runtime.batch_size):
        _, features = encoder.encode([photo for _, photo in batch], "target", describe=False)
        kept = features.embeddings[:, : 2 * features.patches.shape[2]]
        yield (127 * kept / kept.abs().amax(1, keepdim=True)).round().to("cpu", torch.int8)
