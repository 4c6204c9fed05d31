# @package _global_
family: gan
size: ${oc.select:recipe.${domain}.size,4}
steps: ${oc.select:recipe.${domain}.steps,45000}
model:
  _target_: gensweep.models.gan.GAN
  objective:
    _target_: gensweep.models.objectives.Logistic
  generator: null  # Hidden widths. By default, those of `size`.
  discriminator: null
  mirrored: true
  noise: normal
  output: auto
  discriminator_activation: null  # By default, the generator's.
  dropout: 0
  gradient_penalty: 0
  weight_clip: 0
  clip: null
  generator_optimizer: ${oc.select:generator_optimizer,${optimizer}}
  discriminator_optimizer: ${oc.select:discriminator_optimizer,${optimizer}}
  schedule: ${recipe.schedule}
  latent: ${recipe.gan.latent}
  activation: ${oc.select:recipe.${domain}.activation,${recipe.gan.activation}}
  gain: ${oc.select:recipe.${domain}.gain,${recipe.gan.gain}}
  centred_noise: ${recipe.gan.centred_noise}
  average: ${recipe.gan.average}
  critic_steps: ${oc.select:recipe.${domain}.critic_steps,${recipe.gan.critic_steps}}
  instance_noise: ${recipe.gan.instance_noise}
  slope_penalty: ${oc.select:recipe.${domain}.slope_penalty,${recipe.gan.slope_penalty}}
