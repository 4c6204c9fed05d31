"""The families. In a family's folder, `network.py` needs no Lightning, so that sampling starts quickly."""
