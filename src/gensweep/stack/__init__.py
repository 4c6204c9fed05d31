"""Layers, optimizers and random streams with a leading member axis. Tensors are (members, features, batch)."""
