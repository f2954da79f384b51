"""Regression targets: their checks, and the scale that each loss allows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import r2_score

from fastmlp._core.records import Array
from fastmlp._table.cells import as_number, map_cells
from fastmlp._table.statistics import mean_of_present, quantiles

ROBUST_LOSSES = ("absolute_error", "huber", "quantile")
NORMAL_IQR = 1.349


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


def middle_r2(y: Any, predictions: Array, sample_weight: Any, model: Any) -> float:
    """R², of the middle quantile where the model predicts a sequence of them."""
    if model.loss == "quantile" and np.ndim(model.quantile):
        predictions = np.sort(predictions)[..., predictions.shape[-1] // 2]
    return float(r2_score(y, predictions, sample_weight=sample_weight))
