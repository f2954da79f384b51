"""Ensembles and search: many fits, on the estimators' public surface."""
