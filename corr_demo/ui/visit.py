"""One visitor's photo, and the work already done on it."""

from corr_demo.explainer import Explainer
from corr_demo.explanation import Explanation
from corr_demo.images import Photo
from corr_demo.methods import View
from corr_demo.render.layout import Layout, lay_out


class Visit:
    """The photo is embedded once, and each method ranks once, when a view first needs it."""

    def __init__(self, explainer: Explainer, photo: Photo) -> None:
        self._query = explainer.embed(photo)
        self._jpeg = photo.display_jpeg()
        self._results: dict[str, Explanation] = {}

    def layout(self, explainer: Explainer, view: View) -> Layout:
        if view.method not in self._results:
            self._results[view.method] = explainer.explain(self._query, view.method)
        return lay_out(self._results[view.method], self._jpeg, view)
