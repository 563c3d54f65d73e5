"""Which unlabelled photo would teach a gallery most, and which of them look alike."""

import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, ward
from torch import Tensor

from corr_demo.classify.scoring.discriminant import discriminant
from corr_demo.classify.scoring.metric import affine
from corr_demo.common.numbering import members_by

_AXES = 300
_VOTERS, _TEMPERATURE = 10, 0.1
_REACH = 0.3  # of a label, in 1 − cosine
_SCARCITY = 2  # how strongly the classes with few labels are favoured


def main_axes(embeddings: Tensor) -> Tensor:
    """Return an affine map onto the photos' principal axes. It makes choosing a photo several times as fast."""
    mean = embeddings.mean(0)
    axes = torch.linalg.eigh((embeddings - mean).T @ (embeddings - mean)).eigenvectors[:, -_AXES:]
    return torch.cat([axes, -mean[None] @ axes])


def worth_asking(unlabelled: Tensor, labelled: Tensor, classes: Tensor) -> Tensor:
    """Score each unlabelled photo. Both sets of vectors have been mapped by `main_axes`.

    A photo scores high if its best two classes are close, if those have few labels, and if many other doubtful photos
    are nearer to it than to any label. The last keeps the questions from going to oddities, or to one corner.
    """
    classes = classes.unique(return_inverse=True)[1]
    sizes, metric = classes.bincount().float(), discriminant(labelled[:, None], classes)
    cosines = F.normalize(affine(unlabelled, metric)) @ F.normalize(affine(labelled, metric)).T
    best, voters = cosines.topk(min(_VOTERS, len(labelled)))
    votes = best.new_zeros(len(best), len(sizes)).scatter_add(1, classes[voters], (best / _TEMPERATURE).softmax(1))
    probabilities = F.normalize(votes / sizes.sqrt(), p=1)
    first, second = probabilities.topk(2).values.T
    doubt = 1.001 - (first - second)

    ours, theirs = F.normalize(unlabelled), F.normalize(labelled)
    covered = (((ours @ theirs.T).amax(1) - 1) / _REACH).exp()
    gains = (((ours @ ours.T - 1) / _REACH).exp() - covered).relu() @ doubt
    return gains * doubt * (probabilities @ (1 / sizes)) ** _SCARCITY


def look_alikes(vectors: Tensor, count: int) -> list[Tensor]:
    """Sort photos into `count` groups, the largest first. Each lists its most typical photos first."""
    unit = F.normalize(vectors).cpu()
    if len(unit) < 2:
        return [torch.arange(len(unit))]
    clusters = torch.from_numpy(fcluster(ward(unit.double().numpy()), count, "maxclust"))
    groups = sorted(members_by(clusters), key=len, reverse=True)
    return [some[(unit[some] @ unit[some].mean(0)).argsort(descending=True, stable=True)] for some in groups]
