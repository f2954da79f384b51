"""Shapley values and importances, by source column, as functions of a Model."""
