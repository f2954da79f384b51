"""The table that many fits share, and one of those fits."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._training.dataset import Dataset, read
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import Fitted
from fastmlp._training.splits import Split
from fastmlp._training.train import refit, train, wants_refit

# Some rows, with their predictions from fits that neither trained nor stopped on them.
HeldOut = tuple[Array, Array] | None


class Data:
    """X is converted once for each way in which the estimators read it, which is nearly always one."""

    def __init__(self, estimators: list[Any], owner: str, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self._datasets: dict[str, Dataset] = {}
        for estimator in estimators:
            if (key := self._reading(estimator)) not in self._datasets:
                self._datasets[key] = read(X, y, sample_weight, groups, estimator._settings(), owner)
        self.main = self.of(estimators[0])
        _ = self.main.units  # found once, before the threads start

    def of(self, estimator: Any) -> Dataset:
        return self._datasets[self._reading(estimator)]

    @staticmethod
    def _reading(estimator: Any) -> str:
        chosen = np.array(estimator.categorical_features, object).tolist()
        return repr((chosen, estimator.preprocess is None, getattr(estimator, "loss", None)))


class Member(NamedTuple):
    estimator: Any  # unfitted, with an integer for its random_state
    split: Split
    fitted: Any = None  # a Fitted
    predictions: Any = None  # for the held-out rows

    def settings(self, **changes: Any) -> Settings:
        seed = self.estimator.random_state
        return self.estimator._settings(seed=seed, warm_start=False, verbose=False, **changes)

    def published(self) -> Any:
        return self.estimator._showing(self.fitted.without_rows())


def trained(data: Data, member: Member, listener: Any = None, **changes: Any) -> Member:
    """Before any refit."""
    predictions: list[Array] = []
    hooks = member.estimator._hooks()._replace(listener=listener, on_held_out=predictions.append)
    fitted = train(data.of(member.estimator), member.split, member.settings(refit=False, **changes), None, hooks)
    return member._replace(fitted=fitted, predictions=predictions[0] if predictions else None)


def refitted(data: Data, member: Member, deadline: float = math.inf, insists: bool = False) -> Member:
    """If its settings call for that, or the caller ``insists``. ``deadline`` is on a cluster's wall clock."""
    settings = member.settings()
    if not wants_refit(replace(settings, refit=True) if insists else settings, member.split):
        return member
    seconds = min(deadline - time.time(), (settings.max_time or math.inf) / 2)
    fitted: Fitted = refit(
        data.of(member.estimator), member.split, settings, member.fitted, None, time.perf_counter() + seconds
    )
    return member._replace(fitted=fitted)


def pooled(members: list[Member], n_rows: int) -> HeldOut:
    """The rows that some member held out, and for each the mean prediction of those that did."""
    held = [(member.split.held_out, member.predictions) for member in members if member.predictions is not None]
    if not held:
        return None
    totals, counts = np.zeros((n_rows, *held[0][1].shape[1:])), np.zeros(n_rows)
    for rows, values in held:
        totals[rows] += values
        counts[rows] += 1
    rows = np.flatnonzero(counts)
    return rows, (totals[rows].T / counts[rows]).T
