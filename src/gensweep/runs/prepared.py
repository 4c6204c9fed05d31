"""A dataset with all that its runs share, worked out once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gensweep.data.dataset import Dataset
from gensweep.data.units import Units
from gensweep.files import fingerprint
from gensweep.metrics.diagnosis import Landscape
from gensweep.metrics.fit import p_values
from gensweep.metrics.kl import Reference, kl_floor
from gensweep.metrics.neighbours import kth_distance
from gensweep.runs.image_scores import ImageJudge
from gensweep.runs.settings import Run, Scoring
from gensweep.samplers import clusters

SPACED_ROWS = 10_000


class PreparedData:
    """
    Args:
        path: The file or folder that the dataset was read from, if any. Runs keep its fingerprint.
    """

    def __init__(self, dataset: Dataset, path: Any = None) -> None:
        self.dataset = dataset
        named = isinstance(path, str | Path) and Path(path).expanduser().exists()
        self.file = fingerprint(Path(path).expanduser()) if named else None
        self._known: dict[Any, Any] = {}

    def once[T](self, key: Any, make: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def units(self, scaling: str) -> Units:
        return self.once(("units", scaling), lambda: Units.fit(self.dataset, scaling))

    def spacing(self, scaling: str) -> float:
        def measure() -> float:
            rows = self.units(scaling).scaling.forward(self.dataset.train[:SPACED_ROWS])
            return float(np.median(kth_distance(rows[:500], rows, 2)) / rows.shape[1] ** 0.5)

        return self.once(("spacing", scaling), measure)

    def centres(self, scaling: str, most: int) -> np.ndarray:
        """Of clusters of the scaled training rows."""
        rows = self.dataset.train[:: 1 + self.dataset.train.size // clusters.MOST_VALUES]
        forward = self.units(scaling).scaling.forward
        return self.once(("centres", scaling, most), lambda: clusters.centres_of(forward(rows), most))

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

    def image_judge(self) -> ImageJudge:
        return self.once("image judge", lambda: ImageJudge(self.dataset))

    def prepare(self, run: Run) -> None:
        """Do the shared work now, before the workers would each do it."""
        self.units(run.scaling)
        self.floor(run.scoring)
        self.reference("validation", run.scoring)
        self.reference("test", run.scoring).prepare_error()
        if self.dataset.image:
            self.image_judge()
        else:
            self.landscape()
        if self.dataset.law is not None:
            self.once("null laws", lambda: p_values(np.linspace(0, 1, 1000), self.dataset.law))
