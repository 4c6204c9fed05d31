"""Numba kernels that stand in for torch, for float32 on a CPU. `door.py` is the only way in."""
