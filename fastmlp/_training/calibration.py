"""Finds the ``Calibration`` of a trained network: a temperature, and a bias for each output."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, softmax

from fastmlp._core.records import LOSSES, Array, Examples, Output
from fastmlp._model.model import Calibration, Model
from fastmlp._training.evaluation import sample_of

MOST_LOGITS = 200_000
LOG_SLOPES = (-7, 4)  # the range of minus the logarithm of the temperature
# Gaussian priors keep a few validation rows from deciding too much. They are in units of rows.
SLOPE_PRIOR = 15.0
BIAS_PRIOR = 4.0
WEAK_PRIOR = 1.0  # without early stopping, a network may be overconfident by any amount


def from_labels(network: Any, validation: Examples, label_smoothing: float, stopped_early: bool) -> Calibration:
    """The likeliest calibration, given the labels of rows that the network did not train on."""
    n_outputs, is_softmax = network.head.n_outputs, _is_softmax(network)
    examples, weights = _sample(network, validation)
    logits, truth = _logits(network, examples), examples.select(examples.targets)
    truth = truth == np.arange(n_outputs) if is_softmax else truth
    doubt = 1 / (examples.n_rows + 2)  # as in Platt's method: rows without a mistake do not show certainty
    slope_prior = SLOPE_PRIOR if stopped_early else WEAK_PRIOR
    expected = np.log1p(3 * label_smoothing)  # the logarithm of the slope: smoothing leaves the logits too small
    # A rare class's bias must be free to make up for a change of slope.
    shares = (weights * truth).mean(axis=0)
    evenness = shares * n_outputs if is_softmax else 2 * np.minimum(shares, 1 - shares)
    bias_priors = BIAS_PRIOR * np.where(shares > 0, np.clip(evenness, 0.02, 1), 1)
    truth = (1 - doubt) * truth + doubt / (n_outputs if is_softmax else 2)

    def objective(point: Array) -> tuple[float, Array]:
        slope, biases = np.exp(point[0]), point[1:]
        scaled = slope * logits + biases
        logs = log_softmax(scaled, axis=1) if is_softmax else log_expit(scaled)
        losses = -logs * truth if is_softmax else (1 - truth) * scaled - logs
        errors = weights * (np.exp(logs) - truth)
        prior = slope_prior * (point[0] - expected) ** 2 + np.sum(bias_priors * biases**2)
        by_slope = slope * np.sum(errors * logits) + slope_prior * (point[0] - expected)
        return np.sum(weights * losses) + prior / 2, np.append(by_slope, errors.sum(axis=0) + bias_priors * biases)

    bounds = [LOG_SLOPES] + [(None, None)] * n_outputs
    # Not L-BFGS-B, which wakes the threads of BLAS: they would go on spinning, on cores that other fits need.
    options = {"ftol": 1e-4, "maxfun": 150}
    best = minimize(objective, np.zeros(1 + n_outputs), method="TNC", jac=True, bounds=bounds, options=options).x
    return Calibration(float(np.exp(-best[0])), best[1:])


def from_teacher(network: Any, rows: Examples, teacher: Any) -> Calibration:
    """After a refit no unseen labels are left, so the logits get the mean and spread of the network's from before it.

    A match row by row would flatten them, since the two differ most where the refit learnt something. So would a
    match on the held-out rows alone, of which only the refit is sure.
    """
    examples, weights = _sample(network, rows)
    own, wanted = _logits(network, examples), _logits(teacher, examples)
    if _is_softmax(network):
        own, wanted = (logits - logits.mean(axis=1, keepdims=True) for logits in (own, wanted))
        doubt = 1 - np.square(softmax(wanted, axis=1)).sum(axis=1, keepdims=True)
    else:
        doubt = expit(wanted) * expit(-wanted)
    weights = weights * np.sqrt(np.maximum(doubt, 1e-12))  # the logit of a sure row hardly moves its probability
    weights /= weights.sum(axis=0)

    def mean(values: Array) -> Any:
        return np.sum(weights * values, axis=0)

    own_variance, wanted_variance = (mean(np.square(logits - mean(logits))).sum() + 1e-9 for logits in (own, wanted))
    slope = np.clip(np.sqrt(wanted_variance / own_variance), *np.exp(LOG_SLOPES))
    return Calibration(float(1 / slope), mean(wanted - slope * own))


def from_totals(model: Model, examples: Examples) -> Calibration | None:
    """Makes a regressor's mean prediction the mean target, as it is at the optimum that early stopping forgoes."""
    head, floors = model.architecture.head, model.target.floors
    if LOSSES[head.loss] != "squared_error" or head.output_scales is None or examples.n_rows > MOST_LOGITS:
        return None
    examples, weights = _sample(model.network, examples)
    values, wanted = _logits(model.network, examples), np.mean(weights * examples.select(examples.targets), axis=0)
    lowest = -np.inf if floors is None else (floors - head.output_offsets) / head.output_scales
    biases = np.zeros(head.n_outputs)
    for _ in range(1 if floors is None else 12):
        biases += wanted - np.mean(weights * np.maximum(values + biases, lowest), axis=0)
    return Calibration(1.0, biases)


def _is_softmax(network: Any) -> bool:
    return LOSSES[network.head.loss] == "softmax"


def _sample(network: Any, validation: Examples) -> tuple[Examples, Array]:
    """Some rows, and a column of their weights with a mean of one."""
    examples = sample_of(validation, max(MOST_LOGITS // network.head.n_outputs, 2000), 0)
    relative = examples.relative_weights
    weights = np.ones(examples.n_rows) if relative is None else examples.select(relative).astype(float)
    return examples, (weights / weights.mean())[:, None]


def _logits(network: Any, examples: Examples) -> Any:
    return network.predict(examples.X, Output.RAW, 1, rows=examples.rows).astype(float)
