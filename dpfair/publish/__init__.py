"""Releases: `make` trains one, `folder` stores it, `card` describes it and `model` predicts with it."""
