"""The training loop, one epoch at a time. It knows nothing of scikit-learn."""
