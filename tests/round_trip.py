"""A table through its codecs and back, with no model between."""

import json

import numpy as np

from gensweep.data.options import Options
from gensweep.data.reading import read_cells
from gensweep.data.schema import Schema
from gensweep.data.understanding import understand


def encoded(source, **options):
    """The schema, as it is after being stored, and the rows."""
    options = Options(**{"min_count": 1} | options)
    read = understand(read_cells(source, options), options)
    schema, values = Schema.fit(read.columns, read.values, np.arange(len(read.values[0])), options.min_count)
    return Schema.restore(json.loads(json.dumps(schema.stored()))), schema.snap(schema.rows(values))


def frame_of(source, **options):
    schema, rows = encoded(source, **options)
    return schema.frame(rows)
