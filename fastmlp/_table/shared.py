"""One table for many fits at once."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fastmlp._core.records import Source
from fastmlp._table.frames import Table


class SharedTable(Table):
    """Fits that read it alike get the same matrix, which lives while any of them uses it."""

    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self._lock = Lock()
        self._matrices: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def matrix(self, reading: Hashable, convert: Callable[[], Source]) -> Source:
        with self._lock:
            matrix: Any = self._matrices.get(reading)
            if matrix is None and isinstance(matrix := convert(), np.ndarray):
                self._matrices[reading] = matrix
            return matrix

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedTable, (self.take(slice(None)),)
