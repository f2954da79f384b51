"""One trial of a search, and the rungs at which a hopeless one is dropped."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from fastmlp._many.members import Data, HeldOut, Part, fit_on, held_out_outputs, pooled
from fastmlp._training.divergence import DivergenceError
from fastmlp._training.monitor import EpochReport

RUNGS = (5, 15, 45, 135)  # epochs

# The best so far of minus the validation loss, and of the validation score.
Standing = tuple[float, float]


class Plan(NamedTuple):
    estimator: Any
    parts: list[Part]
    scorer: Any
    bars: dict[int, Standing]  # by rung
    deadline: float  # on the wall clock, which a cluster shares


class Trial(NamedTuple):
    status: str  # "finished", "pruned", "diverged" or "out_of_time"
    seconds: float
    standings: dict[int, Standing]
    scores: list[float]  # for each part
    resolved: dict[str, Any]  # what "auto" became
    models: list[Any]
    held_out: HeldOut = None

    @property
    def score(self) -> float:
        return float(np.mean(self.scores)) if self.scores else math.nan


def bars_from(trials: list[Trial]) -> dict[int, Standing]:
    """The lower quartile of earlier trials. It depends on which trials those are, never on when they finished."""
    bars = {}
    for rung in RUNGS:
        standings = [trial.standings[rung] for trial in trials if rung in trial.standings]
        if len(standings) >= 3:
            loss, score = np.quantile(standings, 0.25, axis=0).tolist()
            bars[rung] = loss, score
    return bars


def run_trial(data: Data, plan: Plan) -> Trial | None:
    """None if there was no time to start it."""
    started = time.time()
    if started >= plan.deadline:
        return None
    standings: dict[int, Standing] = {}
    best = (-math.inf, -math.inf)

    def is_hopeless(report: EpochReport) -> bool:
        nonlocal best
        if report.validation_loss is None or report.validation_score is None:
            return False
        best = max(best[0], -report.validation_loss), max(best[1], report.validation_score)
        if report.epoch in RUNGS:
            standings[report.epoch] = best
        bar = plan.bars.get(report.epoch)
        return bar is not None and best[0] < bar[0] and best[1] < bar[1]

    models: list[Any] = []
    scores, outputs = [], []
    for part in plan.parts:
        seconds = min(
            (plan.deadline - time.time()) / (len(plan.parts) - len(models)), plan.estimator.max_time or math.inf
        )
        limits = {"max_time": max(seconds, 1e-3)} if math.isfinite(seconds) else {}
        try:
            model = fit_on(data, plan.estimator, part, callback=None if models else is_hopeless, refit=False, **limits)
        except DivergenceError:
            return Trial("diverged", time.time() - started, {}, [], {}, [])
        weights = {} if data.weights is None else {"sample_weight": data.weights_of(part.held_out)}
        scores.append(float(plan.scorer(model, data.take(part.held_out), data.y[part.held_out], **weights)))
        if model.stop_reason_ == "callback":
            return Trial("pruned", time.time() - started, standings, scores, model.resolved_params_, [])
        models.append(model)
        outputs.append(held_out_outputs(data, model, part))
    was_cut = math.isfinite(plan.deadline) and any(model.stop_reason_ == "max_time" for model in models)
    status = "out_of_time" if was_cut else "finished"
    return Trial(
        status,
        time.time() - started,
        standings,
        scores,
        model.resolved_params_,
        models,
        pooled(data, plan.parts, outputs),
    )
