"""From settings to stacks to trained, scored runs. This is the only place that builds a Trainer."""
