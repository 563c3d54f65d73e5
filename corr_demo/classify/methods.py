"""The ways to rank candidates, and the views that draw them."""

from collections.abc import Sequence
from dataclasses import dataclass

from corr_demo.errors import choose

METHOD_NAMES = {"knn": "kNN", "emd": "EMD", "chm": "CHM", "linear": "Linear"}
METHODS = ("knn", "emd", "chm")  # those that explain; `linear` is the baseline that does not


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


def method_named(name: str) -> str:
    return choose("method", name, {method: method for method in METHOD_NAMES})


def methods_named(names: str | Sequence[str]) -> list[str]:
    """Several methods, as a list or as "knn,emd"."""
    return list(dict.fromkeys(map(method_named, names.split(",") if isinstance(names, str) else names)))


def view_named(name: str) -> View:
    return choose("view", name, VIEWS)


def fullest_view(method: str) -> View:
    return [view for view in VIEWS.values() if view.method == method][-1]
