"""Decides how many orders each explained row needs, and takes it through the members and the background."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmlp._cancel import raise_if_cancelled
from fastmlp._core.records import Array
from fastmlp._explaining.layers import Layers
from fastmlp._explaining.shapley import Rows, enumerate_mixes, is_cheap_to_enumerate, walk_orders
from fastmlp._explaining.swaps import MOST_BLOCK_ROWS, rows_of
from fastmlp._model.mixture import Mixture
from fastmlp._model.model import Model
from fastmlp._model.prediction import Chunk
from fastmlp._resources import require_memory
from fastmlp._table.frames import Table

ROUND_ORDERS = 100  # for each explained row, over all of the background and all members
MOST_ROUNDS, LOOKS = 32, 2
WANTED_ERROR = 0.038  # a row's mean absolute error, over its mean absolute value
REPEATED = 4  # one background row in so many is walked twice, which shows the error
CHEAP_MIXES = 4096  # for each explained row: up to here "auto" is exact


class Sampler:
    def __init__(
        self,
        models: list[Model],
        mixture: Mixture,
        background: Table,
        n_permutations: int | None,
        seed: int,
        owner: str,
        n_threads: int | None,
        bar: Any,
    ) -> None:
        self.members = [Layers(model, n_threads) for model in models]
        self.mixture, self.background, self.seed, self.bar = mixture, background, seed, bar
        self.positions = {id(model.schema): model.schema.locate(background, owner) for model in models}
        self.n_behind, self.is_auto = background.shape[0], n_permutations is None
        # Members' errors are independent, so they share the orders that one model would need.
        shared = ROUND_ORDERS * np.square(mixture.weights).sum()
        self.n_orders = n_permutations or math.ceil(shared / self.n_behind - 1e-9)
        self._first_part = Chunk(background.part(0, MOST_BLOCK_ROWS), 0, self.positions, 1)

    def expect(self, n_rounds: int) -> None:
        """Tells the progress bar of so many more rounds of one row."""
        self.bar.total += n_rounds * self.n_behind * len(self.members)

    def values(self, chunk: Chunk) -> Array:
        """Shape (rows, columns, outputs)."""
        rows = [_rows(chunk, layers.model) for layers in self.members]
        if not self.is_auto or self._is_exact(self.n_orders):
            return self._share(rows, self.n_orders, draw=0)
        is_repeated, n_repeated = np.arange(MOST_BLOCK_ROWS) % REPEATED == 0, -(-self.n_behind // REPEATED)
        self.bar.total += chunk.table.shape[0] * n_repeated * len(self.members)
        first, second = (self._share(rows, self.n_orders, draw, is_repeated) for draw in (0, 1))
        values = (first + second) / 2 + self._share(rows, self.n_orders, 2, ~is_repeated)
        # The difference has twice the variance of the repeated rows, and those now have half of theirs.
        errors = _sizes(first - second) * math.sqrt((self.n_behind / n_repeated - 0.5) / 2)
        return self._refined(rows, values, errors)

    def _refined(self, rows: list[Rows], values: Array, errors: Array) -> Array:
        """Adds rounds to the rows that need them. ``errors`` are those of one round; each look corrects them."""
        n_rounds = np.ones(len(values), int)
        for look in range(1, LOOKS + 1):
            needed = np.square(errors / np.maximum(WANTED_ERROR * _sizes(values), 1e-3 * errors + 1e-300))
            more = np.minimum(np.round(needed), MOST_ROUNDS).astype(int) - n_rounds
            self.expect(int(np.maximum(more, 0).sum()))
            for count in np.unique(more[more > 0]).tolist():
                chosen, n_orders = np.flatnonzero(more == count), count * self.n_orders
                fresh = self._share([each.take(chosen) for each in rows], n_orders, 2 + look, n_rounds=count)
                if self._is_exact(n_orders):
                    values[chosen], errors[chosen] = fresh, 0
                    continue
                change, before = fresh - values[chosen], n_rounds[chosen]
                seen = _sizes(change) / np.sqrt(1 / before + 1 / count)
                errors[chosen] = np.hypot(errors[chosen], seen) / math.sqrt(2)
                values[chosen] += change * (count / (before + count))[:, None, None]
                n_rounds[chosen] += count
        return values

    def _is_exact(self, n_orders: int, members: list[Layers] | None = None) -> bool:
        allowed = CHEAP_MIXES / self.n_behind if self.is_auto else 0
        return all(is_cheap_to_enumerate(layers, n_orders, allowed) for layers in members or self.members)

    def _share(self, rows: list[Rows], n_orders: int, draw: int, picks: Array | None = None, n_rounds: int = 1) -> Any:
        """What some rows of the background add to the values: ``picks`` is a mask for each part of it."""
        random, values = np.random.default_rng([self.seed, draw]), None
        for part in self._parts():
            for layers, weight, own in zip(self.members, self.mixture.weights.tolist(), rows, strict=True):
                behind = _rows(part, layers.model)
                if picks is not None:
                    behind = behind.take(np.flatnonzero(picks[: len(behind.predictions)]))
                if self._is_exact(n_orders, [layers]):
                    results = enumerate_mixes(layers, own, behind)
                else:
                    require_memory(8.0 * len(behind.predictions) * n_orders, "n_permutations", "Use fewer.")
                    salts = random.integers(2**64, size=(len(behind.predictions), n_orders), dtype=np.uint64)
                    results = walk_orders(layers, own, behind, salts)
                if values is None:
                    n_rows, n_outputs = self.mixture.for_all_classes(layers.model, own.predictions).shape
                    values = np.zeros((n_rows, len(layers.used), n_outputs))
                for run, sums, n_summed in results:
                    values[run] += weight / self.n_behind * self.mixture.for_all_classes(layers.model, sums)
                    self.bar.update(len(sums) * n_summed * n_rounds)
                    raise_if_cancelled()
        return values

    def _parts(self) -> Iterator[Chunk]:
        yield self._first_part
        for first in range(MOST_BLOCK_ROWS, self.n_behind, MOST_BLOCK_ROWS):
            yield Chunk(self.background.part(first, first + MOST_BLOCK_ROWS), first, self.positions, 1)


def _rows(chunk: Chunk, model: Model) -> Rows:
    predictions = chunk.predict_in_float64(model)
    return Rows(rows_of(chunk.matrix(model)), predictions.reshape(len(predictions), -1))


def _sizes(values: Array) -> Array:
    return np.abs(values).sum(axis=(1, 2))
