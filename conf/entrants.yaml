# What `gensweep select` races. docs/tables.md describes the keys. The likeliest winners come first, in case the time
# runs out.
- {model: gmm, size: 1}
- {model: trees, size: 1, then: {2: 8, 3: 22}}
- {model: gmm, size: 2}
- {model: gmm, size: 4}
# On few rows its Fourier features learn noise, and its validation loss is lowest while its samples are still rough.
- &flow_matching
  {model: flow_matching, size: 4, steps: 4000, slow_starter: true, on_few_rows: [model.octaves=0, model.keep_best=false]}
- {model: gmm, size: 3}
- {model: gmm, size: 5}
- {<<: *flow_matching, size: 3}
- {model: spline, size: 2, steps: 500}
- {model: gmm, size: 6}
- {<<: *flow_matching, size: 2}
- {model: realnvp, size: 2, steps: 1000}
- {model: gan, size: 3, steps: 6000}
- {model: spline, size: 3, steps: 500}
- {model: gmm, size: 7}
- {model: realnvp, size: 3, steps: 1000}
- {<<: *flow_matching, size: 5}
