"""Times edits, on a copy of the gallery."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from corr_demo.explainer import Explainer
from corr_demo.research.benchmark.bench import Bench, Measurements, seconds
from corr_demo.research.benchmark.launching import run_command


def edits(bench: Bench) -> Measurements:
    explainer = Explainer.load(folder := bench.explainer.save(bench.scratch / "edited"))
    explainer.editor.refits_by_itself = False
    first, *_, last = explainer.classes
    sources = explainer.gallery.index.sources[:: max(explainer.photos // len(bench.few), 1)][: len(bench.few)]

    def saved(edit: Callable[[Any], object], value: object) -> None:
        edit(value)
        explainer.save()

    def undo_all(count: int) -> None:
        for _ in range(count):
            explainer.undo()
        explainer.save()

    kinds: dict[str, tuple[Callable[[Any], object], Sequence[object]]] = {
        "add": (partial(explainer.add, labels=first), bench.few),
        "add to a new class": (partial(explainer.add, labels="a new class"), bench.few),
        "add, large photo": (partial(explainer.add, labels=first), bench.by_size["large photo"]),
        "relabel": (partial(explainer.relabel, labels=last), sources),
        "remove": (explainer.remove, sources),
    }
    for name, (edit, values) in kinds.items():
        for words, call in ((name, edit), (f"{name}, and save", partial(saved, edit))):
            yield words, bench.time(call, values)
            undo_all(len(values))

    command = partial(run_command, "add", "--gallery", folder, "--label", first, "--no-refit")
    yield "corr-demo add", bench.time(command, bench.few[:3], warm_up=0)

    explainer.editor.catch_up()
    explainer.editor.refits_by_itself = True
    explainer.add(bench.few[0], "a new class")
    start, waits = time.perf_counter(), list[float]()
    while explainer.editor.is_refitting:
        waits.append(1000 * seconds(partial(explainer.explain, bench.photos[len(waits) % len(bench.photos)])))
        time.sleep(1)
    yield (
        "a query each second during a refit",
        {
            "ms": round(statistics.median(waits), 1),
            "slowest_ms": round(max(waits), 1),
            "refit_s": round(time.perf_counter() - start, 1),
        },
    )
