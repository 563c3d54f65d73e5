"""Compare how well the answer and a rival match the parts of a query."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np
import torch

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.ranking import Request
from corr_demo.images.framing import Box, Frame
from corr_demo.models.cells import cells_around
from corr_demo.results import Contrast, Explanation, Neighbor, Partner, shared_boxes

Contrasts = tuple[Contrast, ...]


def contrasts(
    classifier: Classifier, request: Request, result: Explanation, rival: Sequence[Neighbor]
) -> tuple[Contrasts, Contrasts]:
    """Return a contrast for each of the answer's boxes, and the contrasts that tell the two classes apart best."""
    if request.method == "knn":
        return (), ()
    scorer, answer, frame = classifier.scorer, result.shown, Frame(result.size, result.frame)
    boxes = list(result.answer_boxes.values())
    cells = scorer.telling_cells(request, *(classifier.gallery.numbers[each[0].source] for each in (answer, rival)))
    telling = [] if cells is None else [frame.cell_box(cell, scorer.grid, scorer.span) for cell in cells.tolist()]
    if cells is None:  # the paper's weights can be 0, and such a cell would flow to no partner
        request = replace(request, settings=request.settings.replace(emd_weights="uniform"))
    partners = _partners(classifier, request, frame, [*dict.fromkeys(boxes + telling)], [*answer, *rival])
    sources = {each.source for each in answer}
    for neighbor in answer if shared_boxes(answer) else ():  # a part that is hidden there stays without a partner
        for box in set(boxes) - {pair.query_box for pair in neighbor.pairs}:
            del partners[box][neighbor.source]

    def contrast(box: Box) -> Contrast:
        found, similarity = tuple(partners[box].values()), attrgetter("similarity")
        ours = max((each for each in found if each.source in sources), key=similarity)
        theirs = max((each for each in found if each.source not in sources), key=similarity)
        return Contrast(box, ours, theirs, ours.similarity - theirs.similarity, 0.0, found)

    most_telling = sorted(map(contrast, telling), key=lambda each: -abs(each.margin))[: request.settings.boxes]
    return _with_shares(list(map(contrast, boxes))), _with_shares(most_telling)


def _partners(
    classifier: Classifier, request: Request, query: Frame, boxes: list[Box], neighbors: Sequence[Neighbor]
) -> dict[Box, dict[str, Partner]]:
    """Find each box's partner in each neighbour, by its source. One that is drawn there already stays where it is."""
    scorer, photos = classifier.scorer, [classifier.gallery.numbers[each.source] for each in neighbors]
    centres = torch.tensor(query.to_unit(np.reshape(boxes, (-1, 2, 2)).mean(1)))
    cells = cells_around(centres, scorer.grid, scorer.span).to(classifier.gallery.device)
    every_cell = replace(request, focus=cells, settings=request.settings.replace(boxes=len(cells)))
    [found] = scorer.match(every_cell, torch.tensor(photos)).split(len(photos))
    partners: dict[Box, dict[str, Partner]] = {box: {} for box in boxes}
    columns = (each.tolist() for each in (found.query_cells, found.candidate_cells, found.similarities))
    for neighbor, *row in zip(neighbors, *columns, strict=True):
        frame = Frame(neighbor.size, neighbor.frame)
        matched = {
            query.cell_box(ours, scorer.grid, scorer.span): (frame.cell_box(theirs, scorer.grid, scorer.span), alike)
            for ours, theirs, alike in zip(*row, strict=True)
        }
        matched |= {pair.query_box: (pair.neighbor_box, pair.similarity) for pair in reversed(neighbor.pairs)}
        for box in boxes:
            partners[box][neighbor.source] = Partner(neighbor.source, *matched[box])
    return partners


def _with_shares(some: Sequence[Contrast]) -> Contrasts:
    total = max(sum(abs(each.margin) for each in some), 1e-9)
    return tuple(replace(each, share=each.margin / total) for each in some)
