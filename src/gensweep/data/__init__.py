"""Datasets, their splits, and the scalings between their own units and a model's."""
