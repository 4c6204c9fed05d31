_target_: hydra_plugins.gensweep_stacks.SlurmLauncher
partition: null
timeout_min: 60
mem_gb: 4
gpus: 0  # 0 or 1 for each stack.
cpus: 1
parallelism: 64  # Stacks that run at the same time.
requeues: 20  # Times that a stack may run out of time and continue.
sbatch: {}  # Further options, such as {account: physics}.
cluster: slurm  # Or local, to try a set-up without a cluster.
