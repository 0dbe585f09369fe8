"""Samples of all that a release stores. `scripts/freeze.py` writes them."""
