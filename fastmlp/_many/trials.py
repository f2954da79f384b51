"""A search's trials: one run, the rungs at which a hopeless one is dropped, its refit, and the table of all."""

import math
import time
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from fastmlp._estimators.base import score_rows
from fastmlp._many.members import Data, HeldOut, Member, pooled, refitted, trained
from fastmlp._many.selection import cost_on
from fastmlp._training.divergence import DivergenceError
from fastmlp._training.monitor import EpochReport
from fastmlp._training.splits import Split, split_within, usual_split

RUNGS = (5, 15, 45, 135)  # epochs
REFIT_COST = 2.5  # in trials

# The best so far of minus the validation loss, and of the validation score.
Standing = tuple[float, float]


class Plan(NamedTuple):
    estimator: Any
    splits: list[Split]
    stops_on_them: bool  # or never sees their held-out rows
    scorer: Any  # None for minus the log loss
    bars: dict[int, Standing]  # by rung
    deadline: float  # on the wall clock, which a cluster shares


class Trial(NamedTuple):
    status: str  # "finished", "pruned", "diverged" or "out_of_time"
    seconds: float
    standings: dict[int, Standing]
    scores: list[float]  # for each split
    resolved: dict[str, Any]  # what "auto" became
    members: list[Member]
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

    def is_hopeless(report: EpochReport, _: Any) -> bool:
        nonlocal best
        if report.validation_loss is None or report.validation_score is None:
            return False
        best = max(best[0], -report.validation_loss), max(best[1], report.validation_score)
        if report.epoch in RUNGS:
            standings[report.epoch] = best
        bar = plan.bars.get(report.epoch)
        return bar is not None and best[0] < bar[0] and best[1] < bar[1]

    dataset, members, scores = data.of(plan.estimator), list[Member](), []
    for split in plan.splits:
        member, rows = Member(plan.estimator, split), split.held_out
        assert rows is not None
        seconds = (plan.deadline - time.time()) / (len(plan.splits) - len(members))
        seconds = min(seconds, plan.estimator.max_time or math.inf)
        limits = {"max_time": max(seconds, 1e-3)} if math.isfinite(seconds) else {}
        own = split if plan.stops_on_them else split_within(dataset, split.training, member.settings())
        try:
            member = trained(data, member._replace(split=own), None if members else is_hopeless, **limits)
        except DivergenceError:
            return Trial("diverged", time.time() - started, {}, [], {}, [])
        if not plan.stops_on_them:
            member = member._replace(split=split, predictions=member.fitted.model.predict_rows(dataset.X, rows))
        if plan.scorer is None:
            scores.append(-cost_on(dataset, rows, plan.estimator)(member.predictions))
        else:
            scores.append(score_rows(plan.scorer, member.published(), dataset, rows))
        summary = member.fitted.progress.summary
        if summary.stop_reason == "callback":
            return Trial("pruned", time.time() - started, standings, scores, summary.resolved, [])
        members.append(member)
    was_cut = math.isfinite(plan.deadline) and any(m.fitted.progress.summary.stop_reason == "max_time" for m in members)
    status, held_out = "out_of_time" if was_cut else "finished", pooled(members, len(dataset.y))
    return Trial(status, time.time() - started, standings, scores, summary.resolved, members, held_out)


def on_all_rows(data: Data, task: tuple[Trial, bool, float]) -> Member | None:
    """None where the trial's own models must serve."""
    trial, has_stopped, deadline = task
    member = trial.members[0]
    estimator = member.estimator
    if (left := deadline - time.time()) < REFIT_COST * trial.seconds:
        return None
    try:
        if not (has_stopped and estimator.early_stopping):
            settings = member.settings(**{} if estimator.early_stopping else {"validation_split": None})
            limits = {"max_time": left} if left < (estimator.max_time or math.inf) else {}
            member = trained(data, Member(estimator, usual_split(data.of(estimator), settings)), **limits)
        return refitted(data, member, deadline, insists=True)
    except DivergenceError:
        return None


def results_of(points: list[dict[str, Any]], trials: dict[int, Trial]) -> dict[str, Any]:
    order = sorted(trials)
    params, ordered = [points[index] for index in order], [trials[index] for index in order]
    results: dict[str, Any] = {"params": params}
    results["resolved_params"] = [
        {name: trial.resolved.get(name, value) for name, value in point.items()}
        for point, trial in zip(params, ordered, strict=True)
    ]
    for name in sorted({name for point in params for name in point}):
        values = np.fromiter((point.get(name) for point in params), object, len(params))
        results[f"param_{name}"] = np.ma.array(values, mask=[name not in point for point in params])
    status, scores = np.array([trial.status for trial in ordered]), np.array([trial.score for trial in ordered])
    comparable = np.where(np.isnan(scores) | (status == "pruned"), -np.inf, scores)
    return results | {
        "mean_test_score": scores,
        "std_test_score": np.array([np.std(trial.scores or [math.nan]) for trial in ordered]),
        "rank_test_score": rankdata(-comparable, "min").astype(int),
        "mean_fit_time": np.array([trial.seconds / max(len(trial.scores), 1) for trial in ordered]),
        "status": status,
    }
