_target_: gensweep.data.synthetic.planar
shape: t_mixture
dim: 2
rows: 10000
seed: 0
