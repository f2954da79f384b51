"""Regression targets: their checks, and the scale that each loss allows."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import r2_score

from fastmlp._core.records import LOSSES, Array, Head
from fastmlp._model.model import Target
from fastmlp._table.cells import as_number, map_cells
from fastmlp._table.statistics import mean_of_present, quantiles
from fastmlp._training.parameters import Settings

ROBUST_LOSSES = ("absolute_error", "huber", "quantile")
NORMAL_IQR = 1.349
MOST_WILD, FEWEST_ROWS_FOR_EACH_WILD = 5, 50
WILD_REACH = 8  # in ranges of the other targets


def as_array(y: Any) -> Array:
    array = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), but has shape {array.shape}.")
    if array.dtype.kind in "cmM":
        raise ValueError(f"Complex data not supported, nor dates or durations: y must hold numbers, not {array.dtype}.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def checked_numbers(y: Array, loss: str) -> Array:
    """Shape (rows, targets)."""
    try:
        numbers = np.asarray(y, float) if y.dtype.kind in "biuf" else map_cells(as_number, y.ravel())
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers ({error}). For labels, use MLPClassifier.") from error
    if not np.isfinite(numbers).all():
        raise ValueError("y contains NaN or infinity. Drop those rows, or give them weight zero.")
    if loss == "poisson" and (numbers < 0).any():
        raise ValueError("loss='poisson' needs y of at least zero, but y holds a negative value.")
    return numbers.reshape(len(y), -1)


def target_scaling(numbers: Array, weights: Array | None, loss: str) -> tuple[Array, Array]:
    """Each target's offset and scale."""
    offsets = mean_of_present(numbers, weights)
    if loss == "poisson":  # counts have a true zero
        return np.zeros_like(offsets), np.where(offsets > 0, offsets, 1)
    reach = np.abs(numbers - offsets).max(axis=0)
    is_constant = numbers.min(axis=0) == numbers.max(axis=0)
    reach[is_constant] = 1
    scales = reach * np.sqrt(mean_of_present(np.square((numbers - offsets) / reach), weights))
    if loss in ROBUST_LOSSES:
        lower, offsets, upper = quantiles(numbers, weights, np.array([0.25, 0.5, 0.75])).T
        scales = np.where(upper > lower, (upper - lower) / NORMAL_IQR, scales)
    return offsets, np.where(is_constant, 1, scales)


def tamed(numbers: Array) -> Array:
    """A squared error would let a few wild targets, such as a 999 for "unknown", decide the whole fit."""
    most = min(MOST_WILD, len(numbers) // FEWEST_ROWS_FOR_EACH_WILD)
    if not most:
        return numbers
    ends = np.partition(numbers, [most, -1 - most], axis=0)[[most, -1 - most]]
    reach = WILD_REACH * (ends[1] - ends[0])
    is_wild = (reach > 0) & ((numbers < ends[0] - reach) | (numbers > ends[1] + reach))
    if not is_wild.any():
        return numbers
    usual = np.where(is_wild, np.nan, numbers)
    low, high = np.nanmin(usual, axis=0), np.nanmax(usual, axis=0)
    # The end of a long tail lies no great way beyond the values before it.
    is_wild &= (numbers < low - WILD_REACH * (high - low)) | (numbers > high + WILD_REACH * (high - low))
    if is_wild.any():
        warnings.warn(
            f"y holds {is_wild.sum()} outlier(s), such as {numbers[is_wild][0]:g}, far beyond all its other values."
            " Training takes each as the nearest of those. Correct them, or give them weight zero.",
            stacklevel=2,
        )
    return np.where(is_wild, np.clip(numbers, low, high), numbers)


def regression_head(settings: Settings, numbers: Array, weights: Array | None) -> Head:
    """The loss and the targets' scale."""
    assert settings.loss is not None
    if settings.loss == "poisson" and settings.target_noise:
        raise ValueError("target_noise could make a count negative, so loss='poisson' cannot use it.")
    levels = sorted(np.atleast_1d(settings.quantile).astype(float).tolist()) if settings.loss == "quantile" else []
    if settings.loss == "quantile" and not 0 < len(levels) == len(set(levels)):
        raise ValueError(f"quantile must hold one level or more, each once; got {settings.quantile!r}.")
    n_targets, copies = numbers.shape[1], max(len(levels), 1)
    n_outputs = n_targets * (2 if settings.loss == "gaussian" else copies)
    head = Head(LOSSES.index(settings.loss), n_targets, n_outputs, settings.huber_delta, tuple(levels))
    if settings.preprocess is None:
        return head
    offsets, scales = (np.repeat(part, copies) for part in target_scaling(numbers, weights, settings.loss))
    if settings.loss == "gaussian":
        offsets, scales = np.append(offsets, np.zeros(n_targets)), np.tile(scales, 2)
    return head._replace(output_scales=scales, output_offsets=offsets)


def regression_target(settings: Settings, numbers: Array, earlier: Target | None) -> Target:
    has_levels = settings.loss == "quantile" and np.ndim(settings.quantile)
    ranks = np.argsort(np.argsort(settings.quantile)) if has_levels else None
    if settings.preprocess is None or (earlier is not None and earlier.floors is None):
        return Target(quantile_ranks=ranks)
    before: Any = 0.0 if earlier is None else earlier.floors
    floors = np.where(numbers.min(axis=0) >= 0, before, -np.inf)
    return Target(quantile_ranks=ranks, floors=floors if np.isfinite(floors).any() else None)


def middle_r2(y: Any, predictions: Array, sample_weight: Any, target: Target) -> float:
    """R², of the middle quantile where the model predicts a sequence of them."""
    if target.quantile_ranks is not None:
        predictions = np.sort(predictions)[..., predictions.shape[-1] // 2]
    return float(r2_score(y, predictions, sample_weight=sample_weight))
