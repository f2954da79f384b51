"""Plots of fitted models. Each takes and returns a matplotlib ``Axes``; install the ``plot`` extra."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastmlp._checks import is_integer, is_number

__all__ = ["learning_curves", "search", "weights"]

_MOST_NAMED_INPUTS = 30
_LONGEST_LABEL = 24


def learning_curves(model: Any, ax: Any = None) -> Any:
    """The losses by epoch, with the epoch whose weights are in use."""
    check_is_fitted(model, "loss_curve_")
    ax = _axes(ax)
    epochs = np.arange(1, len(model.loss_curve_) + 1)
    marker = "o" if len(epochs) < 3 else None
    ax.plot(epochs, model.loss_curve_, color="0.7", marker=marker, label="objective, with noise and penalties")
    if model.validation_loss_curve_ is not None:
        ax.plot(epochs, model.training_loss_curve_, marker=marker, label="training loss")
        ax.plot(epochs, model.validation_loss_curve_, marker=marker, label="validation loss")
        best = model.best_iteration_ if model.early_stopping else np.nanargmin(model.validation_loss_curve_)
        ax.axvline(best + 1, color="black", linestyle=":", label=f"best epoch ({best + 1})")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.legend()
    return ax


def weights(model: Any, ax: Any = None, *, layer: int = 0) -> Any:
    """One layer's weights, with exact zeros in grey, and every layer's share of zeros."""
    check_is_fitted(model, "coefs_")
    if not is_integer(layer) or not -len(model.coefs_) <= layer < len(model.coefs_):
        raise ValueError(f"layer is {layer!r}, but the model has {len(model.coefs_)} weight matrices.")
    ax = _axes(ax)
    layer %= len(model.coefs_)
    matrix = np.asarray(model.coefs_[layer])
    if layer == 0:  # each column's inputs together
        _, firsts, sources = np.unique(model.input_columns_.astype(str), return_index=True, return_inverse=True)
        order = np.argsort(firsts[sources], kind="stable")
        matrix = matrix[order]
        if len(firsts) <= _MOST_NAMED_INPUTS:
            centres = [np.flatnonzero(sources[order] == source).mean() for source in range(len(firsts))]
            ax.set_yticks(centres, [_short(name) for name in model.input_columns_[firsts]], parse_math=False)
    reach = np.abs(matrix).max() or 1
    ax.set_facecolor("0.75")
    image = ax.imshow(
        np.ma.masked_equal(matrix, 0), cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label="weight")
    zeros = ", ".join(f"{np.mean(np.asarray(coefs) == 0):.0%}" for coefs in model.coefs_)
    ax.set(xlabel="unit", ylabel="input", title=f"Layer {layer}. Zeros (grey) by layer: {zeros}")
    return ax


def search(search: Any, ax: Any = None, *, param: str | None = None) -> Any:
    """The score against ``param``, or against each hyperparameter in a grid of insets."""
    check_is_fitted(search, "cv_results_")
    names = [key.removeprefix("param_") for key in search.cv_results_ if key.startswith("param_")]
    if not names or (param is not None and param not in names):
        raise ValueError(f"Cannot plot {param or 'anything'}: the search varied {names}.")
    if param is not None or len(names) == 1:
        ax = _axes(ax)
        _scores_against(ax, search, param or names[0])
        ax.set_ylabel("score")
        ax.legend()
        return ax

    n_columns = min(len(names), 3)
    n_rows = math.ceil(len(names) / n_columns)
    ax = _axes(ax, figsize=(4.2 * n_columns, 3.4 * n_rows))
    ax.set_axis_off()
    for index, name in enumerate(names):
        row, column = divmod(index, n_columns)
        bounds = (column + 0.17) / n_columns, 1 - (row + 0.68) / n_rows, 0.8 / n_columns, 0.66 / n_rows
        inset = ax.inset_axes(bounds)
        _scores_against(inset, search, name)
        if column == 0:
            inset.set_ylabel("score")
        if index == len(names) - 1:
            inset.legend(fontsize="small")
    return ax


def _scores_against(ax: Any, search: Any, name: str) -> None:
    results = search.cv_results_
    values = [point.get(name, "not set") for point in results["resolved_params"]]
    if all(map(is_number, values)):
        positions = np.array(values, float)
        positive = positions[positions > 0]
        if len(positive) and positive.max() > 9 * positive.min():
            if len(positive) == len(positions):
                ax.set_xscale("log")
            else:
                ax.set_xscale("symlog", linthresh=positive.min())
            ax.tick_params("x", which="minor", labelbottom=False)
    else:
        kinds = sorted({str(value): value for value in values}.values(), key=_sort_key)
        labels = [str(kind) for kind in kinds]
        positions = np.array([labels.index(str(value)) for value in values])
        turn = {"rotation": 60, "ha": "right", "rotation_mode": "anchor", "size": "small"} if len(labels) > 4 else {}
        ax.set_xticks(range(len(labels)), [_short(kind) for kind in kinds], parse_math=False, **turn)
    scores, is_pruned = results["mean_test_score"], results["status"] == "pruned"
    ax.scatter(positions[~is_pruned], scores[~is_pruned], s=20, label="finished")
    if is_pruned.any():
        ax.scatter(positions[is_pruned], scores[is_pruned], s=20, color="0.6", marker="x", label="dropped early")
    ax.scatter(positions[search.best_index_], search.best_score_, s=130, color="C3", marker="*", label="best")
    ax.set_xlabel(name, parse_math=False)


def _sort_key(value: Any) -> tuple[float, str]:
    is_sized = is_number(value) or (isinstance(value, tuple | list) and all(map(is_number, value)))
    return float(np.sum(value)) if is_sized else math.inf, str(value)


def _short(value: Any) -> str:
    if isinstance(value, tuple) and len(value) > 1 and len(set(value)) == 1:
        return f"{len(value)} × {value[0]}"
    text = f"{value:.3g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _axes(ax: Any, **options: Any) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained", **options)[1]
