"""A fitted network as users see it: its weights, and its outputs for any table."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastmlp._checks import THREADS
from fastmlp._core.records import Array, Examples, Head, Output, Sampling, SparseRows
from fastmlp._estimators.chunks import in_chunks
from fastmlp._estimators.parameters import Parameters
from fastmlp._resources import thread_limit
from fastmlp._table.arrays import is_readable
from fastmlp._table.frames import Table
from fastmlp._table.schema import Schema
from fastmlp._training.architecture import Architecture, Checkpoint, LayerArrays
from fastmlp._training.evaluation import WORK_PER_THREAD, chunk_rows

CONVERTED_CELLS = 2**21  # at a time, so that a prediction's memory does not grow with its rows


class NetworkModel(Parameters, BaseEstimator, ABC):
    coefs_: list[Array]
    intercepts_: list[Array]
    resolved_params_: dict[str, Any]
    _schema: Schema
    _architecture: Architecture
    _checkpoint: Checkpoint
    _network: Any = None  # the core's copy of coefs_ and intercepts_
    _takes_arrays: bool  # as they are: no names to match and no cells to read

    @abstractmethod
    def _y_array(self, y: Any) -> Array:
        """y with its shape checked, but not yet its values."""

    @abstractmethod
    def _y_numbers(self, y: Array, is_new: bool) -> Array:
        """Shape (rows, targets). With ``is_new``, it first learns what y can hold."""

    @abstractmethod
    def _head(self, numbers: Array, weights: Array | None, previous: Head | None) -> Head:
        """The loss and the targets' scale, from the training rows."""

    def _class_weights(self, numbers: Array, weights: Array | None) -> Callable[[Array], Array] | None:
        """A function from ``_y_numbers`` to a factor for each row's weight."""
        return None

    def _calibrated(self, arrays: LayerArrays, validation: Examples | None, is_refit: bool) -> LayerArrays:
        """The weights that are to predict."""
        return arrays

    def __sklearn_is_fitted__(self) -> bool:
        return self._network is not None

    def _copy(self) -> Any:
        copy = object.__new__(type(self))
        copy.__dict__ = dict(self.__dict__)
        return copy

    def _publish(self, arrays: LayerArrays) -> None:
        """Makes these arrays the ones that predict, and that users see but cannot edit."""
        network = self._architecture.network(self._architecture.pack(arrays))
        for array in arrays:
            array.flags.writeable = False
        network.published = views = tuple(array.view() for array in arrays)
        self.coefs_, self.intercepts_ = list(views[: len(views) // 2]), list(views[len(views) // 2 :])
        self.n_layers_ = len(self._architecture.sizes)
        self._takes_arrays = self._schema.columns is None and not self._schema.has_text_names
        self._network = network

    def _current_network(self) -> Any:
        network = self._network
        if network is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        if network.shows(self.coefs_, self.intercepts_):
            return network
        arrays, architecture = self._assigned_weights(self._architecture)
        checkpoint = self._checkpoint._replace(weights=arrays, average=None)
        if architecture.sizes != self._architecture.sizes:
            checkpoint = Checkpoint(checkpoint.seed, arrays)
        self._architecture, self._checkpoint = architecture, checkpoint
        self._publish(arrays)
        return self._network

    def _assigned_weights(self, architecture: Architecture) -> tuple[LayerArrays, Architecture]:
        """Copies of ``coefs_`` and ``intercepts_``, and the architecture with their hidden layers."""
        arrays = [np.array(a, architecture.dtype) for a in (*self.coefs_, *getattr(self, "intercepts_", ()))]
        hidden = [array.shape[-1] if array.ndim else 0 for array in arrays[: len(self.coefs_) - 1]]
        assigned = architecture._replace(sizes=(architecture.sizes[0], *hidden, architecture.sizes[-1]))
        shapes = [array.shape for array in arrays]
        if shapes != assigned.shapes or 0 in hidden:
            raise ValueError(
                f"coefs_ and intercepts_ have shapes {shapes}, but shapes {architecture.shapes} are needed."
            )
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("coefs_ or intercepts_ holds NaN or infinity.")
        return arrays, assigned

    @property
    def _keeps_sparse(self) -> bool:
        encoding = self._architecture.encoding
        return encoding is None or encoding.keeps_zeros

    def _chunking(self, table: Table, is_sparse: bool, layer: int | None) -> tuple[int, int]:
        """The rows of a chunk, which bound a prediction's memory and its delay of Ctrl-C, and the threads for one."""
        THREADS.check("n_threads", self.n_threads)
        (n_rows, n_columns), sizes = table.shape, self._architecture.sizes
        row_work, row_cells = self._architecture.n_parameters, sizes[-1 if layer is None else layer + 1]
        if is_sparse:
            row_work -= (sizes[0] - table.csr.nnz // n_rows) * sizes[1]
        elif self._schema.columns is not None or table.array is None or not is_readable(table.array):
            row_cells = max(row_cells, n_columns)
        step = min(chunk_rows(row_work), max(CONVERTED_CELLS // row_cells, 1))
        return step, thread_limit(self.n_threads, min(n_rows, step) * row_work / WORK_PER_THREAD)

    def _outputs(
        self,
        X: Any,
        output: Output,
        finish: Callable[[Array], Array] | None = None,
        layer: int | None = None,
        sampling: Sampling | None = None,
    ) -> Array:
        """The core's ``output`` for each row of X, passed through ``finish``."""
        network = self._current_network()
        if self._takes_arrays and layer is None and sampling is None:
            values = network.predict_quickly(X, output)
            if values is not None:
                return values if finish is None else finish(values)
        return self._outputs_of_table(Table(X), output, finish, layer, sampling)

    def _outputs_of_table(
        self,
        table: Table,
        output: Output,
        finish: Callable[[Array], Array] | None,
        layer: int | None,
        sampling: Sampling | None,
    ) -> Array:
        network, schema, architecture = self._network, self._schema, self._architecture
        positions = schema.locate(table, type(self).__name__)
        is_sparse = table.csr is not None and schema.columns is None and self._keeps_sparse
        n_rows = table.shape[0]
        step, n_threads = self._chunking(table, is_sparse, layer)

        def compute(first: int) -> Any:
            part = table if n_rows <= step else table.part(first, first + step)
            matrix = schema.to_matrix(part, positions, is_sparse, for_training=False)
            draw = sampling and sampling._replace(first_row=first)
            values = network.predict(matrix, output, n_threads, layer=layer, sampling=draw)
            if values is None or isinstance(matrix, SparseRows):
                schema.check_values(matrix, None, architecture.encoding is not None, architecture.dtype, first)
            return values if finish is None else finish(values)

        return in_chunks(n_rows, step, compute)
