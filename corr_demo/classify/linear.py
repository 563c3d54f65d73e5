"""The baseline without an explanation: one linear layer on the frozen embedding (appendix A.1)."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.groups import members_by
from corr_demo.classify.scoring.metric import affine
from corr_demo.classify.voting.aggregator import Vote
from corr_demo.datasets.names import imagenet_names, labels_among
from corr_demo.gallery.vectors import Vectors
from corr_demo.models.encoders import Encoder, Features

TOASTER = "toaster"
_CLASSES_LISTED = 5
_MOST_PHOTOS = 20_000
_PRIOR_VARIANCE = 200.0  # of a weight, for embeddings whose mean square distance from their centre is 1
_ITERATIONS = 60


@dataclass(frozen=True)
class Linear:
    labels: list[str]
    matrix: Tensor  # (inputs + 1, labels)
    is_networks_own: bool

    @classmethod
    def for_classes(cls, classes: Collection[str], encoder: Encoder, fitted: Callable[[], Tensor]) -> "Linear":
        """The network's own layer if it knows all the classes, or else the `fitted` one."""
        known = {} if encoder.imagenet_layer is None else labels_among(imagenet_names(), classes)
        if encoder.imagenet_layer is None or set(known.values()) != set(classes):
            return cls(list(classes), fitted().to(encoder.device), is_networks_own=False)
        known.setdefault(TOASTER, TOASTER)  # the paper's adversarial patch aims at it, in whatever part of ImageNet
        columns = [imagenet_names().index(name) for name in known]
        return cls(list(known.values()), encoder.imagenet_layer[:, columns], is_networks_own=True)

    def logits(self, features: Features) -> Tensor:
        """(B, labels). The network's own layer expects the mean patch at its full length."""
        return affine(features.patches.mean(1) if self.is_networks_own else features.embeddings, self.matrix)

    def answers(self, features: Features, among: Collection[str] | None = None) -> list[list[Vote]]:
        """Each photo's likeliest classes, best first, by the softmax over all or only over those `among`."""
        allowed = [at for at, label in enumerate(self.labels) if among is None or label in among]
        best = self.logits(features)[:, allowed].softmax(1).topk(min(_CLASSES_LISTED, len(allowed)))
        return [
            [Vote(self.labels[allowed[at]], 0, confidence) for confidence, at in zip(*row, strict=True)]
            for row in zip(best.values.tolist(), best.indices.tolist(), strict=True)
        ]


@torch.inference_mode(False)
def fit_linear(embeddings: Vectors, classes: Tensor) -> Tensor:
    """Logistic regression, as an affine map on the CPU. A large gallery gives an equal sample of each class."""
    members, generator = members_by(classes), torch.Generator().manual_seed(0)
    each_class = len(classes) if len(classes) <= _MOST_PHOTOS else max(_MOST_PHOTOS // len(members), 1)
    photos = torch.cat([some[torch.randperm(len(some), generator=generator)[:each_class]] for some in members])
    photos = photos.sort().values
    inputs = embeddings[photos]
    truth = F.one_hot(classes[photos]).to(inputs)
    truth *= truth.sum(0).mean() / truth.sum(0)  # every class counts the same, however few photos it has
    centre = inputs.mean(0)
    scale = (inputs - centre).square().sum(1).mean().sqrt().clamp_min(1e-6)
    inputs = F.pad((inputs - centre) / scale, (0, 1), value=1)
    matrix = inputs.new_zeros(inputs.shape[1], len(members))

    def loss() -> Tensor:
        logs = (inputs @ matrix).log_softmax(1)
        matrix.grad = inputs.T @ (logs.exp() * truth.sum(1, keepdim=True) - truth) + matrix / _PRIOR_VARIANCE
        return matrix.square().sum() / (2 * _PRIOR_VARIANCE) - (logs * truth).sum()

    torch.optim.LBFGS([matrix], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe").step(loss)
    weights = matrix[:-1] / scale
    return torch.cat([weights, matrix[-1:] - centre @ weights]).cpu()
