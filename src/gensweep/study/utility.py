"""`--target`: can a model that is trained on samples predict a column of real rows?"""

from dataclasses import dataclass

import numpy as np

from gensweep.data.schema import Schema
from gensweep.errors import InputError, one_of, require
from gensweep.metrics.utility import predictive_score

MOST_ROWS = 50_000


@dataclass(frozen=True)
class Utility:
    """Scores on real rows that neither model has seen.

    Attributes:
        measure: "AUC" for a category or a column with two values, else "R²".
    """

    target: str
    measure: str
    trained_on_fake: float
    trained_on_real: float

    def __str__(self) -> str:
        return (
            f"Predicting {self.target} on unseen real rows: {self.measure} {self.trained_on_fake:.3f} when trained on "
            f"synthetic rows, and {self.trained_on_real:.3f} when trained on real ones."
        )


def place_of(target: str, schema: Schema) -> int:
    """In a row. Refuses a column that cannot be predicted."""
    one_of("The target", target, [column.name for column in schema.columns])
    places = [j for j, (column, _) in enumerate(schema.owners) if column.name == target and column.kind != "identifier"]
    if not places:
        raise InputError(f"The target {target!r} is constant or an identifier.")
    require(len(places) < len(schema.owners), f"There is no other column to predict {target!r} from.")
    return places[0]


def utility(target: str, schema: Schema, train: np.ndarray, fake: np.ndarray, test: np.ndarray) -> Utility:
    """The same boosted trees, trained once on `fake` and once on `train`."""
    place = place_of(target, schema)
    axis, others = schema.modelled[place], [column.name != target for column, _ in schema.owners]
    classify = axis.nominal or axis.high - axis.low == axis.step

    def labelled(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = rows[~axis.is_missing(rows[:, place])][:MOST_ROWS]
        return rows[:, others], rows[:, place]

    features, truth = labelled(test)
    require(len(np.unique(truth)) > 1, f"The target {target!r} has only one value in the rows that test it.")
    scores = [predictive_score(*labelled(rows), features, truth, classify) for rows in (fake, train)]
    return Utility(target, "AUC" if classify else "R²", *scores)
