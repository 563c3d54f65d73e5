"""Times the features when they are called from Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

from corr_demo.datasets.photos import readable_photos, spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.explainer import Explainer
from corr_demo.images.photos import open_photo
from corr_demo.queries import Query
from corr_demo.render.figure import figure_bytes
from corr_demo.render.layout import lay_out
from corr_demo.render.overview import overview
from corr_demo.render.views import fullest_view
from corr_demo.research.benchmark import bench as setup
from corr_demo.research.benchmark.bench import Bench, Measurements

_MANY_ON_A_GPU = 1000


def queries(bench: Bench) -> Measurements:
    """Time each method from a file to its result. A method sees each photo only once."""
    for method in bench.methods:
        yield method, bench.time(partial(bench.explainer.explain, method=method), bench.photos)


def python(bench: Bench) -> Measurements:
    explainer, starter = bench.explainer, Explainer.load()
    count = bench.limit if explainer.gallery.device.type == "cpu" else _MANY_ON_A_GPU
    many = [photo for _, photo in readable_photos(spread_sample(list_photos(bench.source, "test"), count), "Decoding")]
    for method in bench.methods:
        explain = partial(explainer.explain, method=method)
        yield f"{method}, decoded", bench.time(explain, map(open_photo, bench.few))
        yield f"{method}, embedded", bench.time(explain, map(explainer.embed, bench.few))
        yield f"{method}, starter gallery", bench.time(partial(starter.explain, method=method), bench.few)
        in_batches = partial(_explain_all, explainer, method)
        in_batches(many)  # to warm up
        yield f"{method}, each of {len(many)} decoded", bench.time(in_batches, [many], warm_up=0, each=len(many))

    other = bench.photos[-1]
    on_files: dict[str, Callable[[Any], object]] = {
        "embed": explainer.embed,
        "compare by emd": lambda path: explainer.compare(path, other, "emd"),
        "compare by chm": lambda path: explainer.compare(path, other, "chm"),
        "transfer": lambda path: explainer.transfer(path, other, [(1, 1)]),
    }
    on_answers: dict[str, Callable[[Any], object]] = {
        "focus": lambda asked: explainer.explain(asked[0], focus=[_middle(asked[0])]),
        "why_not": lambda asked: explainer.why_not(*asked),
        "figure": lambda asked: figure_bytes(overview(lay_out(asked[1], fullest_view("emd"))), "png"),
    }
    for size, paths in bench.by_size.items():
        for name, call in on_files.items():
            yield f"{name}, {size}", bench.time(call, paths)
        answers = [(query, explainer.explain(query)) for query in map(explainer.embed, paths)]
        for name, call in on_answers.items():
            yield f"{name}, {size}", bench.time(call, answers)


def sizes(bench: Bench) -> Measurements:
    """Time EMD on large files, and count how many more passes each takes than a small photo."""
    small = bench.time(bench.explainer.explain, bench.few)
    yield "small photo", small
    width, height = setup.LARGE_SIZE
    kinds: list[tuple[str, int, int, dict[str, Any]]] = [
        *(("JPEG", 1, across, {"quality": 92}) for across in (8, 16, 32)),
        ("progressive JPEG", 1, 16, {"quality": 92, "progressive": True}),
        ("JPEG", 2, 16, {"quality": 92}),
        ("PNG", 2, 16, {"compress_level": 1}),
        ("HEIF", 2, 16, {"enc_params": {"preset": "ultrafast"}}),
    ]
    for kind, shrink, across, options in kinds:
        picture, path = bench.mosaic((width // shrink, height // shrink), across), bench.scratch / "sized"
        picture.save(path, kind.split()[-1], **options)
        figures = bench.time(bench.explainer.explain, [path] * len(bench.few))
        name = f"{picture.width * picture.height / 1e6:.2g} MP {kind}, {path.stat().st_size / 1e6:.3g} MB"
        yield name, figures | {"more_passes": round((figures["ms"] - small["ms"]) / figures["pass_ms"], 2)}


def _explain_all(explainer: Explainer, method: str, photos: list[Any]) -> list[str]:
    return [result.label for result in explainer.explain_many(photos, method)]


def _middle(query: Query) -> tuple[float, float]:
    x, y = query.frame.to_photo((0, 0))
    return x, y
