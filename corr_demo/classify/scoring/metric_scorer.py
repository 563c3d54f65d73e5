"""The default recipes' scorer. Evidence picks each class's boxes, the matcher pairs them, and a metric scores them."""

from dataclasses import fields

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.ranking import Correspondences, Request, discount
from corr_demo.classify.scoring.boxes import BoxChooser, BoxRules, QueryCells, least_likeness, per_candidate
from corr_demo.classify.scoring.chm import rescale
from corr_demo.classify.scoring.emd import REGULARISATION, sinkhorn
from corr_demo.classify.scoring.evidence import fit_evidence, own_evidence
from corr_demo.classify.scoring.metric import Metric, cell_attention
from corr_demo.classify.scoring.metric_learning import MOST_CLASSES, fit_metric, training_sample
from corr_demo.classify.scoring.new_classes import outputs_for
from corr_demo.classify.scoring.scorer import Change, Parameters, Scorer
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.store import PhotoStore
from corr_demo.models.cells import cell_mask, centres_of, means_at

_TRANSPORTED_CELLS = 64  # a photo's most important; the others would carry next to nothing
_SINKHORN_ITERATIONS = 20
_PHOTOS_AT_ONCE = 32
_FEWEST_FOR_EVIDENCE = 12  # photos; what fewer say about their cells is chance
_MOST_BOOST = 5  # a logit
_PER_PHOTO = ("embeddings", "importance", "classes")
_EVIDENT_CLASSES, _RESERVED_SHARE = 2, 0.08  # so many classes are each sure of this share of the candidates


class MetricScorer(Scorer):
    """Its parameters are the metric's maps, the `evidence_map` with its `box_rules`, and three values for each photo.

    Those are its mapped `embeddings`, the `importance` of its cells, and its column of the evidence map in `classes`.
    After edits, `new_classes` lists the classes that have outputs of their own at the end of the photos' map.
    """

    span = 2
    matcher_methods = ("emd", "chm")

    def __init__(self, gallery: Gallery, parameters: Parameters) -> None:
        super().__init__(gallery, parameters)
        self._metric, self._chooser = _parts_of(parameters, gallery.photos)
        self._classes = parameters.get("classes", torch.zeros(len(gallery), dtype=torch.long))

    @classmethod
    def fit(cls, photos: PhotoStore, classes: Tensor, generator: torch.Generator) -> Parameters:
        sample = training_sample(classes, generator)
        some, labels = photos.subset(sample), classes[sample].to(photos.device)
        has_evidence = len(some) >= _FEWEST_FOR_EVIDENCE and classes.max() < MOST_CLASSES
        rules = BoxRules(least_likeness=least_likeness(some, labels), pull=BoxRules.pull if has_evidence else 0)
        learnt, weights = {"box_rules": rules.stored()}, cell_attention(some.attention(range(len(some))))
        if has_evidence:
            learnt["evidence_map"] = fit_evidence(some, labels, generator)
            # The metric has to know the parts that evidence will put boxes on, however little they are attended to.
            weights *= (
                rules.strong_part(own_evidence(some, labels, learnt["evidence_map"])).clamp_max(_MOST_BOOST).exp()
            )
        learnt |= vars(fit_metric(some, labels, weights.cpu(), generator))
        return {name: each.cpu().contiguous() for name, each in learnt.items()}

    @classmethod
    def prepare(cls, parameters: Parameters, photos: PhotoStore, classes: Tensor | None = None) -> Parameters:
        (metric, chooser), prepared = _parts_of(parameters, photos), {}
        columns = chooser.columns(photos, classes)
        for some in torch.arange(len(photos)).split(_PHOTOS_AT_ONCE):
            found = {"embeddings": metric.photos(photos.embeddings(some))}
            if photos.has_patches:
                found["importance"] = chooser.own_importance(photos, some, columns[some])
            for name, values in found.items():
                if name not in prepared:
                    prepared[name] = torch.empty(len(photos), values.shape[1], dtype=torch.float16)
                prepared[name][some] = values.half().cpu()
        learnt = {name: each for name, each in parameters.items() if name not in _PER_PHOTO}
        return learnt | prepared | {"classes": columns}

    def carry_over(self, gallery: Gallery, change: Change) -> Parameters:
        """Only the changed photos are prepared, with those of the classes that have come since the fit."""
        former, labels = change.former_classes, gallery.class_numbers
        carried = {name: each[change.former] if name in _PER_PHOTO else each for name, each in self.parameters.items()}
        if has_evidence := self._chooser.evidence_map.shape[1] > 1:
            columns = labels.new_zeros(int(change.former_labels.max()) + 1)
            columns = columns.scatter(0, change.former_labels, self._classes)[former]
            carried |= {"evidence_map": self.parameters["evidence_map"][:, columns].contiguous(), "classes": labels}

        were_new = carried.pop("new_classes", former[:0])
        new = ((former < 0) | torch.isin(former, were_new)).nonzero()[:, 0]
        for name in ("photo_map", "embeddings"):
            carried[name] = carried[name][:, : carried[name].shape[1] - len(were_new)].contiguous()

        def prepare_again(photos: Tensor) -> None:
            if len(some := photos.nonzero()[:, 0]):
                prepared = self.prepare(carried, gallery.photos.subset(some), labels[some])
                for name in {"embeddings", "importance"} & carried.keys():
                    carried[name][some] = prepared[name]

        if not len(new):
            prepare_again(change.is_changed)
            return carried
        by_photo, by_cell = outputs_for(gallery, new, carried["photo_map"])
        if has_evidence:
            carried["evidence_map"][:, new] = by_cell
        prepare_again(change.is_changed & ~torch.isin(labels, new))
        # The other classes' photos would get about 0 from the new outputs, so they get just that.
        carried["photo_map"] = torch.cat([carried["photo_map"], by_photo], 1)
        carried |= {"embeddings": F.pad(carried["embeddings"], (0, len(new))), "new_classes": new}
        prepare_again(torch.isin(labels, new))
        return carried

    def embed(self, embeddings: Tensor) -> Tensor:
        return self._metric.photos(embeddings)

    def reserved_places(self, candidates: int) -> int:
        return int(_RESERVED_SHARE * candidates) if "evidence_map" in self.parameters else 0

    def evident_classes(self, request: Request) -> list[list[Tensor]]:
        totals = self._chooser.evidence(request.features.patches, request.attention).totals
        evident = totals.topk(min(_EVIDENT_CLASSES, totals.shape[1])).indices.tolist()
        return [[self._classes == each for each in classes] for classes in evident]

    def telling_cells(self, request: Request, first: int, second: int) -> Tensor:
        return self._chooser.telling_cells(request, self._classes[[first, second]].to(self.photos.device))

    def match(self, request: Request, candidates: Tensor) -> Correspondences:
        classes, device = self._classes[candidates], self.photos.device
        if "importance" in self.parameters:
            theirs = self.parameters["importance"][candidates].to(device, non_blocking=True).float()
        else:
            theirs = self._chooser.own_importance(self.photos, candidates, classes)
        ours = self._chooser.pick(request, classes, _TRANSPORTED_CELLS)
        return (self._by_chm if request.method == "chm" else self._by_emd)(request, ours, candidates, theirs)

    def _by_chm(self, request: Request, ours: QueryCells, candidates: Tensor, theirs: Tensor) -> Correspondences:
        """A box's partner is the cell where it lands, or a more important one close by."""
        query_map = rescale(ours.importance) if request.focus is None else cell_mask(request.focus, ours.importance)
        important = query_map.gather(1, ours.boxes)
        ours = ours._replace(drawn=ours.drawn & (important >= important[:, :1].clamp_max(request.settings.threshold)))
        partners = self.find_partners(request, candidates)(ours.boxes)
        if request.focus is None:
            partners = self._chooser.drawn_to_evidence(partners, theirs)
        alike = self._query_features(request, ours.boxes) * self._their_features(candidates, partners)
        return self._score(request, ours, candidates, partners, alike.sum(2), (query_map, rescale(theirs)))

    def _by_emd(self, request: Request, ours: QueryCells, candidates: Tensor, theirs: Tensor) -> Correspondences:
        """A box's partner is the cell that most of its importance flows to."""
        boxes = ours.drawn.shape[1]
        if request.focus is None:
            their_cells = theirs.topk(_TRANSPORTED_CELLS).indices
        else:
            their_cells = torch.arange(theirs.shape[1], device=theirs.device).expand_as(theirs)
        rows, columns = (
            (logits * (request.settings.emd_weights == "cc")).softmax(-1)
            for logits in (ours.importance.gather(1, ours.cells), theirs.gather(1, their_cells))
        )
        alike = self._query_features(request, ours.cells) @ self._their_features(candidates, their_cells).mT
        if request.focus is None:
            flows = sinkhorn(1 - alike, rows, columns, _SINKHORN_ITERATIONS)
        else:  # a wing alone must not have to fill a whole bird, so the candidate's weights only draw it
            flows = rows[..., None] * (alike / REGULARISATION + columns.log()[:, None]).softmax(2)
            columns = flows.sum(1)
        largest, places = flows[:, :boxes].max(2)
        blank = torch.zeros_like(theirs)
        maps = blank.scatter(1, ours.cells, rows), blank.scatter(1, their_cells, columns)
        paired = alike[:, :boxes].gather(2, places[..., None])[..., 0]
        found = self._score(request, ours, candidates, their_cells.gather(1, places), paired, maps)
        found = found._replace(flows=flows, flow_rows=ours.cells, flow_columns=their_cells)
        if request.settings.emd_pairs == "top":
            return found
        every = self._query_cells(request, ours.cells) @ self._their_cells(candidates, their_cells).mT
        weight = discount(ours.shortfalls, request.settings.evidence)
        terms = weight[:, None] * largest * found.similarities * found.drawn
        return found._replace(scores=weight * (flows * every).sum((1, 2)), terms=terms)

    def _score(
        self,
        request: Request,
        ours: QueryCells,
        candidates: Tensor,
        partners: Tensor,
        alike: Tensor,
        maps: tuple[Tensor, Tensor],
    ) -> Correspondences:
        """A pair's term is its cosine times its box's weight. `alike` is the matcher's cosine of each pair."""
        similarities = (self._query_cells(request, ours.boxes) * self._their_cells(candidates, partners)).sum(2)
        drawn, counted = self._chooser.visible(ours.drawn, alike) if request.focus is None else (ours.drawn,) * 2
        terms = self._chooser.weights(request, ours) * similarities * counted
        found = Correspondences(terms.sum(1), ours.boxes, partners, similarities, terms * drawn, drawn, *maps)
        return found._replace(shortfalls=ours.shortfalls)

    def _query_cells(self, request: Request, cells: Tensor) -> Tensor:
        return per_candidate(lambda some: self._metric.cells(means_at(request.features.patches, some)), request, cells)

    def _their_cells(self, candidates: Tensor, cells: Tensor) -> Tensor:
        return self._metric.cells(self.photos.cells(candidates, cells))

    def _query_features(self, request: Request, cells: Tensor) -> Tensor:
        head = self.encoder.matcher.head
        return per_candidate(
            lambda some: head.features_at(request.descriptions, centres_of(some, self.grid)), request, cells
        )

    def _their_features(self, candidates: Tensor, cells: Tensor) -> Tensor:
        return self.encoder.matcher.head.features_at(self.photos.descriptions(candidates), centres_of(cells, self.grid))


def _parts_of(parameters: Parameters, photos: PhotoStore) -> tuple[Metric, BoxChooser]:
    metric = Metric(*(parameters[field.name].to(photos.device, torch.float32) for field in fields(Metric)))
    # Without an evidence map, all photos count as one class, for which no cell has any evidence.
    evidence_map = parameters.get("evidence_map", torch.zeros(len(metric.cell_map), 1)).to(photos.device)
    rules = BoxRules.read(parameters.get("box_rules"))
    return metric, BoxChooser(metric, evidence_map, rules, photos.encoder.config.grid)
