"""A model cut in two at its first layer's sums, to which each source column adds a part of its own."""

from functools import cached_property
from typing import Any

import numpy as np

from fastmlp._core.records import LOSSES, Array, Encoding, Head, Output
from fastmlp._model.architecture import Architecture, LayerArrays
from fastmlp._model.chunks import WORK_PER_THREAD
from fastmlp._model.model import Model
from fastmlp._resources import thread_limit

ACTIVATED_AT_ONCE = 32


class Layers:
    def __init__(self, model: Model, n_threads: int | None) -> None:
        self.model, self.n_threads, self.dtype = model, n_threads, model.architecture.dtype
        architecture, n_layers = model.architecture, len(model.weights) // 2
        self.width, self.first_weights, self.first_biases = architecture.sizes[1], *model.weights[::n_layers]
        self.encoding = architecture.encoding or _no_encoding(architecture.sizes[0])
        self.origins = model.origins
        self.used = used_columns(model)

        later = model.weights[1:n_layers] + model.weights[n_layers + 1 :]
        self._rest = self._network(later or _identity(self.width), architecture.head)
        self._rest_work = sum(array.size for array in later) + self.width
        # The core activates only what a layer gives it, so the sums go through a narrow layer that changes nothing.
        same, zeros = _identity(ACTIVATED_AT_ONCE)
        self._activation = self._network([same, same, zeros, zeros]) if later else None

    def _network(self, arrays: LayerArrays, head: Head | None = None, encoding: Encoding | None = None) -> Any:
        sizes = (len(arrays[0]), *map(len, arrays[len(arrays) // 2 :]))
        head = head or Head(LOSSES.index("squared_error"), sizes[-1], sizes[-1])
        architecture = Architecture(sizes, self.model.architecture.activation, self.dtype, head, encoding)
        return architecture.network(architecture.pack([np.ascontiguousarray(array, self.dtype) for array in arrays]))

    def finish(self, sums: Array) -> Array:
        """The predictions from some rows' sums: shape (rows, outputs)."""
        n_threads = thread_limit(self.n_threads, len(sums) * self._rest_work / WORK_PER_THREAD)
        if self._activation is not None:
            flat, spare = sums.ravel(), -sums.size % ACTIVATED_AT_ONCE
            runs = (np.append(flat, np.zeros(spare, self.dtype)) if spare else flat).reshape(-1, ACTIVATED_AT_ONCE)
            active = _finite(self._activation.predict(runs, Output.ACTIVATIONS, n_threads, layer=0))
            sums = active.ravel()[: sums.size].reshape(sums.shape)
        values = _finite(self._rest.predict(sums, Output.PREDICTION, n_threads))
        return self.model.shaped(values).reshape(len(sums), -1)

    def _part_of(self, columns: Array, inputs: Array) -> Any:
        """A network from these columns of the coded matrix to what their inputs add to the sums."""
        arrays = [self.first_weights[inputs], np.zeros(self.width)]
        return self._network(arrays, encoding=restricted(self.encoding, columns))

    @cached_property
    def is_paired(self) -> Array:
        """For each column of the coded matrix, whether it comes from two source columns."""
        codes = None if self.model.coding is None else self.model.coding.codes
        added = np.zeros(0, bool) if codes is None else (codes.firsts != codes.seconds).repeat(codes.width)
        return np.append(np.zeros(len(self.origins) - len(added), bool), added)

    @cached_property
    def paired_part(self) -> Any:
        inputs = np.flatnonzero(self.is_paired[self.encoding.input_columns])
        return self._part_of(np.flatnonzero(self.is_paired), inputs) if len(inputs) else None

    @cached_property
    def _own_parts(self) -> list[tuple[int, Array, Any]]:
        owners, count = np.where(self.is_paired, -1, self.origins), len(self.used)
        groups = zip(_members(owners, count), _members(owners[self.encoding.input_columns], count), strict=True)
        return [
            (source, columns, self._part_of(columns, inputs))
            for source, (columns, inputs) in enumerate(groups)
            if len(inputs)
        ]

    def parts(self, matrix: Array) -> Array:
        """What each source column adds by itself: shape (columns, rows, units)."""
        coded: Any = self.model.coded(matrix)
        parts = np.zeros((len(self.used), len(matrix), self.width), self.dtype)
        for source, columns, network in self._own_parts:
            parts[source] = _finite(network.predict(coded[:, columns], Output.RAW, 1))
        return parts


def used_columns(model: Model) -> Array:
    """For each source column, whether any weight lets it reach the first layer."""
    encoding, coding = model.architecture.encoding, model.coding
    is_alive: Any = model.weights[0].any(axis=1)
    if encoding is not None:
        is_alive = np.bincount(encoding.input_columns, is_alive, encoding.n_columns) > 0
        is_alive[np.setdiff1d(encoding.number_columns[encoding.scales == 0], encoding.flag_columns)] = False
        is_alive &= True if encoding.gains is None else encoding.gains > 0
    used = np.bincount(model.origins, is_alive, model.schema.n_columns) > 0
    if coding is not None and coding.codes is not None:
        seconds = coding.codes.seconds.repeat(coding.codes.width)
        used[model.origins[seconds[is_alive[len(is_alive) - len(seconds) :]]]] = True
    used[[index for index, column in enumerate(model.schema.columns or ()) if column.kind == "ignored"]] = False
    return used


def restricted(whole: Encoding, columns: Array) -> Encoding:
    """The encoding of a matrix that has only these ascending columns. Their inputs keep their order."""

    def among(indices: Array, chosen: Array) -> tuple[Array, Array]:
        """Which of the indices are chosen, and their places among the chosen."""
        places = np.minimum(np.searchsorted(chosen, indices), max(len(chosen) - 1, 0))
        kept = np.flatnonzero(chosen[places] == indices) if len(chosen) else chosen
        return kept, places[kept]

    def runs(starts: Array, kept: Array) -> tuple[Array, Array]:
        lengths = starts[kept + 1] - starts[kept]
        own = np.append(0, np.cumsum(lengths))
        return own, np.arange(own[-1]) + np.repeat(starts[kept] - own[:-1], lengths)

    numbers, number_columns = among(whole.number_columns, columns)
    ramped, embedded = among(whole.embedded, numbers)
    bent, curved = among(whole.curved, numbers)
    labelled, categorical_columns = among(whole.categorical_columns, columns)
    (ramp_starts, ramps), (curve_starts, knots) = runs(whole.ramp_starts, ramped), runs(whole.curve_starts, bent)
    return whole._replace(
        n_columns=len(columns),
        number_columns=number_columns,
        centers=whole.centers[numbers],
        scales=whole.scales[numbers],
        embedded=embedded,
        ramp_starts=ramp_starts,
        ramp_slopes=whole.ramp_slopes[ramps],
        ramp_offsets=whole.ramp_offsets[ramps],
        ramp_floors=whole.ramp_floors[ramps],
        categorical_columns=categorical_columns,
        category_starts=runs(whole.category_starts, labelled)[0],
        flag_columns=among(whole.flag_columns, columns)[1],
        gains=None if whole.gains is None else whole.gains[columns],
        ramp_reaches=None if whole.ramp_reaches is None else whole.ramp_reaches[ramped],
        curved=curved,
        curve_starts=curve_starts,
        curve_knots=whole.curve_knots[knots],
        curve_values=whole.curve_values[knots],
    )


def _no_encoding(count: int) -> Encoding:
    none, start, empty = np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0)
    numbers = np.arange(count, dtype=np.int64), np.zeros(count), np.ones(count), np.inf
    return Encoding(count, *numbers, none, start, empty, empty, empty, 0.0, none, start, none)


def _members(owners: Array, count: int) -> list[Array]:
    """For each owner from zero on, the ascending positions that are its own."""
    order = np.argsort(owners, kind="stable")
    return np.split(order, np.searchsorted(owners[order], np.arange(count)))[1:]


def _identity(size: int) -> LayerArrays:
    return [np.eye(size), np.zeros(size)]


def _finite(values: Array | None) -> Array:
    if values is None:
        raise ValueError("The rows hold values so large that the network's sums overflow. Scale them.")
    return values
