"""One view of everything that users pass as X: arrays, lists, sparse matrices, data frames and dicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastmlp._core.records import Array
from fastmlp._table.arrays import checked_csr
from fastmlp._table.cells import Cells, Coded, from_array
from fastmlp._table.containers import Container, Records, as_container

FEW_ROWS = 32  # up to here, a table is read faster row by row than column by column


class Table:
    """One of ``array``, ``csr`` and ``frame`` is set; a pandas frame of sparse columns sets the last two."""

    array: Any = None
    csr: Any = None
    frame: Container | None = None
    names: list[Any] | None = None
    first_row = 0  # of a part, in the whole table

    def __init__(self, X: Any) -> None:
        self.learned: dict[int, Coded] = {}  # columns that learning has read, until they are converted
        if type(X) is not dict and sparse.issparse(X):
            self.shape = _checked_shape(X.shape)
            self.csr = checked_csr(X)
        elif (frame := as_container(X)) is not None:
            self.frame, self.names = frame, frame.names
            self.shape = _checked_shape((len(frame.native), len(frame.names)))
            if (matrix := frame.as_sparse()) is not None:
                self.csr = checked_csr(matrix)
        else:
            self.array = _as_array(X)
            self.shape = _checked_shape(self.array.shape)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"learned": {}}

    @property
    def is_numeric_array(self) -> bool:
        return self.csr is not None or (self.array is not None and self.array.dtype.kind in "biuf")

    @property
    def is_records(self) -> bool:
        return isinstance(self.frame, Records)

    @property
    def is_float32(self) -> bool:
        if self.frame is not None and self.csr is None:
            return self.frame.is_float32()
        return (self.csr if self.array is None else self.array).dtype.type is np.float32

    def declared_categorical(self) -> list[bool]:
        return [False] * self.shape[1] if self.frame is None else self.frame.declared_categorical()

    def column(self, index: int, as_labels: bool) -> Cells:
        if self.frame is not None:
            return self.frame.column(index, as_labels)
        if self.csr is not None:
            return self.csr[:, [index]].toarray()[:, 0]
        return from_array(self.array[:, index])

    def few_rows(self) -> Sequence[Sequence[Any]] | None:
        """The cells row by row, if that is the quicker way to read them."""
        if self.shape[0] > FEW_ROWS or self.csr is not None:
            return None
        if self.frame is not None:
            return self.frame.rows()
        return None if self.array.dtype.kind in "mM" else self.array.tolist()

    def part(self, first: int, end: int) -> "Table":
        """A run of rows, which needs no second check."""
        part = object.__new__(Table)
        part.shape = min(end, self.shape[0]) - first, self.shape[1]
        part.names, part.learned, part.first_row = self.names, {}, self.first_row + first
        part.array, part.csr = (None if whole is None else whole[first:end] for whole in (self.array, self.csr))
        if self.frame is not None:
            part.frame = type(self.frame)(self.frame.take(slice(first, end)), self.frame.names)
        return part

    def take(self, rows: slice | Array) -> Any:
        """Some rows, in the user's own kind of container."""
        if self.frame is not None:
            return self.frame.take(rows)
        return (self.csr if self.array is None else self.array)[rows]


def _as_array(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "biuf" else np.array(None), X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must be a table whose rows have one length: {error}") from error
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):  # keep the numbers among the text
        return np.array(X, dtype=object)
    return array


def _checked_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2D table, but has shape {shape}. Reshape your data with X.reshape(-1, 1) if it has"
            " one feature, or X.reshape(1, -1) if it is one row."
        )
    if 0 in shape:
        unit = "feature" if shape[0] else "sample"
        raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
    return shape[0], shape[1]
