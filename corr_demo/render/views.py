"""The views, each of which draws one method's result with or without its boxes."""

from dataclasses import dataclass

from corr_demo.errors import choose


@dataclass(frozen=True)
class View:
    name: str
    method: str
    has_boxes: bool
    words: str = ""  # what it is, for a visitor


VIEWS = {
    view.name: view
    for view in (
        View("kNN", "knn", has_boxes=False, words="whole photos"),
        View("EMD-NN", "emd", has_boxes=False, words="by parts"),
        View("EMD-Corr", "emd", has_boxes=True, words="by parts, boxed"),
        View("CHM-NN", "chm", has_boxes=False, words="by layout"),
        View("CHM-Corr", "chm", has_boxes=True, words="by layout, boxed"),
    )
}
REVIEW_VIEWS = VIEWS | {"Linear": View("Linear", "linear", has_boxes=False)}  # the control, which shows no reasons
DEFAULT_VIEW = "EMD-Corr"


def view_named(name: str) -> View:
    return choose("view", name, VIEWS)


def fullest_view(method: str) -> View:
    return [view for view in VIEWS.values() if view.method == method][-1]
