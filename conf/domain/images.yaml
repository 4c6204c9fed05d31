# Pixels in [-1, 1].
