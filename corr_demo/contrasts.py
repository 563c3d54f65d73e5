"""Find the parts of a query that tell two classes apart."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.ranking import Request
from corr_demo.images.framing import Frame
from corr_demo.results import Contrast, Neighbor, Partner


def contrasts(
    classifier: Classifier, request: Request, query: Frame, answer: Sequence[Neighbor], rival: Sequence[Neighbor]
) -> tuple[Contrast, ...]:
    """Match each telling cell in both classes' best photos, and keep those whose best matches differ the most."""
    if request.method == "knn":
        return ()
    scorer, count = classifier.scorer, min(len(answer), len(rival))  # more photos would give a side more chances
    sources = [each.source for each in (*answer[:count], *rival[:count])]
    photos = [classifier.gallery.numbers[source] for source in sources]
    if (cells := scorer.telling_cells(request, photos[0], photos[count])) is None:
        return ()
    every_cell = replace(request, focus=cells, settings=request.settings.replace(boxes=len(cells)))
    [found] = scorer.match(every_cell, torch.tensor(photos)).split(len(photos))
    similarities, best = found.similarities.view(2, count, -1).max(1)
    margins = similarities[0] - similarities[1]
    telling = margins.abs().argsort(descending=True, stable=True)[: request.settings.boxes]
    total = max(float(margins[telling].abs().sum()), 1e-9)

    def partner(side: int, box: int) -> Partner:
        at = side * count + int(best[side, box])
        cell, frame = int(found.candidate_cells[at, box]), scorer.photos.frame(photos[at])
        return Partner(sources[at], frame.cell_box(cell, scorer.grid, scorer.span), float(similarities[side, box]))

    def contrast(box: int) -> Contrast:
        query_box, margin = (
            query.cell_box(int(found.query_cells[0, box]), scorer.grid, scorer.span),
            float(margins[box]),
        )
        return Contrast(query_box, partner(0, box), partner(1, box), margin, margin / total)

    return tuple(map(contrast, telling.tolist()))
