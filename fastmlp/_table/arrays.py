"""Dense and sparse arrays of numbers, in forms that the core reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fastmlp._cancel import raise_if_cancelled
from fastmlp._core.records import Array, Source, SparseRows
from fastmlp._resources import memory_limit, require_memory

CHUNK_CELLS = 2**20
READABLE = tuple(map(np.dtype, (np.float32, np.float64, np.uint8, bool)))


def allocate_table(shape: tuple[int, ...], dtype: Any) -> Array:
    if (cells := float(shape[0]) * shape[1]) > CHUNK_CELLS:  # wording the message costs more than one row does
        require_memory(
            cells * np.dtype(dtype).itemsize,
            f"Converting X of shape {shape} to {np.dtype(dtype)}",
            "Pass a float32 memory map, which is read in place.",
        )
    return np.empty(shape, dtype)


def _float_for(dtype: Any) -> Any:
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _has_readable_type(X: Array) -> bool:
    """On Windows and Apple's processors, long double compares equal to float64, though it is another type."""
    return X.dtype in READABLE and X.dtype.type is not np.longdouble


def is_readable(X: Array) -> bool:
    return _has_readable_type(X) and X.flags.aligned


def readable(X: Array, random_access: bool) -> Array:
    """X itself where the core can read it, or a copy that loses nothing."""
    # Gathering shuffled rows from columns costs a cache miss a value, so a modest array is worth a copy.
    is_scattered = X.shape[1] > 1 and abs(X.strides[1]) > 2 * X.itemsize and X.nbytes < memory_limit() / 16
    if is_readable(X) and not (random_access and is_scattered):
        return X
    copy = allocate_table(X.shape, X.dtype if _has_readable_type(X) else _float_for(X.dtype))
    step = max(CHUNK_CELLS // X.shape[1], 1)
    for first in range(0, len(X), step):
        copy[first : first + step] = X[first : first + step]
    return copy


def checked_csr(X: Any) -> Any:
    """X as a CSR array without duplicates. SciPy's own conversions trust indices, so they are checked first."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if X.shape[1] >= 2**31:
        raise ValueError(f"Sparse X has {X.shape[1]:,} columns; the limit is 2**31 - 1.")
    try:
        # Building anew from the same arrays checks them, and leaves the user's object alone.
        if X.format in ("csr", "csc", "bsr"):
            X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
            X.check_format(full_check=True)
            if (np.diff(X.indptr) < 0).any():
                raise ValueError("index pointers must not decrease")
        elif X.format == "coo":
            X = type(X)((X.data, (X.row, X.col)), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}.") from error
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def sparse_rows(X: Any) -> SparseRows:
    """From the result of ``checked_csr``, or rows of it."""
    dtype = _float_for(X.dtype)
    parts = zip((X.data, X.indices, X.indptr), (dtype, np.int32, np.int64), strict=True)
    values, columns, row_starts = (np.require(part, kind, ("C", "A")) for part, kind in parts)
    return SparseRows(values, columns, row_starts, X.shape)


def as_csr(X: SparseRows) -> Any:
    return sparse.csr_array(X[:3], shape=X.shape)


def stack(upper: Source, lower: Source) -> Source:
    if isinstance(upper, SparseRows) or isinstance(lower, SparseRows):
        parts = [as_csr(X) if isinstance(X, SparseRows) else sparse.csr_array(X) for X in (upper, lower)]
        return sparse_rows(sparse.vstack(parts, format="csr"))
    return np.concatenate([upper, lower], out=allocate_table((len(upper) + len(lower), upper.shape[1]), float))


def row_chunks(X: Array, rows: Array | None) -> Iterator[tuple[int, Array]]:
    """The chosen rows, a few at a time, each lot with the position of its first."""
    step = max(CHUNK_CELLS // X.shape[1], 1)
    for first in range(0, len(X) if rows is None else len(rows), step):
        raise_if_cancelled()
        yield first, X[first : first + step] if rows is None else X[rows[first : first + step]]


def find_bad_value(X: Source, rows: Array | None, allow_nan: bool, largest: float) -> tuple[int, int, float] | None:
    """The row, column and value of the first cell that is beyond ``largest``, or an unwanted NaN."""
    limit = np.float64(largest)
    if isinstance(X, SparseRows):
        entries = np.flatnonzero(~(np.abs(X.values) <= limit))
        owners = np.searchsorted(X.row_starts, entries, side="right") - 1
        counted = np.arange(len(entries)) if rows is None else np.flatnonzero(np.isin(owners, rows))
        return next(((int(owners[i]), int(X.columns[entries[i]]), float(X.values[entries[i]])) for i in counted), None)
    if X.dtype.kind != "f":
        return None
    low, high = (np.fmin, np.fmax) if allow_nan else (np.minimum, np.maximum)
    for first, chunk in row_chunks(X, rows):
        if -limit <= low.reduce(chunk, axis=None) and high.reduce(chunk, axis=None) <= limit:
            continue
        for row, column in np.argwhere(np.abs(chunk) > limit if allow_nan else ~(np.abs(chunk) <= limit)):
            return int(first + row if rows is None else rows[first + row]), int(column), float(chunk[row, column])
    return None
