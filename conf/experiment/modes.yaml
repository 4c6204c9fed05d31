# @package _global_
# Which losses and ingredients find every mode? docs/modes.md has the results.
defaults:
  - override /dataset: grid25

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(0,5)
    grids:
      - {label: default, dataset: "grid25,ring8"}
      - {label: default, dataset: grid100, size: 5}
      - {label: default, model: "wgan,lsgan,hinge,r3gan"}
      - {label: packs of 4, model.pack: 4}
      # Each ingredient left out in turn.
      - {label: no mixture, model.components: 0}
      - {label: no entropy bonus, model.entropy_bonus: 0}
      - {label: no skip, model.skip: false}
      - {label: no Fourier features, model.fourier_features: 0}
      - {label: no instance noise, model.instance_noise: 0}
      # The usual remedies, on a generator of plain noise and a discriminator of plain rows.
      - &bare {label: bare, model: "gan,r3gan", model.components: 0, model.skip: false, model.fourier_features: 0}
      - {<<: *bare, label: bare with packs of 4, model: gan, model.pack: 4}
