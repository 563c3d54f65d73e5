"""Trains the bundled matcher's projections and Hough layers on frozen DINOv2-S features."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from tqdm import trange

from corr_demo.common.outputs import check_output, write_output
from corr_demo.datasets.keypoints import cub_birds, pascal_pairs
from corr_demo.errors import CorrDemoError
from corr_demo.models.matching.head import HeadConfig, soft_sampler
from corr_demo.models.matching.hough import HoughLayer
from corr_demo.models.matching.matchers import DinoMatcher
from corr_demo.models.matching.sharing import Sharing
from corr_demo.models.matching.weights import serialise_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.research.training_pairs import Batch, TrainingPairs

BUNDLED_HEAD = HeadConfig(
    channels=256, width=64, scales=(12, 16, 22), side=14, fine_side=22, extent=15 / 16, sigma=12.0, reach=0.13
)


@dataclass(frozen=True)
class Schedule:
    steps: int
    object_pairs: int = 8
    bird_pairs: int = 6
    warp_pairs: int = 2
    feature_rate: float = 1e-3
    hough_rate: float = 3e-2
    weight_decay: float = 0.5
    distance_weight: float = 15.0
    seed: int = 0


def train_to_file(pascal: Path, cub: Path, out: Path, sharing: Sharing, *, voting: bool, steps: int) -> None:
    """Train on the photos of PF-PASCAL's training pairs, paired freely within a class, and on CUB's training split."""
    if out.suffix != ".safetensors":
        raise CorrDemoError(f"Cannot write {out}: name a .safetensors file")
    check_output(out, "matcher")
    runtime = Runtime.choose()
    objects = list(dict.fromkeys(photo for pair in pascal_pairs(pascal, "train") for photo in pair))
    pairs = TrainingPairs(objects, list(cub_birds(cub, ["train"]).values()), runtime.device)
    config = replace(BUNDLED_HEAD, sharing=sharing, radius=BUNDLED_HEAD.radius if voting else 0)
    write_output(out, "matcher", serialise_matcher(train_matcher(pairs, config, Schedule(steps), runtime)))


def train_matcher(pairs: TrainingPairs, config: HeadConfig, schedule: Schedule, runtime: Runtime) -> DinoMatcher:
    torch.manual_seed(schedule.seed)
    matcher = DinoMatcher(config, runtime)
    _start_as_plain_matching(matcher)
    hough = [value for name, value in matcher.named_parameters() if name.startswith("head.vote")]
    features = [value for name, value in matcher.named_parameters() if not name.startswith("head.vote")]
    optimiser = torch.optim.AdamW(
        [{"params": features, "weight_decay": schedule.weight_decay}, {"params": hough, "weight_decay": 0}]
    )
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [schedule.feature_rate, schedule.hough_rate], schedule.steps, pct_start=0.05, cycle_momentum=False
    )
    for _ in trange(schedule.steps, desc="Training", unit="step"):
        batch = pairs.draw(schedule.object_pairs, schedule.bird_pairs, schedule.warp_pairs, matcher.side)
        optimiser.zero_grad()
        _loss(matcher, batch, schedule.distance_weight).backward()
        torch.nn.utils.clip_grad_norm_(matcher.parameters(), 1.0)
        optimiser.step()
        rates.step()
    return matcher.eval()


def _loss(matcher: DinoMatcher, batch: Batch, distance_weight: float) -> Tensor:
    """Return the cross-entropy of where each point lands, plus the distance by which its expected position misses."""
    head = matcher.head
    sources, targets = head.describe(matcher.feature_maps(batch.pixels.flatten(0, 1), "source")).chunk(2)
    points, truth = batch.points
    landing = head.landing(sources, targets, points)
    entropy = -(soft_sampler(truth, head.cells, head.config.reach) * (landing + 1e-8).log()).sum(-1)
    distance = (landing @ head.cells - truth).norm(dim=-1)
    return ((entropy + distance_weight * distance) * batch.visible).sum() / batch.visible.sum().clamp_min(1)


@torch.no_grad()
def _start_as_plain_matching(matcher: DinoMatcher) -> None:
    """Set the weights to plain matching: no context, one projection for all scales, and no voting by neighbours."""
    head = matcher.head
    matcher.get_parameter("context.2.weight").zero_()
    first, *others = head.projections.parameters()
    centre = torch.nn.init.orthogonal_(first[:, :, 1, 1].clone())
    for weight in (first, *others):
        weight.zero_()[:, :, 1, 1] = centre
    _pass_through(head.vote6d, gain=5, bias=-3)
    _pass_through(head.vote4d, gain=15, bias=-3)


def _pass_through(layer: HoughLayer, gain: float, bias: float) -> None:
    centre = [groups.flatten()[groups.numel() // 2] for groups in (layer.scale_group, layer.position_group)]
    layer.weight[tuple(centre)] = gain
    layer.bias.fill_(bias)
