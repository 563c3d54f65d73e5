"""An image classifier that explains itself with nearest neighbours and patch correspondences."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corr_demo.auditing.audit import audit as audit
    from corr_demo.building.build import build_gallery as build_gallery
    from corr_demo.building.recalibration import recalibrate as recalibrate
    from corr_demo.building.recalibration import undo_recalibration as undo_recalibration
    from corr_demo.classify.settings import Settings as Settings
    from corr_demo.errors import CorrDemoError as CorrDemoError
    from corr_demo.estimator import CorrClassifier as CorrClassifier
    from corr_demo.evaluation.evaluate import evaluate as evaluate
    from corr_demo.explainer import Explainer as Explainer
    from corr_demo.publishing import publish as publish
    from corr_demo.queries import Query as Query
    from corr_demo.results import Explanation as Explanation

_MODULES = {
    "CorrClassifier": "estimator",
    "CorrDemoError": "errors",
    "Explainer": "explainer",
    "Explanation": "results",
    "Query": "queries",
    "Settings": "classify.settings",
    "audit": "auditing.audit",
    "build_gallery": "building.build",
    "evaluate": "evaluation.evaluate",
    "publish": "publishing",
    "recalibrate": "building.recalibration",
    "undo_recalibration": "building.recalibration",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `corr-demo --help` does not wait for torch.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
