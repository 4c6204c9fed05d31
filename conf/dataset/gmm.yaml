_target_: gensweep.data.synthetic.planar
shape: gmm
variance: 1
dim: 2
rows: 10000
seed: 0
