_target_: gensweep.data.table.table
path: null
seed: 0  # Of the split.
# Only needed where a file is ambiguous: see docs/tables.md.
sheet: null
columns: null
exclude: []
categories: []
numbers: []
identifiers: []
missing: []
separator: null
decimal: null
thousands: null
skip: null
header: null
encoding: utf-8
day_first: null
min_count: 5
