"""Full-batch training: SciPy's L-BFGS on the core's loss and gradient."""

import math
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import minimize

from fastmlp._core.records import Array
from fastmlp._model.architecture import LayerArrays
from fastmlp._training.divergence import diverged
from fastmlp._training.monitor import Monitor

BATCH_ROWS = 512  # the gradient is summed over runs of rows that fit the cache


def flatten(parameters: LayerArrays) -> Array:
    return np.concatenate([array.ravel() for array in parameters], dtype=float)


def minimise(monitor: Monitor, gradient_tol: float, max_evaluations: int) -> str:
    """Trains until a rule says stop, and returns which. An iteration counts as an epoch."""
    learner, rule = monitor.learner, monitor.rule
    examples, penalties, shapes = learner.examples, learner.recipe.penalties, learner.architecture.shapes
    sizes = [math.prod(shape) for shape in shapes]
    alpha = penalties.alpha / (examples.n_rows * examples.mean_weight)
    l2 = np.repeat([strength + alpha for strength in penalties.l2] + [0] * len(penalties.l2), sizes)
    reason = None

    def move_to(point: Array) -> None:
        learner.weights.assign(np.split(point, np.cumsum(sizes)[:-1]))

    def objective(point: Array) -> tuple[float, Array]:
        move_to(point)
        learner.trainer.gradient.clear()
        loss, _ = learner.run_epoch(0, 0.0)
        pull = l2 * point
        return loss + 0.5 * np.sum(pull * point), flatten(learner.trainer.gradient.arrays()) + pull

    def end_iteration(intermediate_result: Any) -> None:
        nonlocal reason
        move_to(intermediate_result.x)
        if monitor.end_epoch(float(intermediate_result.fun), examples.n_rows):
            reason = "callback"
        elif perf_counter() >= rule.deadline:
            reason = "max_time"
        elif monitor.restores_best and monitor.is_out_of_patience:
            reason = "n_iter_no_change"
        if reason:
            raise StopIteration

    options = {"maxfun": max_evaluations, "maxiter": rule.max_epochs, "gtol": gradient_tol}
    start = flatten(learner.weights.arrays())
    result = minimize(objective, start, method="L-BFGS-B", jac=True, callback=end_iteration, options=options)
    if not math.isfinite(result.fun):
        raise diverged(f"the loss was {result.fun}")
    move_to(result.x)
    if not monitor.epochs:
        monitor.end_epoch(float(result.fun), examples.n_rows)
    if reason is None and result.status == 1:
        reason = "max_iter" if result.nit >= rule.max_epochs else "max_fun"
    return reason or ("converged" if result.success else "line_search")
