"""The views, each of which draws one method's result with or without its boxes."""

from dataclasses import dataclass

from corr_demo.errors import choose


@dataclass(frozen=True)
class View:
    name: str
    method: str
    has_boxes: bool


VIEWS = {
    view.name: view
    for view in (
        View("kNN", "knn", has_boxes=False),
        View("EMD-NN", "emd", has_boxes=False),
        View("EMD-Corr", "emd", has_boxes=True),
        View("CHM-NN", "chm", has_boxes=False),
        View("CHM-Corr", "chm", has_boxes=True),
    )
}
REVIEW_VIEWS = VIEWS | {"Linear": View("Linear", "linear", has_boxes=False)}  # the control, which shows no reasons
DEFAULT_VIEW = "EMD-Corr"


def view_named(name: str) -> View:
    return choose("view", name, VIEWS)


def fullest_view(method: str) -> View:
    return [view for view in VIEWS.values() if view.method == method][-1]
