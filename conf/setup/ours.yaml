# @package _global_
# The tuned recipe on the paper's kind of GAN: plain noise into one perceptron, and plain rows into another.
label: ours
betas: [0.0, 0.9]
model:
  components: 0
  skip: false
  fourier_features: 0
  average: 0.15
