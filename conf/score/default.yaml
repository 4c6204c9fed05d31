k: 5
rows: 2000
samples_per_row: 2
match_radii: true
standardise: true
radial_bound: true
redraws: 1
floored: true
