"""An image classifier that explains itself with nearest neighbours and patch correspondences."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corr_demo.auditing.audit import audit
    from corr_demo.building.build import build_gallery
    from corr_demo.errors import CorrDemoError
    from corr_demo.evaluation.evaluate import evaluate
    from corr_demo.explainer import Explainer
    from corr_demo.publishing import publish
    from corr_demo.queries import Query
    from corr_demo.recipes import Settings
    from corr_demo.results import Explanation

__all__ = [
    "CorrDemoError",
    "Explainer",
    "Explanation",
    "Query",
    "Settings",
    "audit",
    "build_gallery",
    "evaluate",
    "publish",
]

_MODULES = {
    "CorrDemoError": "errors",
    "Explainer": "explainer",
    "Explanation": "results",
    "Query": "queries",
    "Settings": "recipes",
    "audit": "auditing.audit",
    "build_gallery": "building.build",
    "evaluate": "evaluation.evaluate",
    "publish": "publishing",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `corr-demo --help` does not wait for torch.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
