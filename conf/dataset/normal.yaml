_target_: gensweep.data.synthetic.normal
mean: 0
std: 1
rows: 10000
seed: 0
