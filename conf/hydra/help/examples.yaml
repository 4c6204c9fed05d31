app_name: gensweep train
header: Train one generative model or, with -m, a sweep of them. `python train.py` is the same command.
footer: docs/settings.md describes every setting. --hydra-help lists Hydra's own options.
template: |
  ${hydra.help.header}

  Examples:
    gensweep train model=realnvp dataset=moons                       one run
    gensweep train -m model=gan,wgan lr.ratio=1:1,2:3 seed=0,1,2     a sweep: every combination
    gensweep train -m model=gmm size=1,2,3 dataset=table dataset.path=data.csv
    gensweep train -m --config-dir examples model=vae seed=0,1,2     your own LightningModule
    gensweep train optimizer._target_=torch.optim.AdamW logger=csv   any optimizer, any logger
    gensweep train ckpt_path=RUN steps=5000                          train a finished run further
    gensweep train -m size=1,2,3 hydra.sweep.dir=study               name the folder; run it again to resume
    gensweep train -m size=1,2,3 dry_run=true                        estimate time, memory and disk
    gensweep train debug=fast                                        a few steps in this process, for breakpoint()
    gensweep train model=spline --cfg job                            print the settings

  Groups, chosen as in model=realnvp:
  $APP_CONFIG_GROUPS
  ${hydra.help.footer}
