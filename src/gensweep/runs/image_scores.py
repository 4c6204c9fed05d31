"""Scores that suit images: distances in learned features, precision and recall, and copies of training images."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gensweep.data.dataset import Dataset
from gensweep.files import cache_folder
from gensweep.metrics import pretrained
from gensweep.metrics.copying import near_matches
from gensweep.metrics.digits import DigitClassifier, PrincipalComponents, classifier_score, frechet_distance
from gensweep.metrics.neighbours import nearest
from gensweep.metrics.two_sample import precision_and_recall, some

IMAGES = 2000
"""The samples that are scored. A Fréchet distance depends on their number."""
MOST_REAL = 5000
"""Of each held-out split, for the pretrained network, which takes a few milliseconds an image."""
DISTANCES = DIGITS, PRETRAINED, PIXELS = "digit_frechet", "feature_frechet", "pixel_frechet"
OFFLINE = (
    f"The weights of {pretrained.REPOSITORY} could not be downloaded, so images are ranked by {PIXELS}, which is "
    "cruder. Once they can be, run the same command again: it trains nothing."
)
COPYING = (
    "It copies training images: {share:.0%} of its samples are nearly the same as one, against {expected:.0%} of "
    "unseen images."
)


def distance_for(dataset: Dataset) -> str:
    """The column that ranks its runs."""
    if dataset.labels and dataset.labels.digits:
        return DIGITS
    return PRETRAINED if pretrained.download() else PIXELS


class ImageJudge:
    """A dataset of images with its features found, ready to score any number of models."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.name, self.components = dataset, distance_for(dataset), PrincipalComponents(dataset.train)
        self.classifier, shape, most = None, dataset.image or (), None
        self.features_of: Callable[[np.ndarray], np.ndarray] = self.components
        if dataset.labels and self.name == DIGITS:
            cache = cache_folder() / f"digit-classifier-{dataset.fingerprint}.safetensors"
            self.classifier = DigitClassifier(dataset.train, dataset.labels.train, (shape[0], shape[1]), cache)
            self.features_of = self.classifier.features_of
        elif weights := pretrained.download():
            self.features_of, most = pretrained.PretrainedFeatures(weights, shape).features_of, MOST_REAL
        self.validation, self.test = (self.features_of(split[:most]) for split in (dataset.validation, dataset.test))
        real = some(dataset.train, IMAGES, np.random.default_rng(0))
        self.floor = frechet_distance(self.test, self.features_of(real))
        # Copies are looked for along the leading components, where a blur or a speckle does not hide them.
        pieces = np.array_split(dataset.train, 1 + len(dataset.train) // 4096)
        self.originals = np.concatenate([self.components(piece) for piece in pieces])
        self.unseen = self.components(dataset.validation[:IMAGES])

    def classes_of(self, images: np.ndarray) -> np.ndarray:
        """For digits only."""
        classifier: Any = self.classifier
        return classifier.probabilities(self.features_of(images)).argmax(axis=1)

    def scores(self, samples: np.ndarray) -> dict[str, float]:
        features, rng = self.features_of(samples), np.random.default_rng(0)
        precision, recall = precision_and_recall(self.test, features, rng)
        copies = near_matches(self.originals, self.components(samples), rng, self.unseen)
        scores = {
            f"val_{self.name}": frechet_distance(self.validation, features),
            self.name: frechet_distance(self.test, features),
            f"{self.name}_floor": self.floor,
            "precision": precision,
            "recall": recall,
            "copied": copies.share,
            "copied_expected": copies.expected,
            "copies_flagged": float(copies.flagged),
        }
        if self.classifier is None:
            return scores
        probabilities = self.classifier.probabilities(features)
        rarest = np.bincount(probabilities.argmax(axis=1), minlength=10).min() / len(samples)
        return scores | {"digit_score": classifier_score(probabilities), "rarest_digit": float(rarest)}

    def nearest_training_images(self, samples: np.ndarray) -> np.ndarray:
        return self.dataset.train[nearest(self.components(samples), self.originals, [1])[1][:, 0]]
