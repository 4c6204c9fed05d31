# The classifier score that `gensweep select` ranks by, and its check for copying.
judge:
  _target_: gensweep.study.judging.scores
