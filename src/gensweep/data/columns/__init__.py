"""One small codec for each kind of column, from cells to numbers and back."""

from gensweep.data.columns.base import Column
from gensweep.data.columns.category import Category
from gensweep.data.columns.duration import Duration
from gensweep.data.columns.identifier import Identifier
from gensweep.data.columns.moment import Moment
from gensweep.data.columns.number import Number

KINDS: dict[str, type[Column]] = {kind.kind: kind for kind in (Number, Category, Moment, Duration, Identifier)}

__all__ = ["KINDS", "Category", "Column", "Duration", "Identifier", "Moment", "Number"]
