# @package _global_
# The paper's set-up with each activation, with and without dropout, and at each of its learning-rate pairs.
defaults:
  - simple_laws

hydra:
  sweeper:
    params:
      setup: paper
      model.activation: relu,leaky_relu,tanh
      model.dropout: 0,0.5
      lr.level: 0.0001
      lr.ratio: "1:50,1:10,10:10"
    grids:
      - {model.noise: uniform, dataset.mean: 0, dataset.std: 1}
      - {model.noise: normal, dataset.mean: -200, dataset.std: "1,5"}
      - {model.noise: uniform, dataset.mean: -200, dataset.std: 1}
      - model.noise: normal  # Its Fig. 3: a discriminator of one ReLU layer.
        dataset.mean: -200
        model.activation: leaky_relu
        model.dropout: 0
        model.discriminator: "[4]"
        model.discriminator_activation: relu
