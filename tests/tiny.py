"""A whole recipe in one place. It runs no pretrained network, so tests of storage and sources use it to save time."""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F

from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.metric_scorer import MetricScorer
from corr_demo.classify.voting.weighted import WeightedVote
from corr_demo.models.crops import square_crops
from corr_demo.models.encoders import Encoder, EncoderConfig, Features
from corr_demo.recipes import DINO_SMALL
from corr_demo.research.benchmark.launching import served

WIDTH = 64


class ColourEncoder(Encoder):
    """A patch is a soft histogram of its pixels' colours and contrasts."""

    has_attention = True
    backbone_sha256 = "none"

    def encode_frames(self, photos, frames, role, describe):
        pixels = square_crops(photos, frames, self.config.crop).to(self.runtime.device).permute(0, 3, 1, 2) / 255
        contrast = (pixels - F.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False)).abs()
        generator, channels = torch.Generator().manual_seed(0), 256  # which the matcher expects
        filters, phases = (torch.randn(channels, size, generator=generator).to(pixels) for size in (6, 1))
        waves = F.conv2d(torch.cat([pixels, 6 * contrast], 1), filters[..., None, None], 3 * phases[:, 0]).cos()
        maps = F.adaptive_avg_pool2d(waves, self.config.grid)
        patches = maps[:, :WIDTH].flatten(2).mT.contiguous()
        embeddings = F.normalize(torch.cat([patches.std(1), patches.mean(1)], 1))
        attention = torch.full_like(patches[..., 0], 1 / patches.shape[1])
        return Features(embeddings, patches, attention, self.matcher.head.describe(maps) if describe else None)


TINY = Recipe("tiny", EncoderConfig(ColourEncoder, "none", 32, 16), MetricScorer, WeightedVote, DINO_SMALL.settings)

_WITH_TINY = """
import sys, tiny
from corr_demo import cli, recipes
recipes.RECIPES["tiny"] = recipes.DEFAULT_RECIPE = tiny.TINY
cli.main(sys.argv[1:])
"""


def served_with_tiny(*arguments, **variables):
    """Runs a command that serves a page, in a process whose default recipe is this one."""
    command = [sys.executable, "-c", _WITH_TINY, *arguments]
    return served(command, PYTHONPATH=str(Path(__file__).parent), **variables)
