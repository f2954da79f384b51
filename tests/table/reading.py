"""Reads tables without training a network."""

import numpy as np
import pandas as pd

from fastmlp._table.frames import FEW_ROWS, Table
from fastmlp._table.schema import learn_schema


def learn(X, categorical_features="from_dtype", rows=None, more_to_come=False):
    return learn_schema(Table(X), rows, categorical_features, True, more_to_come)


def read(schema, X):
    table = Table(X)
    return schema.to_matrix(table, schema.locate(table, "the model"), False, False)


def column(cells):
    return pd.DataFrame({"x": pd.Series(list(cells), dtype=object) if isinstance(cells, list) else cells})


def values(cells, fitted_on=None):
    """A column's first feature, which must be the same in training, in a batch and row by row."""
    table = Table(column(cells if fitted_on is None else fitted_on))
    schema = learn_schema(table, None, "from_dtype", True, False)
    matrix = read(schema, pd.concat([column(cells)] * (FEW_ROWS + 1)))[: len(cells)]
    if fitted_on is None:
        np.testing.assert_array_equal(schema.to_matrix(table, None, False, True), matrix)
    for row, record in zip(matrix, column(cells)[:50].to_dict("records"), strict=False):
        np.testing.assert_array_equal(read(schema, record)[0], row)
    return matrix[:, 0]


def kind_of(cells):
    return learn(column(cells)).report()["x"].kind
