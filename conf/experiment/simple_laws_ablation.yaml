# @package _global_
# From the paper's set-up to ours on U(0, 1) -> N(-200, 25). Each step keeps the changes before it.
defaults:
  - simple_laws

hydra:
  sweeper:
    params:
      setup: paper
      model: gan
      model.noise: uniform
      dataset.mean: -200
      dataset.std: 5
      seed: range(0,20)
      steps: 9000
    grids:
      - {label: 0 paper}
      - &scaled {label: 1 centred and scaled, scaling: robust}
      - &linear {<<: *scaled, label: 2 linear output, model.output: linear}
      - &kept {<<: *linear, label: 3 no dropout, model.dropout: 0}
      - &adam {<<: *kept, label: 4 Adam for D, optimizer@discriminator_optimizer: adam}
      - &wide {<<: *adam, label: 5 wider, model.generator: "[14,26,14]", model.discriminator: "[22,58,22]"}
      - &noise {<<: *wide, label: 6 four centred noise inputs, model.latent: 4, model.centred_noise: true}
      - &batch {<<: *noise, label: 7 batches of 256, batch_size: 256}
      - &calm {<<: *batch, label: 8 decay and averaging, model.schedule: cosine, model.average: 0.05}
      - &still {<<: *calm, label: 9 no momentum, recipe.betas: "[0,0.9]"}
      - &ahead {<<: *still, label: 10 D ahead of G, lr.ratio: "1:3", model.critic_steps: 3, model.average: 0.15}
      - &gain {<<: *ahead, label: 11 larger initial weights, model.gain: 2}
      - {<<: *gain, label: 12 instance noise, model.instance_noise: 1}
      - {setup: ours, label: 13 ours}
