"""Minibatch training with SGD or Adam, and its learning-rate schedules."""

import math
from time import perf_counter
from typing import NamedTuple

from fastmlp._training.divergence import diverged
from fastmlp._training.monitor import Monitor

ADAPTIVE_CUT = 5
LOWEST_ADAPTIVE_RATE = 1e-6


class Schedule(NamedTuple):
    kind: str
    initial_rate: float
    power: float
    length: int  # of the cosine, in epochs

    def rate(self, epoch: int, monitor: Monitor) -> float:
        """``epoch`` counts from the start of this call."""
        if self.kind == "invscaling":
            return float(self.initial_rate / (monitor.rows_seen + 1) ** self.power)
        if self.kind == "adaptive":
            return float(self.initial_rate / ADAPTIVE_CUT**monitor.rate_cuts)
        if self.kind == "cosine":
            return self.initial_rate * (1 + math.cos(math.pi * epoch / self.length)) / 2
        return self.initial_rate


def descend(monitor: Monitor, schedule: Schedule) -> str:
    """Trains until a rule says stop, and returns which."""
    learner, rule = monitor.learner, monitor.rule
    for epoch in range(rule.max_epochs):
        rate = schedule.rate(epoch, monitor)
        loss, rows = learner.run_epoch(monitor.count, rate, rule.deadline)
        if not math.isfinite(loss):
            raise diverged(f"the loss was {loss} in epoch {monitor.count + 1}")
        if monitor.end_epoch(loss, rows):
            return "callback"
        if perf_counter() >= rule.deadline:
            return "max_time"
        if monitor.is_out_of_patience:
            if schedule.kind != "adaptive" or rate <= LOWEST_ADAPTIVE_RATE:
                return "n_iter_no_change"
            monitor.rate_cuts += 1
            monitor.stale_epochs = 0
    return "max_iter"
