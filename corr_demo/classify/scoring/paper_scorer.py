"""The paper's scorer, which learns nothing and compares the backbone's own patches."""

from torch import Tensor

from corr_demo.classify.ranking import Correspondences, Request
from corr_demo.classify.scoring.chm import chm_correspondences
from corr_demo.classify.scoring.emd import emd_correspondences
from corr_demo.classify.scoring.patches import compare
from corr_demo.classify.scoring.scorer import Scorer


class PaperScorer(Scorer):
    span = 1
    matcher_methods = ("chm",)

    def match(self, request: Request, candidates: Tensor) -> Correspondences:
        # Partners come first, since a gallery that has to compute descriptions gets the patches as well.
        partners_of = self.find_partners(request, candidates) if request.method == "chm" else None
        cosines = compare(request.features.patches, self.photos.patches(candidates))
        if partners_of is None:
            return emd_correspondences(cosines, request.settings, request.focus)
        return chm_correspondences(cosines, partners_of, request.settings, request.focus)
