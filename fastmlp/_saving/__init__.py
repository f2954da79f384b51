"""Saved models: one versioned state, in a pickle or in an ``.npz`` file."""
