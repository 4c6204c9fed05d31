# Gürsu 2023, Eqs. 3.2 and 3.3, averaged over redraws.
k: 1
rows: 2000
samples_per_row: 1
match_radii: false
standardise: false
radial_bound: false
redraws: 10
floored: false
