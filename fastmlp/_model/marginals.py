"""How each column's values were spread in training, one column at a time. No row can be read back from it."""

from typing import NamedTuple

import numpy as np

from fastmlp._core.records import Array, Source, SparseRows
from fastmlp._table.arrays import as_csr

# The bounds of the shares of rows that one value each stands for. They narrow at the ends, where rare values lie.
_LOWER_BOUNDS = np.array([0, 1, 2, 4, 8, 16, 28, 44, 64, 85, 106]) / 256
BOUNDS = np.concatenate([_LOWER_BOUNDS, [0.5], 1 - _LOWER_BOUNDS[::-1]])
MIDDLES = (BOUNDS[1:] + BOUNDS[:-1]) / 2
SAMPLED_CELLS, FEWEST_ROWS, MOST_ROWS, MOST_SPARSE_ROWS = 2**16, 128, 512, 4096


class Marginals(NamedTuple):
    n_rows: int  # that it was learned from
    values: Array  # for each column of the schema's matrix, its quantiles at MIDDLES, with gaps last
    # For sparse rows, each column's share of cells that are not zero. Its ``values`` are then two: their mean, less
    # and plus their deviation.
    shares: Array | None = None
    trust: Array | None = None  # for each source column, the share of its effect that held-out rows bear out

    def check(self, n_columns: int, n_sources: int) -> None:
        """For a record that was read from a file."""
        shares, shape = self.shares, (n_columns, len(MIDDLES) if self.shares is None else 2)
        fits = shares is None or (shares.shape == (n_columns,) and ((shares >= 0) & (shares <= 1)).all())
        if self.trust is not None:
            fits = fits and self.trust.shape == (n_sources,) and ((self.trust > 0) & (self.trust <= 1)).all()
        if not fits or self.values.shape != shape or np.isinf(self.values).any() or type(self.n_rows) is not int:
            raise ValueError("its summary of the columns does not fit them")


def marginals_after(known: Marginals | None, X: Source, rows: Array | None) -> Marginals:
    """Those of ``rows``, unless the known ones come from over half as many."""
    n_rows, is_sparse = X.shape[0] if rows is None else len(rows), isinstance(X, SparseRows)
    if known is not None and 2 * known.n_rows > n_rows:
        return known
    size = MOST_SPARSE_ROWS if is_sparse else min(max(SAMPLED_CELLS // X.shape[1], FEWEST_ROWS), MOST_ROWS)
    # Steps of the golden ratio spread evenly, and fall in with no period that the rows may have.
    picks = np.arange(n_rows) if n_rows <= size else (np.arange(size) * 0.6180339887498949 % 1 * n_rows).astype(int)
    picks = picks if rows is None else rows[picks]
    if isinstance(X, SparseRows):
        sample = as_csr(X)[picks]
        cells = np.clip(sample.data, -1e18, 1e18).astype(float)
        counts, sums, squares = (np.bincount(sample.indices, part, X.shape[1]) for part in (None, cells, cells**2))
        means = sums / np.maximum(counts, 1)
        deviations = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - means**2, 0))
        values = np.array([means - deviations, means + deviations], np.float32).T
        return Marginals(n_rows, np.ascontiguousarray(values), (counts / len(picks)).astype(np.float32))
    columns = np.array(X[picks].T, np.result_type(X.dtype, np.float32), order="C")
    columns.sort()
    return Marginals(n_rows, columns[:, (MIDDLES * len(picks)).astype(int)])
