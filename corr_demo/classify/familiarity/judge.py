"""Puts the checks together. A photo is as familiar as its weakest check makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import repeat
from typing import Any, NamedTuple

import torch
from torch import Tensor

from corr_demo.classify.familiarity.background import kind_scores
from corr_demo.classify.familiarity.likeness import best_cosines
from corr_demo.classify.familiarity.membership import ClassModel
from corr_demo.classify.familiarity.regions import RegionModel
from corr_demo.classify.ranking import Ranking
from corr_demo.classify.scoring.metric import affine, cell_attention
from corr_demo.classify.scoring.scorer import Parameters
from corr_demo.gallery.gallery import Gallery
from corr_demo.models.encoders import Features

Measures = dict[str, Tensor]
"""A value for each photo, by the check's name. Higher is more familiar."""

_STEPS = {"kind": 0.04, "class": 0.5, "region": 0.033}  # how much of each measure makes one logit of familiarity
_COSINE_STEP = 0.1  # the same, as a share of the way from the limit to 1
_FURTHEST_COPY, _ROUNDING = 0.03, 2e-4  # 1 − cosine
_RELIED_ON = 0.15  # an answer hangs on the regions that get this share of the attention
# The chance that a photo is of no class, when a measure is at its limit. Many photos of the classes reach the last two.
_NONE_AT_THE_LIMIT = {"kind": 0.75, "region": 0.5, "class": 0.1, "cosine": 0.1}
_HALVED = ("axes", "patches")  # the large tensors, which are stored in float16


class Judgement(NamedTuple):
    """How familiar one photo is."""

    familiarity: float
    chance_of_none: float  # that it is of none of the classes
    novelty: Tensor | None = None  # (cells,), on the CPU; over 1 where the photo is unlike the gallery
    taught_copy: int | None = None  # the place of a candidate that is the same photo, and that a person has labelled

    @property
    def is_unfamiliar(self) -> bool:
        return self.familiarity < 0.5


@dataclass(frozen=True)
class Checks:
    """What was learnt for the checks that go beyond the nearest photo's cosine."""

    classes: ClassModel
    regions: RegionModel
    blend: Tensor  # the weights of the three `signs` in the "class" measure, and an offset
    kinds: Tensor | None  # None for a backbone that has no background vectors

    def stored(self) -> Parameters:
        named = vars(self.classes) | vars(self.regions) | {"blend": self.blend}
        named |= {name: named[name].half() for name in _HALVED} | ({} if self.kinds is None else {"kinds": self.kinds})
        return {name: each.cpu().contiguous() for name, each in named.items()}

    @classmethod
    def read(cls, stored: Parameters, device: torch.device) -> "Checks":
        values = {name: each.to(device, torch.float32) for name, each in stored.items()}

        def part(kind: Any) -> Any:
            return kind(*(values[each.name] for each in fields(kind)))

        return cls(part(ClassModel), part(RegionModel), values["blend"], values.get("kinds"))

    def measure(self, features: Features, nearest: Tensor) -> tuple[Measures, Tensor]:
        """Return the measures, and each cell's novelty. `nearest` is each photo's best score by kNN."""
        assert features.attention is not None
        novelty, attention = self.regions.patch_novelty(features.patches), cell_attention(features.attention)
        found = signs(self.classes.membership(features.embeddings), nearest, attended(novelty, attention))
        if features.textures is not None:
            novelty = novelty.maximum(self.regions.texture_novelty(features.textures))
        measures = {"class": affine(found, self.blend), "region": -relied_on(novelty, attention)}
        if self.kinds is not None:
            measures["kind"] = kind_scores(features.embeddings, self.kinds)
        return measures, novelty


class Judge:
    """Judges photos for one gallery. `limits` has the lowest familiar value of each measure."""

    def __init__(
        self, gallery: Gallery, limits: Mapping[str, float], parameters: Parameters, unfitted: Sequence[int] = ()
    ) -> None:
        self._gallery, self._limits, self._unfitted = gallery, limits, frozenset(unfitted)
        self._checks = Checks.read(parameters, gallery.device) if parameters else None

    def measure(
        self, features: Features, rankings: Sequence[Ranking], among: Tensor | None = None
    ) -> tuple[Measures, Tensor | None]:
        least, candidates = self._limits["cosine"], [each.candidates for each in rankings]
        exact_under = least + 3 * _COSINE_STEP * (1 - least)
        cosines = best_cosines(self._gallery.embeddings, features.embeddings, candidates, exact_under, among)
        nearest = torch.stack([each.cosines.max() for each in rankings])
        measures, novelty = self._checks.measure(features, nearest) if self._checks else ({}, None)
        return {"cosine": cosines} | {name: each.cpu() for name, each in measures.items()}, novelty

    def judge(self, features: Features, rankings: Sequence[Ranking], among: Tensor | None = None) -> list[Judgement]:
        """Judge ranked photos. `among` is true for the gallery photos that may vouch for them; by default all may."""
        measures, novelty = self.measure(features, rankings, among)
        maps = repeat(None) if novelty is None else novelty.cpu() / -self._limits["region"]
        judgements = []
        for row, (full, ranking, cells) in enumerate(zip(judged(measures, self._limits), rankings, maps, strict=False)):
            copy = self._taught_copy(features.embeddings[row], ranking)
            if copy is None and ranking.candidates[0] not in self._unfitted:
                judgements.append(full._replace(novelty=cells))
            else:  # the other checks know nothing of a photo that came after the fit, so only the cosine counts
                [plain] = judged({"cosine": measures["cosine"][row, None]}, self._limits)
                judgements.append(plain._replace(taught_copy=copy))
        return judgements

    def _taught_copy(self, embedding: Tensor, ranking: Ranking) -> int | None:
        places = [at for at, photo in enumerate(ranking.candidates) if self._gallery.is_taught(photo)]
        if not places:
            return None
        distances = 1 - (self._gallery.embeddings[torch.tensor(ranking.candidates)] @ embedding).cpu()
        best = min(places, key=distances.tolist().__getitem__)
        furthest = min(_COSINE_STEP * (1 - self._limits["cosine"]), _FURTHEST_COPY)
        is_copy = distances[best] <= max(furthest, _ROUNDING) and distances[best] == distances.min()
        return best if is_copy else None


def judged(measures: Measures, limits: Mapping[str, float]) -> list[Judgement]:
    """Judge each photo by how far its measures are above their limits."""
    steps = _STEPS | {"cosine": _COSINE_STEP * max(1 - limits["cosine"], 1e-3)}
    logits = torch.stack([(values.double() - limits[name]) / steps[name] for name, values in measures.items()], 1)
    doubts = torch.tensor([_NONE_AT_THE_LIMIT[name] for name in measures]).logit() - logits
    return list(map(Judgement, logits.amin(1).sigmoid().tolist(), doubts.amax(1).sigmoid().tolist()))


def signs(membership: Tensor, nearest: Tensor, novelty: Tensor) -> Tensor:
    """Gather what speaks for a photo being of one of the classes, and not a relative: (Q,) each → (Q, 3)."""
    return torch.stack([membership, nearest.to(membership.device), -novelty], 1)


def attended(novelty: Tensor, attention: Tensor) -> Tensor:
    """Average the cells' novelty by their attention, in a way that lets a small, new part stand out."""
    above_usual = (novelty - novelty.median(1, keepdim=True).values / 2).clamp_min(0)
    return ((above_usual**4 * attention).sum(1) / attention.sum(1)) ** 0.25


def relied_on(novelty: Tensor, attention: Tensor) -> Tensor:
    """Return the highest novelty that cells reach which together get enough attention to decide an answer."""
    ordered, cells = novelty.sort(descending=True)
    shares = attention.gather(1, cells).cumsum(1) / attention.sum(1, keepdim=True)
    return ordered.gather(1, (shares < _RELIED_ON).sum(1, keepdim=True))[:, 0]
