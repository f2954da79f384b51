"""``train``, which makes a model from a table, and all that it needs. It knows nothing of the estimators."""
