# @package _global_
defaults:
  - /recipe/gan: ${recipe}_${domain}  # The size, the steps and the rest of `model`.
  - optional /recipe/gan_networks: ${recipe}_${generator}  # What suits this generator instead.
  - _self_

model:
  _target_: gensweep.models.gan.GAN
  objective:
    _target_: gensweep.models.objectives.Logistic
  generator_optimizer: ${oc.select:generator_optimizer,${optimizer}}
  discriminator_optimizer: ${oc.select:discriminator_optimizer,${optimizer}}
  schedule: ${recipe.schedule}
  noise: normal
  pack: 1
  r1: 0
  r2: 0
  gradient_penalty: 0
  weight_clip: 0
  clip: null
  # For generator=mlp and discriminator=mlp:
  generator: null  # Hidden widths. By default, those of `size`.
  discriminator: null
  mirrored: true
  output: auto
  discriminator_activation: ${model.activation}
  dropout: 0
