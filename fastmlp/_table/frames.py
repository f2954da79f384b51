"""One view of everything that users pass as X: arrays, lists, sparse matrices and data frames."""

from collections.abc import Callable, Hashable
from copy import copy
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from fastmlp._core.records import Array, Source
from fastmlp._table.arrays import checked_csr

FEW_ROWS = 16  # up to here, a pandas frame is read faster as one array of objects than column by column


class Table:
    """Exactly one of ``array``, ``csr`` and ``frame`` is set."""

    def __init__(self, X: Any) -> None:
        self.array: Any = None
        self.csr: Any = None
        self.frame: Any = None
        self.names: list[Any] | None = None
        self._cells: Array | None = None
        if sparse.issparse(X):
            self.shape = _checked_shape(X.shape)
            self.csr = checked_csr(X)
        elif not isinstance(X, np.ndarray | list) and (frame := _as_frame(X)) is not None:
            self.frame = frame
            self.names = frame.columns
            self.shape = _checked_shape(frame.shape)
            if self.shape[0] <= FEW_ROWS and is_pandas_dataframe(X):
                self._cells = X.to_numpy(dtype=object)
        else:
            self.array = self._cells = _as_array(X)
            self.shape = _checked_shape(self.array.shape)

    @property
    def is_numeric_array(self) -> bool:
        return self.csr is not None or (self.array is not None and self.array.dtype.kind in "biuf")

    @property
    def is_float32(self) -> bool:
        if self.frame is not None:
            return all(dtype == nw.Float32 for dtype in self.frame.schema.values())
        return (self.csr if self.array is None else self.array).dtype.type is np.float32

    def is_declared_categorical(self, index: int) -> bool:
        return self.frame is not None and self.frame[:, index].dtype in (nw.Categorical, nw.Enum)

    def column(self, index: int) -> Array:
        if self._cells is not None:
            return self._cells[:, index]
        if self.csr is not None:
            return self.csr[:, [index]].toarray()[:, 0]
        return self.frame[:, index].to_numpy()

    def matrix(self, reading: Hashable, convert: Callable[[], Source]) -> Source:
        """``reading`` is all that the conversion depends on."""
        return convert()

    def part(self, first: int, end: int) -> "Table":
        """A run of rows, which needs no second check."""
        part = copy(self)
        part.shape = min(end, self.shape[0]) - first, self.shape[1]
        for name in ("array", "csr", "frame", "_cells"):
            if (whole := getattr(self, name)) is not None:
                setattr(part, name, whole[first:end])
        return part

    def take(self, rows: slice | Array) -> Any:
        """Some rows, in the user's own kind of container."""
        if self.frame is not None:
            return self.frame[rows, :].to_native()
        return (self.csr if self.array is None else self.array)[rows]


def _as_frame(X: Any) -> Any:
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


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
    for length, unit in zip(shape, ("sample", "feature"), strict=True):
        if length == 0:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
    return shape[0], shape[1]
