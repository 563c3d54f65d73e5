"""The names of the ways to rank candidates."""

from collections.abc import Sequence

from corr_demo.errors import choose

METHOD_NAMES = {"knn": "kNN", "emd": "EMD", "chm": "CHM", "linear": "Linear"}
METHODS = ("knn", "emd", "chm")  # those that explain; `linear` is the baseline that does not


def method_named(name: str) -> str:
    return choose("method", name, {method: method for method in METHOD_NAMES})


def methods_named(names: str | Sequence[str]) -> list[str]:
    """Read several methods, which are given as a list or as "knn,emd"."""
    return list(dict.fromkeys(map(method_named, names.split(",") if isinstance(names, str) else names)))
