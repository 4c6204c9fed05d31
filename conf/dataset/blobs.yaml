_target_: gensweep.data.synthetic.planar
shape: blobs
noise: 0.1
dim: 2
rows: 10000
seed: 0
