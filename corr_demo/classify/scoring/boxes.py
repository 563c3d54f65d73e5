"""Which cells of a query get a box for each class, and what each box weighs."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.ranking import Request, discount
from corr_demo.classify.scoring.evidence import Evidence, standing_out
from corr_demo.classify.scoring.metric import Metric, cell_attention
from corr_demo.common.numbering import members_by
from corr_demo.gallery.store import PhotoStore
from corr_demo.models.cells import boxes_first, centres_of

_LANDING_SPREAD = 1 / 16  # of the frame's side; about how far CHM's landing point is from the truth
_LIKENESS_PAIRS, _LIKENESS_CELLS = 64, 16
_HIDDEN_DISTANCE = 2.5  # times the usual 1 − cosine
_LIKENESS_RANGE = (0.35, 0.85)


@dataclass(frozen=True)
class BoxRules:
    """The numbers that turn evidence into boxes. A gallery stores them, so that it keeps its answers."""

    evidence: float = 0.15  # how much a cell's evidence adds to its importance; both are logits
    strong_evidence: float = 0.7  # how much more it adds beyond the next value, so that a small, clear part wins
    strong_from: float = 3.0
    most_behind: float = 1.6  # how far a box's importance may be behind the first box's
    border: float = 0.6  # what the outermost cells lose, since attention gathers there when there is no subject
    sharpness: float = 0.5  # how closely the boxes' weights follow their importance
    least_likeness: float = _LIKENESS_RANGE[0]  # the matcher's cosine under which a pair is not drawn
    pull: float = 1.0  # how strongly importance draws CHM's landing point
    counted_likeness: float = 0.7  # from which a pair counts even if it is too doubtful to draw

    def stored(self) -> Tensor:
        return torch.tensor(astuple(self))

    @classmethod
    def read(cls, stored: Tensor | None) -> "BoxRules":
        """Where none are stored, importance alone picks the boxes, and all of them are drawn."""
        return cls(0, 0, 0, torch.inf, 0, 1, -torch.inf, 0) if stored is None else cls(*stored.tolist())

    def importance_of(self, evidence: Tensor) -> Tensor:
        return self.evidence * evidence + self.strong_part(evidence)

    def strong_part(self, evidence: Tensor) -> Tensor:
        return self.strong_evidence * (evidence - self.strong_from).relu()


class QueryCells(NamedTuple):
    """A query's cells for each of N candidates. They are the same for all the candidates of one class."""

    importance: Tensor  # (N, M)
    cells: Tensor  # (N, R): the boxes, then the other cells that count, by importance
    drawn: Tensor  # (N, boxes)
    shortfalls: Tensor  # (N,): how far the evidence for each candidate's class is behind the most evident class's

    @property
    def boxes(self) -> Tensor:
        return self.cells[:, : self.drawn.shape[1]]


@dataclass(frozen=True)
class BoxChooser:
    """A cell's importance for a class adds its evidence for that class to its attention and saliency."""

    metric: Metric
    evidence_map: Tensor
    rules: BoxRules
    grid: int

    def evidence(self, patches: Tensor, attention: Tensor) -> Evidence:
        return Evidence.of(patches, attention, self.evidence_map)

    def columns(self, photos: PhotoStore, classes: Tensor | None) -> Tensor:
        """Return each photo's column of the evidence map. A photo without a class takes the most evident one."""
        if classes is None:
            every = range(len(photos))
            return self.evidence(photos.patches(every), photos.attention(every)).totals.argmax(1).cpu()
        return classes.clamp_max(self.evidence_map.shape[1] - 1)

    def own_importance(self, photos: PhotoStore, some: Tensor, classes: Tensor) -> Tensor:
        """Return the importance of gallery photos' cells, each for its own class: (B, M)."""
        seen = photos.patches(some), photos.attention(some)
        favour = self.evidence(*seen).against_rivals(classes.to(photos.device, non_blocking=True)[:, None])
        return self._importance(*seen) + self.rules.importance_of(favour[:, 0])

    def pick(self, request: Request, classes: Tensor, most_cells: int) -> QueryCells:
        """Pick the most important cells that do not overlap, for the class of each candidate.

        A focus's cells are the same for every class, and may overlap if too few are left.
        """
        seen, focus = (request.features.patches, request.attention), request.focus
        distinct, places = classes.unique(return_inverse=True)
        wanted = distinct.to(request.attention.device, non_blocking=True).expand(len(request.attention), -1)
        evidence = Evidence.of(*seen, self.evidence_map * (focus is None))
        favour = evidence.against_rivals(wanted)
        importance = (self._importance(*seen)[:, None] + self.rules.importance_of(favour)).flatten(0, 1)
        shortfalls = (evidence.totals.amax(1, keepdim=True) - evidence.totals.gather(1, wanted)).flatten()

        eligible = importance.where(favour.flatten(0, 1) >= 0, -torch.inf)  # the others speak against the class
        ranked = self._ranked(eligible, focus)
        cells, drawn = boxes_first(ranked, min(request.settings.boxes, ranked.shape[1]), self.grid)
        if focus is None:
            logits = eligible.gather(1, cells[:, : drawn.shape[1]])
            cells, drawn = cells[:, :most_cells], drawn & (logits[:, :1] - logits <= self.rules.most_behind)
        else:
            drawn = torch.ones_like(drawn)
        queries = torch.arange(len(classes)) // (len(classes) // len(wanted))
        rows = (queries * len(distinct) + places).to(cells.device, non_blocking=True)
        return QueryCells(importance[rows], cells[rows], drawn[rows], shortfalls[rows])

    def weights(self, request: Request, ours: QueryCells) -> Tensor:
        """Return what each box's similarity counts for. A focus's boxes all count the same."""
        logits = ours.importance.gather(1, ours.boxes) * (self.rules.sharpness if request.focus is None else 0)
        shares = logits.where(ours.drawn, -torch.inf).softmax(1)
        return shares * discount(ours.shortfalls, request.settings.evidence)[:, None]

    def telling_cells(self, request: Request, classes: Tensor) -> Tensor:
        """Find separate cells of one query that favour either of two `classes` over the other."""
        seen = request.features.patches, request.attention
        first, second = self.evidence(*seen).cells[0, classes]
        favour = standing_out(torch.stack([first - second, second - first]))
        ranked = self._ranked(self._importance(*seen) + favour, request.focus)
        if request.focus is not None:
            return ranked[0]
        count = min(2 * request.settings.boxes, (self.grid // 2) ** 2)
        cells, apart = boxes_first(ranked.T.reshape(1, -1), count, self.grid)  # the two sides take turns
        return cells[0, :count][apart[0]]

    def visible(self, boxes: Tensor, alike: Tensor) -> tuple[Tensor, Tensor]:
        """Tell which `boxes` are drawn in a candidate, and which count. Its best-matched box always does both."""
        alike = alike.where(boxes, -torch.inf)
        drawn = boxes & (alike >= alike.amax(1, keepdim=True).clamp_max(self.rules.least_likeness))
        return drawn, drawn | (alike >= self.rules.counted_likeness)

    def drawn_to_evidence(self, landed: Tensor, importance: Tensor) -> Tensor:
        """Move each cell, (N, P), to the likeliest one nearby, given the candidates' `importance`, (N, M)."""
        every_cell = torch.arange(importance.shape[1], device=landed.device)
        offsets = (centres_of(landed, self.grid)[:, :, None] - centres_of(every_cell, self.grid)) / 2
        nearness = -offsets.square().sum(3) / (2 * _LANDING_SPREAD**2)
        return (nearness + self.rules.pull * importance[:, None]).argmax(2)

    def _importance(self, patches: Tensor, attention: Tensor) -> Tensor:
        """Return each cell's importance before any class is considered."""
        inner = F.pad(attention.new_ones(self.grid - 3, self.grid - 3), (1, 1, 1, 1))
        return self.metric.importance(patches, attention) - self.rules.border * (1 - inner.flatten())

    @staticmethod
    def _ranked(importance: Tensor, focus: Tensor | None) -> Tensor:
        if focus is None:
            return importance.argsort(descending=True, stable=True)
        return focus[importance[:, focus].argsort(descending=True, stable=True)]


def least_likeness(photos: PhotoStore, labels: Tensor) -> float:
    """Return the matcher's cosine under which two cells are taken to show different parts.

    Birds' parts match far more closely than fields do, so it is measured between photos of one class.
    """
    pairs = [some[at : at + 2] for some in members_by(labels.cpu()) for at in range(0, len(some) - 1, 2)]
    if not pairs:
        return BoxRules.least_likeness
    first, second = torch.stack(pairs[:: len(pairs) // _LIKENESS_PAIRS + 1]).T
    head, grid = photos.encoder.matcher.head, photos.encoder.config.grid
    attention = cell_attention(photos.attention(first))
    every_cell = torch.arange(attention.shape[1], device=photos.device).expand_as(attention)
    ours, theirs = (
        head.features_at(photos.descriptions(some), centres_of(cells, grid))
        for some, cells in ((first, attention.topk(_LIKENESS_CELLS).indices), (second, every_cell))
    )
    usual_distance, (lowest, highest) = float((1 - (ours @ theirs.mT).amax(2)).median()), _LIKENESS_RANGE
    return min(max(1 - _HIDDEN_DISTANCE * usual_distance, lowest), highest)


def per_candidate(describe: Callable[[Tensor], Tensor], request: Request, cells: Tensor) -> Tensor:
    """Describe the query's cells for each candidate, (N, P) → (N, P, width), with a function of (Q, cells)."""
    queries = len(request.features.patches)
    by_query = cells.reshape(queries, -1)
    if not cells.is_cpu:  # finding the distinct cells would mean waiting for the device
        return describe(by_query).reshape(*cells.shape, -1)
    distinct, places = by_query.unique(return_inverse=True)
    described = describe(distinct.expand(queries, -1))
    return described[torch.arange(queries)[:, None], places].view(*cells.shape, -1)
