"""How much of the effect of a column with many labels is real, judged on rows that the network did not train on.

Each label has weights of its own, so even a column of noise moves the predictions. Where an effect is real, shuffling
the column adds as much to the squared error as it changes the predictions. Where it is noise, it adds nothing.
"""

from dataclasses import replace

import numpy as np

from fastmlp._core.records import Array
from fastmlp._model.model import Model
from fastmlp._training.dataset import Dataset

MANY_LABELS = 9
FEWEST_ROWS, MOST_ROWS = 50, 4000
PREDICTED_SHARE = 0.02  # of the rows that training went through
GUESS_DOUBT = 0.3  # its variance, over the most that a share with that mean can have
LEAST_TRUST = 0.02  # zero is for a column without any effect


def with_trust(model: Model, data: Dataset, rows: Array | None, rows_seen: int) -> Model:
    """``rows`` are the held-out ones."""
    coding, rows = model.coding, data.rows if rows is None else rows
    if coding is None or model.marginals is None or not len(many := np.flatnonzero(coding.n_inputs > MANY_LABELS)):
        return model
    n_rows = int(np.clip(PREDICTED_SHARE * rows_seen / (len(many) + 1), FEWEST_ROWS, MOST_ROWS))
    rows = np.random.default_rng(0).permutation(rows)[:n_rows]
    matrix, truth = np.asarray(data.X)[rows], data.numbers[rows]
    if data.strata is not None:
        truth = truth == np.arange(len(np.asarray(data.target.classes)))
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] / (data.weights[rows].max() or 1)
    units = truth.std(axis=0) + 1e-150 if data.target.classes is None else 1.0

    def errors() -> Array:
        return (model.predict_rows(matrix, None).reshape(*truth.shape, -1).mean(axis=2) - truth) / units

    trust, before = np.ones(model.schema.n_columns), errors()
    n_trained = coding.counts.sum() / len(coding.columns)
    for index in many.tolist():
        column = coding.columns[index]
        own = matrix[:, column].copy()
        matrix[:, column] = np.roll(own, 1)
        after = errors()
        matrix[:, column] = own
        with np.errstate(all="ignore"):
            share = _real_share(before, after, weights / weights.sum(), coding.n_inputs[index] / n_trained)
        trust[model.schema.origins[column]] = np.clip(share, LEAST_TRUST, 1) if np.isfinite(share) else 1
    return replace(model, marginals=model.marginals._replace(trust=trust))


def _real_share(before: Array, after: Array, weights: Array, labels_per_row: float) -> float:
    """From the errors before and after a shuffle.

    A few rows measure it roughly, so that is weighed against a guess from how much the labels could have memorised.
    """
    change, error = (np.sum(weights[:, None] * np.square(values)) for values in (after - before, before))
    rises = weights * (np.square(after) - np.square(before)).sum(axis=1) / change
    guess = change / (change + 2 * error * labels_per_row)
    guess_variance, variance = GUESS_DOUBT * guess * (1 - guess), len(rises) * rises.var()
    return float(guess + (rises.sum() - guess) * guess_variance / (guess_variance + variance))
