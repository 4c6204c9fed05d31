_target_: gensweep.data.table.table
path: null
seed: 0  # Of the split.
refit: false  # Train on the validation rows too, as `select` does with its pick.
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
drop_rules: []
