"""Puts the checks together. A photo is as familiar as its weakest check makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import torch
from scipy.special import expit, logit
from torch import Tensor

from corr_demo.classify.familiarity.background import kind_scores
from corr_demo.classify.familiarity.likeness import best_cosines
from corr_demo.classify.familiarity.membership import ClassModel
from corr_demo.classify.familiarity.regions import RegionModel
from corr_demo.classify.ranking import Ranking
from corr_demo.classify.scoring.metric import cell_attention
from corr_demo.classify.scoring.scorer import Parameters
from corr_demo.gallery.gallery import Gallery
from corr_demo.models.encoders import Features

Measures = dict[str, Tensor]
"""A value for each photo, by the check's name. Higher is more familiar."""

_STEPS = {"kind": 0.04, "class": 0.5, "region": 0.033}  # how much of each measure makes one logit of familiarity
_COSINE_STEP = 0.1  # the same, as a share of the way from the limit to 1
_RELIED_ON = 0.15  # an answer hangs on the regions that get this share of the attention
_NONE_AT_THE_LIMIT = 0.1


class Judgement(NamedTuple):
    """How familiar one photo is."""

    logit: float  # negative if it is unfamiliar
    novelty: Tensor | None = None  # (cells,), on the CPU; over 1 where the photo is unlike the gallery

    @property
    def familiarity(self) -> float:
        return float(expit(self.logit))

    @property
    def chance_of_none(self) -> float:
        """The probability that it is of none of the classes."""
        return float(expit(logit(_NONE_AT_THE_LIMIT) - self.logit))


@dataclass(frozen=True)
class Checks:
    """What was learnt for the checks that go beyond the nearest photo's cosine."""

    classes: ClassModel
    regions: RegionModel
    blend: Tensor  # the weights of membership and of attended novelty in the "class" measure, and an offset
    kinds: Tensor | None  # None for a backbone that has no background vectors

    def stored(self) -> Parameters:
        named = vars(self.classes) | vars(self.regions) | {"blend": self.blend, "kinds": self.kinds}
        return {name: each.cpu().contiguous() for name, each in named.items() if each is not None}

    @classmethod
    def read(cls, stored: Parameters, device: torch.device) -> "Checks":
        values = {name: each.to(device) for name, each in stored.items()}

        def part(kind: Any) -> Any:
            return kind(*(values[each.name] for each in fields(kind)))

        return cls(part(ClassModel), part(RegionModel), values["blend"], values.get("kinds"))

    def measure(self, features: Features) -> tuple[Measures, Tensor]:
        """Return the measures, and each cell's novelty."""
        assert features.attention is not None
        novelty, attention = self.regions.patch_novelty(features.patches), cell_attention(features.attention)
        signs = torch.stack([self.classes.membership(features.embeddings), attended(novelty, attention)], 1)
        if features.textures is not None:
            novelty = novelty.maximum(self.regions.texture_novelty(features.textures))
        measures = {"class": signs @ self.blend[:2] + self.blend[2], "region": -relied_on(novelty, attention)}
        if self.kinds is not None:
            measures["kind"] = kind_scores(features.embeddings, self.kinds)
        return measures, novelty


class Judge:
    """Judges photos for one gallery. `limits` has the lowest familiar value of each measure."""

    def __init__(self, gallery: Gallery, limits: Mapping[str, float], parameters: Parameters) -> None:
        self._gallery, self._limits = gallery, limits
        self._checks = Checks.read(parameters, gallery.device) if parameters else None

    def measure(self, features: Features, rankings: Sequence[Ranking]) -> tuple[Measures, Tensor | None]:
        least, candidates = self._limits["cosine"], [each.candidates for each in rankings]
        exact_under = least + 3 * _COSINE_STEP * (1 - least)
        cosines = best_cosines(self._gallery.embeddings, features.embeddings, candidates, exact_under)
        measures, novelty = self._checks.measure(features) if self._checks else ({}, None)
        return {"cosine": cosines} | {name: each.cpu() for name, each in measures.items()}, novelty

    def judge(self, features: Features, rankings: Sequence[Ranking]) -> list[Judgement]:
        measures, novelty = self.measure(features, rankings)
        logits = weakest(measures, self._limits).tolist()
        if novelty is None:
            return list(map(Judgement, logits))
        return list(map(Judgement, logits, novelty.cpu() / -self._limits["region"]))


def weakest(measures: Measures, limits: Mapping[str, float]) -> Tensor:
    """Return each photo's logit of familiarity, which is how far its weakest measure is above its limit."""
    steps = _STEPS | {"cosine": _COSINE_STEP * max(1 - limits["cosine"], 1e-3)}
    return torch.stack([(values - limits[name]) / steps[name] for name, values in measures.items()]).amin(0)


def attended(novelty: Tensor, attention: Tensor) -> Tensor:
    """Average the cells' novelty by their attention, with a power that lets a small, new part count."""
    return ((novelty**4 * attention).sum(1) / attention.sum(1)) ** 0.25


def relied_on(novelty: Tensor, attention: Tensor) -> Tensor:
    """Return the highest novelty that cells reach which together get enough attention to decide an answer."""
    ordered, cells = novelty.sort(descending=True)
    shares = attention.gather(1, cells).cumsum(1) / attention.sum(1, keepdim=True)
    return ordered.gather(1, (shares < _RELIED_ON).sum(1, keepdim=True))[:, 0]
