coverage:
  _target_: examples.coverage.coverage
  k: 5
