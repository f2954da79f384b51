"""Takes any table through one model or many, a chunk of rows at a time."""

from collections.abc import Callable, Sequence
from typing import Any

from fastmlp._checks import THREADS
from fastmlp._core.records import Array, Output, Sampling, SparseRows
from fastmlp._model.chunks import WORK_PER_THREAD, chunk_rows, in_chunks
from fastmlp._model.model import Model
from fastmlp._resources import thread_limit
from fastmlp._table.arrays import is_readable
from fastmlp._table.frames import Table

CONVERTED_CELLS = 2**21  # at a time, so that a prediction's memory does not grow with its rows


class Chunk:
    """Some rows of a table. Models that share a schema share their conversion."""

    def __init__(self, table: Table, first_row: int, positions: dict[int, Any], n_threads: int) -> None:
        self.table, self.first_row, self.positions, self.n_threads = table, first_row, positions, n_threads
        self._matrices: dict[tuple[int, bool], Any] = {}

    def matrix(self, model: Model) -> Any:
        key = id(model.schema), self.table.csr is not None and model.keeps_sparse
        if key not in self._matrices:
            self._matrices[key] = model.schema.to_matrix(self.table, self.positions[key[0]], key[1], for_training=False)
            if self.first_row == 0 and len(self._matrices) == 1:
                model.schema.warn_of_new_labels(self._matrices[key])
        return self._matrices[key]

    def run(self, model: Model, output: Output, layer: int | None = None, sampling: Sampling | None = None) -> Array:
        """The core's ``output`` for each row."""
        matrix, architecture = self.matrix(model), model.architecture
        sampling = sampling and sampling._replace(first_row=self.first_row)
        values = model.network.predict(model.coded(matrix), output, self.n_threads, layer=layer, sampling=sampling)
        if values is None or isinstance(matrix, SparseRows):
            is_encoded = architecture.encoding is not None
            model.schema.check_values(matrix, None, is_encoded, architecture.dtype, self.first_row)
        return values

    def predict(self, model: Model) -> Array:
        """Probabilities, or values in the shape of y."""
        return model.shaped(self.run(model, Output.PREDICTION))

    def predict_in_float64(self, model: Model) -> Array:
        """A row's probabilities then sum to one in that precision too, as scikit-learn's metrics expect."""
        values = self.predict(model).astype(float)
        if model.target.classes is not None and not model.target.is_multilabel:
            values /= values.sum(axis=1, keepdims=True)
        return values


def for_rows(
    X: Any,
    models: Sequence[Model],
    compute: Callable[[Chunk], Array],
    owner: str,
    n_threads: int | None,
    width: int = 1,
) -> Array:
    """Joins ``compute(chunk)`` over X. ``width`` is the most values that it keeps for a row."""
    THREADS.check("n_threads", n_threads)
    table, model = Table(X), models[0]
    schemas = {id(each.schema): each.schema for each in models}
    positions = {key: schema.locate(table, owner) for key, schema in schemas.items()}
    (n_rows, n_columns), sizes = table.shape, model.architecture.sizes
    if n_rows == 1:  # there is nothing to divide, and planning would cost as much as the network
        return compute(Chunk(table, 0, positions, 1))
    row_work, row_cells = model.architecture.row_work, max(sizes[-1], width)
    if table.csr is not None and model.keeps_sparse:
        row_work -= (sizes[0] - table.csr.nnz // n_rows) * sizes[1]
    elif model.schema.columns is not None or table.array is None or not is_readable(table.array):
        row_cells = max(row_cells, n_columns)
    step = min(chunk_rows(row_work), max(CONVERTED_CELLS // row_cells, 1))
    n_threads = thread_limit(n_threads, min(n_rows, step) * row_work / WORK_PER_THREAD)

    def of_chunk(first: int) -> Array:
        return compute(Chunk(table if n_rows <= step else table.part(first, first + step), first, positions, n_threads))

    return in_chunks(n_rows, step, of_chunk)
