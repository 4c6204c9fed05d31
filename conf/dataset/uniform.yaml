_target_: gensweep.data.synthetic.planar
shape: uniform
dim: 2
rows: 10000
seed: 0
