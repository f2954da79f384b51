"""A temperature and a bias for each class, fitted on validation rows and folded into the last layer."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from fastmlp._core.records import LOSSES, Array, Examples, Output
from fastmlp._training.architecture import LayerArrays
from fastmlp._training.evaluation import sample_of

MOST_LOGITS = 200_000
# Gaussian priors keep a few validation rows from deciding too much. They are in units of rows.
SLOPE_PRIOR = 15.0
BIAS_PRIOR = 4.0
WEAK_PRIOR = 1.0  # without early stopping, a network may be overconfident by any amount


class Calibration(NamedTuple):
    temperature: float
    biases: Array

    def apply(self, arrays: LayerArrays) -> LayerArrays:
        arrays, last = list(arrays), len(arrays) // 2 - 1
        arrays[last] = arrays[last] / self.temperature
        arrays[-1] = (arrays[-1] / self.temperature + self.biases).astype(arrays[-1].dtype)
        return arrays


def from_labels(network: Any, validation: Examples, label_smoothing: float, stopped_early: bool) -> Calibration:
    examples = _sample(network, validation)
    truth = examples.select(examples.targets)
    truth = truth == np.arange(network.head.n_outputs) if _is_softmax(network) else truth
    expected = np.log1p(3 * label_smoothing)  # smoothing leaves the logits too small
    return _fit(network, examples, truth, expected, SLOPE_PRIOR if stopped_early else WEAK_PRIOR, BIAS_PRIOR)


def from_teacher(network: Any, validation: Examples, teacher: Any) -> Calibration:
    """After a refit no unseen labels are left, so the network matches the calibrated one from before the refit."""
    examples = _sample(network, validation)
    chances = teacher.predict(examples.X, Output.PREDICTION, 1, rows=examples.rows)
    return _fit(network, examples, chances[:, -network.head.n_outputs :], 0.0, WEAK_PRIOR, WEAK_PRIOR)


def _is_softmax(network: Any) -> bool:
    return LOSSES[network.head.loss] == "softmax"


def _sample(network: Any, validation: Examples) -> Examples:
    return sample_of(validation, max(MOST_LOGITS // network.head.n_outputs, 2000), 0)


def _fit(
    network: Any, examples: Examples, truth: Array, expected: float, slope_prior: float, bias_prior: float
) -> Calibration:
    """``expected`` is the centre of the prior on the logarithm of the slope."""
    n_outputs, is_softmax = network.head.n_outputs, _is_softmax(network)
    logits = network.predict(examples.X, Output.RAW, 1, rows=examples.rows).astype(float)
    weights = np.ones(len(logits)) if examples.relative_weights is None else examples.select(examples.relative_weights)
    weights = (weights / weights.mean(dtype=float))[:, None]
    # A rare class's bias must be free to make up for a change of slope.
    shares = (weights * truth).mean(axis=0)
    evenness = shares * n_outputs if is_softmax else 2 * np.minimum(shares, 1 - shares)
    bias_priors = bias_prior * np.where(shares > 0, np.clip(evenness, 0.02, 1), 1)

    def objective(point: Array) -> tuple[float, Array]:
        slope, biases = np.exp(point[0]), point[1:]
        scaled = slope * logits + biases
        logs = log_softmax(scaled, axis=1) if is_softmax else log_expit(scaled)
        losses = -logs * truth if is_softmax else (1 - truth) * scaled - logs
        errors = weights * (np.exp(logs) - truth)
        prior = slope_prior * (point[0] - expected) ** 2 + np.sum(bias_priors * biases**2)
        by_slope = slope * np.sum(errors * logits) + slope_prior * (point[0] - expected)
        return np.sum(weights * losses) + prior / 2, np.append(by_slope, errors.sum(axis=0) + bias_priors * biases)

    bounds = [(-7, 4)] + [(None, None)] * n_outputs
    # Not L-BFGS-B, which wakes the threads of BLAS: they would go on spinning, on cores that other fits need.
    options = {"ftol": 1e-4, "maxfun": 150}
    best = minimize(objective, np.zeros(1 + n_outputs), method="TNC", jac=True, bounds=bounds, options=options).x
    return Calibration(float(np.exp(-best[0])), best[1:])
