# @package _global_
# A few steps in this process, without kernels. breakpoint() works, and an error comes with its traceback.
steps: 12
epochs: null
workers: 1
trainer:
  debug: true
  fused: false
  checks: 1
