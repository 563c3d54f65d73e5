"""The baseline without an explanation: one linear layer on the frozen embedding (appendix A.1)."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from torch import Tensor

from corr_demo.classify.groups import DuplicateGroups, content_order
from corr_demo.classify.scoring.metric import affine
from corr_demo.classify.voting.aggregator import Prediction, Vote
from corr_demo.common.numbering import even_sample
from corr_demo.datasets.names import imagenet_names, labels_among
from corr_demo.gallery.gallery import Gallery
from corr_demo.models.encoders import Features

TOASTER = "toaster"
_CLASSES_LISTED = 5
_MOST_PHOTOS = 20_000


@dataclass(frozen=True)
class LinearBaseline:
    labels: list[str]
    matrix: Tensor  # (inputs + 1, labels)
    is_networks_own: bool = False

    @classmethod
    def fit(cls, gallery: Gallery, duplicates: DuplicateGroups) -> "LinearBaseline":
        """Take the network's own layer if it knows all the classes, and otherwise fit a logistic regression."""
        layer = gallery.encoder.imagenet_layer
        known = {} if layer is None else labels_among(imagenet_names(), gallery.classes)
        if layer is not None and set(known.values()) == set(gallery.classes):
            known.setdefault(TOASTER, TOASTER)  # the paper's adversarial patch aims at it, in any part of ImageNet
            columns = [imagenet_names().index(name) for name in known]
            return cls(list(known.values()), layer[:, columns], is_networks_own=True)

        from corr_demo.classify.regression import logistic_regression  # scikit-learn would slow every start

        photos = even_sample(gallery.class_numbers, _MOST_PHOTOS)
        photos = photos[content_order(gallery.photos.subset(photos))]
        inputs, classes = gallery.embeddings[photos].cpu(), gallery.class_numbers[photos]
        matrix = logistic_regression(inputs, classes, duplicates.reordered(photos))
        return cls(list(gallery.classes), matrix.to(gallery.device))

    def logits(self, features: Features) -> Tensor:
        """Return (B, labels) logits. The network's own layer expects the mean patch at its full length."""
        return affine(features.patches.mean(1) if self.is_networks_own else features.embeddings, self.matrix)

    def predict(self, features: Features, among: Collection[str] | None = None) -> list[Prediction]:
        """Take the softmax over all the labels, or only over those `among`."""
        allowed = [at for at, label in enumerate(self.labels) if among is None or label in among]
        predictions = []
        for values in self.logits(features)[:, allowed].softmax(1).tolist():
            probabilities = {self.labels[at]: value for at, value in zip(allowed, values, strict=True)}
            votes = [Vote(label, 0, value) for label, value in Counter(probabilities).most_common(_CLASSES_LISTED)]
            predictions.append(Prediction(probabilities, votes, calibrated=False))
        return predictions
