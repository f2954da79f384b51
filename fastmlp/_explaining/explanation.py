"""``explain``: takes a table and a background through every member, and names the result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from fastmlp._core.records import Array
from fastmlp._explaining.sampling import Sampler
from fastmlp._model.mixture import Mixture
from fastmlp._model.model import Model
from fastmlp._model.prediction import for_rows
from fastmlp._resources import require_memory
from fastmlp._table.cells import as_coded, read_all
from fastmlp._table.dates import ROLES
from fastmlp._table.frames import Table
from fastmlp._table.labels import spell
from fastmlp._table.names import ABSENT
from fastmlp._table.schema import Schema

QUIET_SECONDS = 3.0  # before the progress bar shows


@dataclass(frozen=True, eq=False)
class Explanation:
    """What ``explain`` returns. ``shap.Explanation(**vars(explanation))`` hands it to shap's plots.

    Attributes
    ----------
    values : array of shape (rows, columns) or (rows, columns, outputs)
        What each column adds to each row's prediction. A classifier has an output for each class.
    base_values : array of shape (rows,) or (rows, outputs)
        The mean prediction for the background. ``values.sum(axis=1) + base_values`` is the prediction.
    data : array or sparse matrix of shape (rows, columns)
        The explained rows, with their columns in the order of training. Labels and dates are text.
    feature_names : list of str
        The columns' names, or "x0", "x1" and so on.
    output_names : list of str or None
        A classifier's classes.
    """

    values: Array
    base_values: Array
    data: Any
    feature_names: list[str]
    output_names: list[str] | None = None


def feature_names(schema: Schema) -> list[str]:
    return [f"x{index}" for index in range(schema.n_columns)] if schema.names is None else list(map(str, schema.names))


def explain(
    models: list[Model],
    mixture: Mixture,
    X: Any,
    background: Any,
    n_permutations: int | None,
    seed: int,
    owner: str,
    n_threads: int | None,
) -> Explanation:
    """``n_permutations`` is None for "auto"."""
    table, schema = Table(X), models[0].schema
    try:
        base = for_rows(background, models, lambda chunk: mixture.mean(models, chunk), owner, n_threads).mean(axis=0)
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"background must be a table with the columns of X. Read as X, it gave: {error}") from error
    width = schema.n_columns * base.size
    require_memory(8.0 * table.shape[0] * width, "The explanation", "Explain a part of X at a time.")
    layout = "Explaining: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=0, delay=QUIET_SECONDS, bar_format=layout) as bar:
        sampler = Sampler(models, mixture, Table(background), n_permutations, seed, owner, n_threads, bar)
        sampler.expect(table.shape[0])
        values = for_rows(X, models, sampler.values, owner, n_threads, width).reshape(-1, schema.n_columns, *base.shape)
    base_values = np.repeat(base[None], len(values), axis=0)
    classes = None if mixture.classes is None else list(map(str, mixture.classes))
    return Explanation(values, base_values, _cells(table, schema, owner), feature_names(schema), classes)


def _cells(table: Table, schema: Schema, owner: str) -> Any:
    """Numbers as they were read, and labels and dates as text, which is what shap's plots can show."""
    positions = schema.locate(table, owner) if table.names is not None else None
    if table.is_numeric_array:
        whole = table.array if table.csr is None else table.csr
        return whole.copy() if positions is None else whole[:, positions]
    matrix: Any = schema.to_matrix(table, positions, False, for_training=False)
    firsts = np.searchsorted(schema.origins, np.arange(schema.n_columns))
    numbers = matrix[:, firsts]
    roles = schema.roles[firsts]
    cells = numbers if (roles == "number").all() else numbers.astype(object)
    for index in np.flatnonzero(roles == "category").tolist():
        cells[:, index] = ""
        if (position := index if positions is None else positions[index]) != ABSENT:
            coded = as_coded(table.column(position, as_labels=True))
            cells[:, index] = np.array(read_all(spell, coded.distinct, "")[0], object)[coded.codes]
    for index in np.flatnonzero(roles == ROLES[0]).tolist():
        texts = np.datetime_as_string(numbers[:, index].astype("datetime64[s]"), "auto")
        cells[:, index] = np.where(texts == "NaT", "", texts)
    return cells
