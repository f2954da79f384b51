"""A result for each row of a table, a chunk at a time, which bounds the memory and the delay of Ctrl-C."""

from collections.abc import Callable

import numpy as np

from fastmlp._cancel import raise_if_cancelled
from fastmlp._core.records import Array
from fastmlp._resources import require_memory

CHUNK_WORK = 4_000_000_000  # weights times rows between two looks at Ctrl-C
MOST_CHUNK_ROWS = 2**18
WORK_PER_THREAD = 2_000_000


def chunk_rows(row_work: int) -> int:
    return min(max(CHUNK_WORK // row_work, 96), MOST_CHUNK_ROWS)


def in_chunks(n_rows: int, step: int, compute: Callable[[int], Array]) -> Array:
    """``compute(first)`` gives the values of the ``step`` rows from ``first`` on."""
    for first in range(0, n_rows, step):
        raise_if_cancelled()
        values = compute(first)
        if n_rows <= step:
            return values
        if first == 0:
            require_memory(values.nbytes / step * n_rows, "The result", "Predict a part of X at a time.")
            result = np.empty((n_rows, *values.shape[1:]), values.dtype)
        result[first : first + step] = values
    return result
