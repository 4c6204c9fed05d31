# @package _global_
size: 4
model:
  _target_: gensweep.models.gmm.model.GMM
  components: null  # By default, those of `size`.
  ridge: 1.0e-6
  iterations: 100
