"""What a constant prediction achieves, against which a fit is judged."""

import warnings
from typing import Any

import numpy as np
from scipy.special import entr

from fastmlp._core.records import CLASSIFICATION_LOSSES, LOSSES, Array, Examples, Head
from fastmlp._training.dataset import Dataset, pick
from fastmlp._training.evaluation import sample_of
from fastmlp._training.splits import Split

COMPILED_SCORING = ("loss", "brier")
SAMPLED_LABELS = 20_000
FAR_OFF = 10  # deviations of the training targets


def _sample(examples: Examples, seed: int) -> tuple[Array, Array | None]:
    sample = sample_of(examples, max(SAMPLED_LABELS // examples.targets.shape[1], 500), seed)
    return sample.select(sample.targets), pick(sample.relative_weights, sample.rows)


def class_shares(data: Dataset, split: Split, seed: int) -> Array | None:
    """Of a classifier's training rows, where it has validation. Each set of several labels counts as a class."""
    if not split.validates or data.target.classes is None:
        return None
    targets, weights = _sample(Examples(data.X, data.numbers, split.training, data.weights), seed)
    kinds = np.unique(targets, return_inverse=True, axis=0 if targets.shape[1] > 1 else None)[1].ravel()
    totals = np.bincount(kinds, weights)
    return totals / totals.sum()


def levels(
    training: Examples, validation: Examples | None, head: Head, scoring: Any, shares: Array | None
) -> tuple[float | None, float | None]:
    """The accuracy or R2 of the best constant prediction, if that is what the score curves hold; and its log loss."""
    if validation is None or scoring not in COMPILED_SCORING:
        return None, None
    if shares is None:
        return 0.0, None
    chances = shares
    if LOSSES[head.loss] == "multilabel":
        targets, weights = _sample(training, 0)
        means = np.clip(np.average(targets, axis=0, weights=weights), 0, 1)
        chances = np.append(means, 1 - means)
    return float(shares.max()), float(entr(chances).sum())


def check_scale(training: Examples, validation: Examples, head: Head) -> None:
    """A wrapper that transforms y leaves y_val alone, and early stopping then watches nonsense."""
    if head.loss < len(CLASSIFICATION_LOSSES):
        return
    y, y_val = (_sample(part, 0)[0].astype(float) for part in (training, validation))
    spread, own_spread = y.std(axis=0), y_val.std(axis=0)
    is_far = np.abs(np.median(y_val, axis=0) - y.mean(axis=0)) > FAR_OFF * spread
    lower, upper = np.quantile(y, [0.25, 0.75], axis=0)
    is_narrow = (len(y_val) >= 20) & (FAR_OFF * own_spread < upper - lower)
    is_wide = np.diff(np.quantile(y_val, [0.25, 0.75], axis=0), axis=0)[0] > FAR_OFF * spread
    if ((spread > 0) & (is_far | is_narrow | is_wide)).any():
        warnings.warn(
            "y_val is on another scale than y, so it cannot tell when to stop. If a wrapper such as"
            " TransformedTargetRegressor transforms y, transform y_val yourself.",
            stacklevel=2,
        )
