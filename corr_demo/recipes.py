"""The recipes. Each is put together here, and nothing else asks which one it is dealing with."""

from dataclasses import replace

from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.metric_scorer import MetricScorer
from corr_demo.classify.scoring.paper_scorer import PaperScorer
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.majority import MajorityVote
from corr_demo.classify.voting.weighted import WeightedVote
from corr_demo.models.dino import DINO_SMALL as DINO_SMALL_NETWORK
from corr_demo.models.encoders import CropEncoder, EncoderConfig, SubjectEncoder

PAPER = Recipe(
    "paper",
    EncoderConfig(CropEncoder, "resnet50.tv_in1k", crop=224, grid=7),
    PaperScorer,
    MajorityVote,
    Settings(),
)
DINO_SMALL = Recipe(
    "dino-small",
    EncoderConfig(SubjectEncoder, DINO_SMALL_NETWORK, crop=224, grid=16),
    MetricScorer,
    WeightedVote,
    Settings(threshold=0, ties="rank", whole_photo=0.5),
)
DINO_BASE = replace(DINO_SMALL, name="dino-base").with_backbone("vit_base_patch14_reg4_dinov2.lvd142m")

RECIPES = {recipe.name: recipe for recipe in (DINO_SMALL, DINO_BASE, PAPER)}
DEFAULT_RECIPE = DINO_SMALL
