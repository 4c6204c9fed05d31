_target_: gensweep.data.synthetic.exponential
scale: 1
rows: 10000
seed: 0
