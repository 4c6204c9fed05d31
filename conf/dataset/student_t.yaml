_target_: gensweep.data.synthetic.student_t
df: 8
rows: 10000
seed: 0
