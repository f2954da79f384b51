"""One model's Shapley values for some rows, summed over some rows of the background.

Against one background row, the game's value for a set of columns is the prediction for the mix that has those columns
from the explained row. Shapley values are linear in the game, so they are averaged over the background, and over
the members of an ensemble.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import comb

from fastmlp._core.records import Array, Output
from fastmlp._explaining.layers import Layers
from fastmlp._explaining.swaps import Block, Swaps, block_rows
from fastmlp._model.chunks import WORK_PER_THREAD
from fastmlp._resources import thread_limit

WALKS_AT_ONCE = 1024
MIXED_CELLS = 2**20


class Rows(NamedTuple):
    matrix: Any  # of the schema: an array, or a CSR array
    predictions: Array  # shape (rows, outputs)

    def take(self, rows: slice | Array) -> "Rows":
        return Rows(self.matrix[rows], self.predictions[rows])

    def runs(self, step: int) -> Iterator[tuple[slice, "Rows"]]:
        for first in range(0, len(self.predictions), step):
            run = slice(first, first + step)
            yield run, self.take(run)


# The position of some explained rows, their values, and the count of background rows that those are a sum over.
Sums = Iterator[tuple[slice, Array, int]]


def enumerate_mixes(layers: Layers, rows: Rows, background: Rows) -> Sums:
    """Exact values, from every set of the used columns."""
    model, players = layers.model, np.flatnonzero(layers.used)
    count = len(players)
    is_present = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    others = is_present.sum(axis=1, keepdims=True) - is_present
    shares = np.where(is_present, 1, -1) / (count * comb(count - 1, others))
    masks = np.zeros((2**count, len(layers.used)), bool)
    masks[:, players] = is_present
    masks = masks[1:-1, model.schema.origins]
    n_pairs = max(MIXED_CELLS // (2**count * max(masks.shape[1], rows.predictions.shape[1])), 1)
    for _, old in background.runs(n_pairs):
        n_old = len(old.predictions)
        for run, new in rows.runs(max(n_pairs // n_old, 1)):
            n_new, n_outputs = new.predictions.shape
            worth = np.empty((n_new, 2**count, n_outputs))
            worth[:, 0], worth[:, -1] = old.predictions.sum(axis=0), n_old * new.predictions
            if len(masks):
                mixes = np.where(masks[:, None], _dense(new.matrix)[:, None, None], _dense(old.matrix))
                mixes = mixes.reshape(-1, masks.shape[1])
                n_threads = thread_limit(layers.n_threads, len(mixes) * model.architecture.row_work / WORK_PER_THREAD)
                outputs = model.shaped(model.network.predict(model.coded(mixes), Output.PREDICTION, n_threads))
                worth[:, 1:-1] = outputs.reshape(n_new, len(masks), n_old, n_outputs).sum(axis=2, dtype=float)
            values = np.zeros((n_new, len(layers.used), n_outputs))
            values[:, players] = np.einsum("sc,rso->rco", shares, worth - worth[:, :1])
            yield run, values, n_old


def is_cheap_to_enumerate(layers: Layers, n_orders: int, allowed: float) -> bool:
    """``allowed`` mixes of each pair of rows count as cheap, and so do as many as the orders would take."""
    count = int(layers.used.sum())
    n_mixes = 2 ** min(count, 64) - 2
    return n_mixes <= max(2 * n_orders * (count - 1), allowed) and n_mixes * len(layers.used) <= 8 * MIXED_CELLS


def walk_orders(layers: Layers, rows: Rows, background: Rows, salts: Array) -> Sums:
    """Estimates, from random orders of the columns. ``salts`` has a row of them for each row of the background.

    Each background row has orders of its own, which costs no more than one order for all and errs far less. They
    also vary with the explained row's cells, so that rows err independently, and none depends on those beside it.
    """
    size, n_orders = block_rows(layers), salts.shape[1]
    for old_run, old in background.runs(size):
        old_block, own_salts = Block(layers, old.matrix), salts[old_run].ravel()
        for run, new in rows.runs(min(max(WALKS_AT_ONCE // len(own_salts), 1), size)):
            new_block, (n_new, n_outputs) = Block(layers, new.matrix), new.predictions.shape
            values, n_walks = np.zeros((n_new, len(layers.used), n_outputs)), n_new * len(own_salts)
            fingerprints = _fingerprints(new.matrix)
            for first in range(0, n_walks, WALKS_AT_ONCE):
                new_rows, orders = np.divmod(np.arange(first, min(first + WALKS_AT_ONCE, n_walks)), len(own_salts))
                old_rows = orders // n_orders
                swaps = Swaps(layers, old_block, old_rows, new_block, new_rows)
                mixed_salts = own_salts[orders] + fingerprints[new_rows]
                _walk(swaps, mixed_salts, old.predictions[old_rows], new.predictions[new_rows], values)
            yield run, values / (2 * n_orders), len(old.predictions)


def _walk(swaps: Swaps, salts: Array, old: Array, new: Array, values: Array) -> None:
    """Swaps each pair's columns one by one, and adds each change of the prediction to its column's value.

    The opposite mix goes from the new row to the old at the same time, which is the reverse order. The two together
    are exact for any interaction of two columns.
    """
    counts = np.bincount(swaps.pairs, minlength=len(salts))
    keys = swaps.pairs.astype(np.uint64) << np.uint64(48) | _hash(swaps.columns, salts[swaps.pairs]) >> np.uint64(16)
    ordered = np.argsort(keys)
    pairs = np.argsort(-counts, kind="stable")  # so that those with steps left come first
    firsts, n_left = (np.cumsum(counts) - counts)[pairs], len(counts) - np.cumsum(np.bincount(counts))
    sums, taken = swaps.start(pairs)
    totals = sums + swaps.new.sums[swaps.new_rows[pairs]]
    whole, places = (new - old)[pairs], swaps.new_rows[pairs] * values.shape[1]
    gap = -whole  # from the opposite mix's prediction to this one's
    flat, both = values.reshape(-1, values.shape[2]), np.empty((2 * len(pairs), sums.shape[1]), sums.dtype)
    for step, (n, going_on) in enumerate(zip(n_left[:-1].tolist(), n_left[1:].tolist(), strict=True)):
        entries, next_gap = ordered[firsts[:n] + step], whole[:n].copy()
        if going_on:
            own, state = sums[:going_on], taken[:going_on]
            swaps.swap(entries[:going_on], own, state)
            both[:going_on] = own
            np.subtract(totals[:going_on], own, out=both[going_on : 2 * going_on])
            outputs = swaps.predict(np.tile(pairs[:going_on], 2), both[: 2 * going_on], np.vstack([state, 3 - state]))
            np.subtract(outputs[:going_on], outputs[going_on:], out=next_gap[:going_on])
        np.add.at(flat, places[:n] + swaps.columns[entries], next_gap - gap[:n])
        gap = next_gap


def _fingerprints(matrix: Any) -> Array:
    """The same for a row in any container and precision."""
    cells, sums = sparse.coo_array(matrix, dtype=float), np.zeros(matrix.shape[0], np.uint64)
    bits = np.nan_to_num(cells.data).view(np.uint64)
    np.add.at(sums, cells.row, _hash(cells.col, bits) * (bits != 0))
    return sums


def _hash(columns: Array, salts: Array) -> Array:
    """Random bits for each, by SplitMix64: a table of them would be as wide as a sparse matrix."""
    bits = columns.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + salts
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
