"""Test the privacy claim against what the training step really does."""
