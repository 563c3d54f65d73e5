"""The `evaluate` function, which compares the methods on a test set."""

from collections.abc import Iterator, Sequence
from typing import Any

from corr_demo.classify.familiarity.shift import is_shifted
from corr_demo.classify.methods import METHODS, methods_named
from corr_demo.classify.settings import Settings
from corr_demo.datasets.sources import SourceLike
from corr_demo.evaluation.analyses import method_figures, paired_tests, seconds_per_1000
from corr_demo.evaluation.diversity import diversities, measures_named
from corr_demo.evaluation.experiment import Experiment, PathLike
from corr_demo.evaluation.report import Case, write_evaluation
from corr_demo.evaluation.table import Row
from corr_demo.evaluation.variants import Variant
from corr_demo.explainer import Explainer
from corr_demo.images.photos import open_photo
from corr_demo.render.layout import lay_out
from corr_demo.render.views import fullest_view

_CASES_DRAWN = 12  # of the disagreements, and of the mistakes that all methods share


def evaluate(
    source: SourceLike,
    gallery: PathLike | Explainer | None = None,
    *,
    method: str | Sequence[str] = METHODS,
    limit: int | None = None,
    settings: Settings | None = None,
    diversity: str | Sequence[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """Classify labelled test photos by each method, and measure the answers. Unreadable photos are named and skipped.

    Args:
        source: The test photos, in any form that `build_gallery` takes. If it has splits, its test split is used.
        gallery: A gallery's folder or address, or an explainer. The default is the starter gallery.
        method: The methods to compare, as a list or as "linear,knn,emd".
        limit: The size of a seeded sample, spread over the classes. By default all the photos are used.
        settings: Settings to use in place of the gallery's own.
        diversity: The measures by which to compare the shown neighbours: "ms-ssim", "lpips" or both.
        **options: Any of these:
            out: A folder for per-photo results and a report. The same call then resumes where it stopped.
            labels: A JSON file that gives a photo several right labels, such as ReaL's.
            tested_classes: Whether to answer only with the test set's classes.
            without_duplicates: Whether to leave out copies of gallery photos.
            noise, blur: The severity, from 1 to 5, of ImageNet-C's Gaussian noise or blur.

    Returns:
        The figures, ready for JSON: {"methods": {"emd": {"top1": percent, "n": photos, ...}}, ...}.
    """
    methods = methods_named(method)
    experiment = Experiment("results", "report.html", source, gallery, limit=limit, settings=settings, **options)
    opened, classifier = experiment.explainer.gallery, experiment.explainer.classifier
    measures = measures_named(diversity, opened.device)
    results, conditions = experiment.results([Variant(each, each, experiment.settings) for each in methods])
    answers = [(row.label, row.familiarity) for row in results[methods[0]]]
    report: dict[str, Any] = {
        "methods": {each: method_figures(each, rows) for each, rows in results.items()},
        "paired": paired_tests(results),
        "network_seconds_per_1000": seconds_per_1000([row.network_seconds for row in results[methods[0]]]),
        "diversity": {name: diversities(results, opened, name, measure) for name, measure in measures.items()},
        "linear": ("network" if classifier.linear.is_networks_own else "fitted") if "linear" in methods else None,
        "shifted": is_shifted(classifier.fitted.usual_familiarity, answers),
        **conditions,
    }
    by_photo = list(zip(*results.values(), strict=True))
    differing = [rows[0] for rows in by_photo if len({row.label for row in rows}) > 1]
    wrong = [rows[0] for rows in by_photo if len({row.label for row in rows}) == 1 and not rows[0].correct]
    report |= {"disagreements": len(differing), "shared_mistakes": len(wrong)}
    if experiment.report:
        wrong.sort(key=lambda row: -row.reported_confidence)
        disagreements, mistakes = (list(_explained(experiment, methods, rows)) for rows in (differing, wrong))
        write_evaluation(report, disagreements, mistakes, experiment.report)
    return report


def _explained(experiment: Experiment, methods: Sequence[str], rows: Sequence[Row]) -> Iterator[Case]:
    explainer, by_source = experiment.explainer, {photo.source: photo for photo in experiment.tests.photos}
    for row in rows[:_CASES_DRAWN]:
        query = explainer.embed(experiment.run.corruption(open_photo(by_source[row.image].path)), methods=methods)
        answers = [explainer.explain(query, method, settings=experiment.settings) for method in methods]
        layouts = [
            lay_out(each, fullest_view(each.method), credits=explainer.credits) for each in answers if each.neighbors
        ]
        yield Case(row.image, row.truths, answers, layouts)
