coverage:
  _target_: examples.neighbours.coverage
  k: 5
