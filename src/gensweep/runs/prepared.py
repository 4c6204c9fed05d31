"""A dataset with all that its runs share, worked out once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gensweep.data.dataset import Dataset
from gensweep.data.units import Units
from gensweep.files import cache_folder, fingerprint
from gensweep.metrics.diagnosis import Landscape
from gensweep.metrics.digits import DigitClassifier, PrincipalComponents
from gensweep.metrics.fit import p_values
from gensweep.metrics.kl import Reference, kl_floor
from gensweep.runs.settings import Run, Scoring

T = TypeVar("T")


class PreparedData:
    """
    Args:
        path: The file that the dataset was read from, if any. Runs keep its fingerprint.
    """

    def __init__(self, dataset: Dataset, path: Any = None) -> None:
        self.dataset = dataset
        named = isinstance(path, str | Path) and Path(path).expanduser().is_file()
        self.file = fingerprint(Path(path).expanduser()) if named else None
        self._known: dict[Any, Any] = {}

    def once(self, key: Any, make: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def units(self, scaling: str) -> Units:
        return self.once(("units", scaling), lambda: Units.fit(self.dataset, scaling))

    def reference(self, split: str, scoring: Scoring, redraw: int = 0) -> Reference:
        """Where the split has more rows than the estimator takes, each redraw gets other rows."""
        rows = getattr(self.dataset, split)
        parts = max(1, len(rows) // scoring.rows)
        return self.once(
            (split, scoring, redraw % parts),
            lambda: Reference(rows[redraw % parts :: parts], scoring),
        )

    def landscape(self) -> Landscape:
        return self.once("landscape", lambda: Landscape(self.dataset.validation))

    def floor(self, scoring: Scoring) -> float:
        return self.once(
            ("floor", scoring),
            lambda: kl_floor(self.dataset.train, len(self.dataset.test), scoring),
        )

    def classifier(self) -> DigitClassifier | None:
        dataset = self.dataset
        labels, image = dataset.labels, dataset.image
        if labels is None or image is None:
            return None
        cache = cache_folder() / f"digit-classifier-{dataset.fingerprint}.safetensors"
        return self.once("classifier", lambda: DigitClassifier(dataset.train, labels, image, cache))

    def image_features(self) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray, np.ndarray]:
        """The map from images to the features that they are compared by, and those of validation and test images."""

        def make() -> Any:
            classifier = self.classifier()
            features = classifier.features_of if classifier else PrincipalComponents(self.dataset.train)
            return features, features(self.dataset.validation), features(self.dataset.test)

        return self.once("image features", make)

    def prepare(self, run: Run) -> None:
        """Do the shared work now, before the workers would each do it."""
        self.units(run.scaling)
        self.floor(run.scoring)
        self.reference("validation", run.scoring)
        self.reference("test", run.scoring).prepare_error()
        if self.dataset.image:
            self.image_features()
        else:
            self.landscape()
        if self.dataset.law is not None:
            self.once("null laws", lambda: p_values(np.linspace(0, 1, 1000), self.dataset.law))
