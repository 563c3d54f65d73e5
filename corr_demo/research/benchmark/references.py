"""Times the code that our speed is compared with: timm's bare network, POT's Sinkhorn solvers and plain code."""

from collections.abc import Callable
from functools import partial

import ot
import torch

from corr_demo.classify.scoring.emd import ITERATIONS, REGULARISATION, marginals, sinkhorn
from corr_demo.classify.scoring.patches import compare
from corr_demo.images.photos import Photo, open_photo
from corr_demo.models.backbones import load_pretrained
from corr_demo.models.dino import DINO_SMALL
from corr_demo.models.matching.weights import bundled_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.research.benchmark.bench import Bench, Measurements
from corr_demo.research.plain import PlainScorer


def references(bench: Bench) -> Measurements:
    """Time them on the CPU, for a query and its real candidates. The patches are the paper's, whatever the recipe."""
    network, pixels = load_pretrained(DINO_SMALL, 224)[0].eval(), torch.randn(1, 3, 224, 224)
    yield "bare DINOv2-S in timm", bench.time(torch.inference_mode()(network), [pixels] * len(bench.photos))
    gallery, query = bench.explainer.gallery, open_photo(bench.photos[0])
    nearest = map(gallery.numbers.__getitem__, bench.explainer.nearest(query, bench.explainer.settings.n))
    copies = [(gallery.photos.jpeg(photo), gallery.photos.frame(photo).size) for photo in nearest]
    plain = PlainScorer(bundled_matcher(Runtime.choose("cpu")))

    def score(method: str) -> list[float]:
        return plain.scores(query, [Photo.from_copy(*copy) for copy in copies], method)

    patches = torch.stack([plain.patches(Photo.from_copy(*copy)) for copy in copies])
    cosines, *maps = compare(plain.patches(query)[None], patches)
    problems = (1 - cosines, *map(marginals, maps))
    for name, solve in _solvers(*problems).items():
        yield f"Sinkhorn on {len(copies)} pairs, {name}", bench.time(lambda call: call(), [solve] * len(bench.photos))
    for method in (each for each in bench.methods if each in ("emd", "chm")):
        yield f"plain {method}", bench.time(score, [method], warm_up=0)


def _solvers(costs: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> dict[str, Callable[[], object]]:
    """Return our Sinkhorn solver and POT's, each set to run the paper's 100 iterations."""
    fixed = {"max_iter": ITERATIONS, "tol": 0}
    arrays = [each.numpy() for each in (costs, rows, columns)]
    return {
        "ours": partial(sinkhorn, costs, rows, columns),
        "POT's batch in torch": lambda: ot.batch.bregman_projection_batch(
            torch.exp(-costs / REGULARISATION), rows, columns, **fixed
        ),
        "POT's batch in logs": lambda: ot.batch.bregman_log_projection_batch(
            -costs / REGULARISATION, rows, columns, **fixed
        ),
        "POT one by one in NumPy": lambda: [
            ot.sinkhorn(a, b, cost, REGULARISATION, numItermax=ITERATIONS, stopThr=0, warn=False)
            for cost, a, b in zip(*arrays, strict=True)
        ],
    }
