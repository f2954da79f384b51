"""Plots of fitted models. Each takes and returns a matplotlib ``Axes``; install the ``plot`` extra."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastmlp._checks import COUNT, is_integer, is_number
from fastmlp._explaining.explanation import Explanation

__all__ = ["explanation", "importances", "learning_curves", "search", "weights"]

_MOST_NAMED_COLUMNS = 30
_LONGEST_LABEL = 24
_RAISES, _LOWERS = "#c44e52", "#4c72b0"


def importances(model: Any, ax: Any = None, *, max_columns: int = 20) -> Any:
    """A bar for each column's share of ``feature_importances_``, the largest first.

    Beyond ``max_columns``, the last bar is the sum of the rest.
    """
    COUNT.check("max_columns", max_columns)
    _members(model)
    shares, names = _largest(model.feature_importances_, list(map(_short, model.columns_)), max_columns)
    ax = _axes(ax, figsize=(6.4, 1.2 + 0.28 * len(names)))
    _bars(ax, shares, names, [f"{share:.1%}" for share in shares], color=_LOWERS)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(xlabel="share of the importance", ylabel="column")
    return ax


def explanation(
    explanation: Explanation, row: int = 0, ax: Any = None, *, output: Any = None, max_columns: int = 12
) -> Any:
    """How one row's columns take the prediction from the background's mean to its own.

    Parameters
    ----------
    explanation : Explanation
        The result of ``explain``.
    row : int
        The row's position among those that were explained.
    ax : Axes or None
    output : int, str or None
        The position of an output, or a class as text. None is a classifier's second class if it has two, and else its
        likeliest; for a regressor it is the first output.
    max_columns : int
        Beyond it, the last bar is the sum of the rest.
    """
    if not isinstance(explanation, Explanation):
        raise TypeError(f"explanation must be the result of a model's explain; got a {type(explanation).__name__}.")
    COUNT.check("max_columns", max_columns)
    _check_position("row", row, len(explanation.values), "the explanation has {} row(s)")
    bases = np.ravel(explanation.base_values[row])
    values, classes = explanation.values[row].reshape(-1, len(bases)), explanation.output_names
    if output is None:
        output = 0 if classes is None else 1 if len(classes) == 2 else int(np.argmax(bases + values.sum(axis=0)))
    elif isinstance(output, str) and classes is not None:
        if output not in classes:
            raise ValueError(f"output is {output!r}, but the classes are {classes}.")
        output = classes.index(output)
    _check_position("output", output, len(bases), "the explanation has {} output(s)")

    cells = explanation.data[[row]]
    cells = (cells.toarray() if hasattr(cells, "toarray") else cells)[0].tolist()
    names = [f"{_short(name)} = {_cell(cell)}" for name, cell in zip(explanation.feature_names, cells, strict=True)]
    steps, names = _largest(values[:, output], names, max_columns)
    base, prediction = bases[output], bases[output] + steps.sum()
    ax = _axes(ax, figsize=(8, 1.6 + 0.3 * len(names)))
    colours, texts = (
        np.where(steps > 0, _RAISES, _LOWERS),
        [f"{'+' * int(step > 0)}{_rounded(step, 3)}" for step in steps],
    )
    ax.use_sticky_edges = False
    _bars(ax, steps, names, texts, left=prediction - np.cumsum(steps), color=colours)
    ax.axvline(base, color="0.6", linestyle="--", linewidth=1, zorder=0, label=f"background: {_rounded(base)}")
    ax.axvline(prediction, color="0.2", linestyle=":", linewidth=1, zorder=0, label=f"this row: {_rounded(prediction)}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    what = "prediction" if len(bases) == 1 else f"prediction of output {output}"
    ax.set_xlabel(what if classes is None else f"probability of class {_short(classes[output])}", parse_math=False)
    ax.set_ylabel("column and value")
    return ax


def learning_curves(model: Any, ax: Any = None) -> Any:
    """The losses by epoch, with the epoch whose weights are in use. An ensemble shows those of each member."""
    members = _members(model)
    ax = _axes(ax)
    for index, member in enumerate(members):
        epochs = np.arange(1, len(member.loss_curve_) + 1)
        curves = {"objective, with noise and penalties": (member.loss_curve_, "0.7")}
        if member.validation_loss_curve_ is not None:
            curves["training loss"] = member.training_loss_curve_, "C0"
            curves["validation loss"] = member.validation_loss_curve_, "C1"
        style = {"marker": "o" if len(epochs) < 3 else None, "linewidth": 1.5 if len(members) == 1 else 0.8}
        for name, (losses, colour) in curves.items():
            ax.plot(epochs, losses, color=colour, label=None if index else name, **style)
        if (losses := member.validation_loss_curve_) is None:
            continue
        best = member.best_iteration_ if member.early_stopping else np.nanargmin(losses)
        if len(members) == 1:
            ax.axvline(best + 1, color="black", linestyle=":", label=f"best epoch ({best + 1})")
        else:
            ax.scatter(best + 1, losses[best], 14, "black", zorder=3, label=None if index else "a member's best epoch")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.legend()
    return ax


def weights(model: Any, ax: Any = None, *, layer: int = 0, member: int = 0) -> Any:
    """One layer's weights, with exact zeros in grey, and every layer's share of zeros.

    In the first layer, each column of X has a band of the same height for its inputs. ``member`` picks one network of
    an ensemble.
    """
    members = _members(model)
    _check_position("member", member, len(members), "the model has {} member(s)")
    model = members[member]
    _check_position("layer", layer, len(model.coefs_), "the model has {} weight matrices")
    ax = _axes(ax)
    layer %= len(model.coefs_)
    origins = model._current().model.input_origins
    matrix = model.coefs_[layer] if layer else model.coefs_[0][np.argsort(origins, kind="stable")]
    reach = np.abs(matrix).max() or 1
    ax.set_facecolor("0.75")
    image = ax.imshow(
        np.ma.masked_equal(matrix, 0), cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    if layer == 0:
        _name_bands(ax, origins, list(map(_short, model.columns_)))
    ax.figure.colorbar(image, ax=ax, label="weight")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    zeros = ", ".join(f"{np.mean(coefs == 0):.0%}" for coefs in model.coefs_)
    which = f"Member {member % len(members)}, layer" if len(members) > 1 else "Layer"
    ax.set(
        xlabel="output" if layer == len(model.coefs_) - 1 else f"unit of hidden layer {layer}",
        ylabel=f"unit of hidden layer {layer - 1}" if layer else "inputs, by column",
        title=f"{which} {layer}. Zeros (grey) by layer: {zeros}",
    )
    return ax


def _name_bands(ax: Any, origins: Any, names: list[str]) -> None:
    columns, counts = np.unique(origins, return_counts=True)
    edges, bands = np.append(0, np.cumsum(counts)) - 0.5, np.arange(len(columns) + 1)
    ax.set_yscale("function", functions=(lambda y: np.interp(y, edges, bands), lambda y: np.interp(y, bands, edges)))
    named = slice(None, None, math.ceil(len(columns) / _MOST_NAMED_COLUMNS))
    size = "x-small" if len(columns[named]) > _MOST_NAMED_COLUMNS // 2 else None
    centres = (edges[1:] + edges[:-1]) / 2
    ax.set_yticks(centres[named], [names[column] for column in columns[named]], parse_math=False, size=size)


def search(search: Any, ax: Any = None, *, param: str | None = None) -> Any:
    """The score against ``param``, or against each hyperparameter in a grid of insets."""
    if not hasattr(search, "param_distributions"):
        raise TypeError(f"search must be an MLPSearch; got a {type(search).__name__}.")
    check_is_fitted(search, "cv_results_")
    names = [key.removeprefix("param_") for key in search.cv_results_ if key.startswith("param_")]
    if not names or (param is not None and param not in names):
        raise ValueError(f"Cannot plot {param or 'anything'}: the search varied {names}.")
    if param is not None or len(names) == 1:
        ax = _axes(ax)
        _scores_against(ax, search, param or names[0])
        ax.set_ylabel("validation score")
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
            inset.set_ylabel("validation score")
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


def _members(model: Any) -> list[Any]:
    """The fitted estimators of an estimator or an ensemble, or a search's best one."""
    if hasattr(model, "param_distributions"):
        check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "_mixed"):
        raise TypeError(f"model must be a fastmlp estimator, ensemble or search; got a {type(model).__name__}.")
    return model._mixed()[0]


def _check_position(name: str, value: Any, count: int, limit: str) -> None:
    if not is_integer(value) or not -count <= value < count:
        raise ValueError(f"{name} is {value!r}, but {limit.format(count)}.")


def _largest(values: Any, names: list[str], most: int) -> tuple[Any, list[str]]:
    order = np.argsort(-np.abs(values), kind="stable")
    if len(order) <= most:
        return values[order], [names[index] for index in order]
    shown, rest = order[: most - 1], order[most - 1 :]
    return np.append(values[shown], values[rest].sum()), [*(names[i] for i in shown), f"{len(rest):,} other columns"]


def _bars(ax: Any, lengths: Any, names: list[str], texts: list[str], **options: Any) -> None:
    places = np.arange(len(names))
    ax.barh(places, lengths, 0.7, **options)
    for place, text in enumerate(texts):
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center")
    ax.set_yticks(places, names, parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.locator_params("x", nbins=5)


def _cell(cell: Any) -> str:
    if cell == "" or cell != cell:
        return "(none)"
    return _short(cell if isinstance(cell, str) else _rounded(cell))


def _rounded(number: float, digits: int = 4) -> str:
    return f"{number:,.0f}" if 10**digits - 1 <= abs(number) < 1e12 else f"{number:.{digits}g}"


def _short(value: Any) -> str:
    if isinstance(value, tuple) and len(value) > 1 and len(set(value)) == 1:
        return f"{len(value)} × {value[0]}"
    text = f"{value:.3g}" if isinstance(value, float) else str(value)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _axes(ax: Any, **options: Any) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained", **options)[1]
