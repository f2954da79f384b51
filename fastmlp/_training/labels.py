"""Class labels of any type, as numbers, and the weights of their classes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_class_weight

from fastmlp._checks import NON_NEGATIVE
from fastmlp._core.records import Array
from fastmlp._table.cells import is_missing


def as_array(y: Any) -> Array:
    """1D labels, or a 2D matrix of several labels."""
    array = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if array.dtype.kind == "U" and isinstance(y, list | tuple) and array.ndim == 1:
        _check_present(np.array(y, object))  # NumPy has spelled any NaN as text
    if array.dtype.kind == "T":  # scikit-learn's metrics and saved files both refuse this dtype
        array = array.astype(object)
    if array.ndim == 2 and array.shape[1] == 1:
        return column_or_1d(array, warn=True)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"y must hold a label, or a row of 0/1 labels, for each row, but has shape {array.shape}.")
    return array


def _check_present(y: Array) -> None:
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if y.dtype == object:
        has_gaps = any(not isinstance(label, str) and is_missing(label) for label in set(y.tolist()))
    else:
        has_gaps = y.dtype.kind in "fmM" and not np.isfinite(y).all()
    if has_gaps:
        raise ValueError(
            "y contains NaN, infinity or another missing label. Drop those rows, or give them weight zero."
        )


def unboxed(y: Array) -> Array:
    """scikit-learn's metrics refuse numbers and booleans that are held as objects."""
    if y.dtype != object or isinstance(y.flat[0], str):
        return y
    plain = np.array(y.tolist())
    return plain if plain.dtype.kind in "biuf" else y


def classes_of(y: Array) -> Array:
    _check_present(y)
    try:
        classes = np.array(sorted(set(y.tolist())), object) if y.dtype == object else np.unique(y)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y mixes labels that cannot be sorted together ({error}).") from error
    classes = unboxed(classes)
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError("Unknown label type: y holds continuous values. For those, use MLPRegressor.")
    if len(classes) < 2:
        raise ValueError(f"A classifier needs two classes or more, but y holds one class: {classes.tolist()}.")
    return classes


def encode(y: Array, classes: Array, is_multilabel: bool) -> Array:
    """Shape (rows, 1) of class indices, or (rows, labels) of zeros and ones."""
    if y.shape[1:] != ((len(classes),) if is_multilabel else ()):
        expected = f"{len(classes)} labels" if is_multilabel else "one label"
        raise ValueError(f"y has shape {y.shape}, but the model was fitted with {expected} for each row.")
    if is_multilabel:
        if not np.isin(y, (0, 1)).all():
            raise ValueError("Unknown label type: a 2D y is multilabel, and must hold only 0 and 1.")
        return y.astype(np.uint8)
    _check_present(y)
    if y.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        indices = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
        is_known = classes[indices] == y
    else:
        index_of = {label: index for index, label in enumerate(classes.tolist())}
        indices = np.array([index_of.get(label, -1) for label in y.tolist()])
        is_known = indices >= 0
    if not is_known.all():
        raise ValueError(f"y holds the label {y[~is_known].tolist()[0]!r}, which is not in classes_ {classes}.")
    return indices.astype(np.min_scalar_type(len(classes)))[:, None]


def class_factors(class_weight: Any, classes: Array, numbers: Array, weights: Array | None) -> Callable[[Array], Array]:
    """A function from encoded labels to each row's factor. The factors of several labels multiply."""
    n_columns = numbers.shape[1]
    settings = class_weight if isinstance(class_weight, list) else [class_weight] * n_columns
    if len(settings) != n_columns:
        raise ValueError(f"class_weight has {len(settings)} dicts, but y has {n_columns} column(s).")
    if n_columns > 1:
        classes = np.arange(2)
    tables = []
    for setting, column in zip(settings, numbers.T, strict=True):
        if setting == "balanced":
            totals = np.bincount(column, weights, minlength=len(classes))
            tables.append(totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))
            continue
        for label, factor in setting.items():
            NON_NEGATIVE.check(f"class_weight[{label!r}]", factor)
        tables.append(compute_class_weight(setting, classes=classes, y=classes))
    return lambda labels: np.prod([table[column] for table, column in zip(tables, labels.T, strict=True)], axis=0)
