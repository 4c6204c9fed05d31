accelerator: auto  # auto, cpu or gpu
precision: 32-true  # 32-true, 64-true or bf16-mixed
fused: true  # Use the Numba kernels for float32 on the CPU.
most_members: null  # The largest stack. By default it is sized to the cache.
memory_gb: null  # For all workers together. By default 70% of the machine's.
checkpoint_seconds: 30
stall_seconds: 600  # A worker that uses no processor time for this long has hung.
checks: 10  # Points on the validation KL curve.
pictures: null  # Of those, how many also draw samples for TensorBoard. By default, the more runs the fewer.
keep_optimizers: true  # Store their state with each run, for ckpt_path.
debug: false  # Train in the command's own process, and let errors through.
