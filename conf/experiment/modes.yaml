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
      - {label: no mixture, model.components: 0, steps: 9000}
      - {label: diagonal covariances, model.full_covariance: false}
      - {label: no entropy bonus, model.entropy_bonus: 0}
      - {label: no skip, model.skip: false}
      - {label: no Fourier features, model.fourier_features: 0}
      - {label: no instance noise, model.instance_noise: 0}
      # The usual remedies, on a generator of plain noise and a discriminator of plain rows.
      - &bare {label: bare, model.components: 0, model.skip: false, model.fourier_features: 0, steps: 9000}
      - {<<: *bare, label: bare with packs of 4, model.pack: 4}
      # No part of the recipe's tuning: unequal weights and widths, far from the origin.
      - label: unequal 2D
        dataset: mixture
        dataset.centres: "[[5000,-300],[5007,-296],[5003,-311],[4988,-304],[4991,-289],[5016,-307],[5012,-285],[5001,-297],[4979,-315]]"
        dataset.std: "[0.1,0.6,0.25,1.2,0.15,0.4,0.8,0.2,0.3]"
        dataset.weights: "[30,8,15,20,2,5,12,3,5]"
      - label: unequal 8D
        dataset: mixture
        dataset.centres: "[[900,41,-70,3,18,-6,250,77],[907,33,-64,9,11,2,243,70],[894,47,-75,-4,14,-12,256,85],[903,38,-59,-8,25,5,247,81],[889,30,-68,6,21,-1,261,68],[911,45,-78,0,9,-9,239,74]]"
        dataset.std: "[0.2,1.0,0.5,0.15,0.7,0.35]"
        dataset.weights: "[35,20,4,10,25,6]"
