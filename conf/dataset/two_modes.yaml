_target_: gensweep.data.synthetic.two_modes
gap: 5
rows: 10000
seed: 0
