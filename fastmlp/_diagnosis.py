"""Reads a fitted model's learning curves, and says what to change."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastmlp._checks import NONE, Rule, is_number

CUT_SHORT = ("max_iter", "max_fun", "max_time", "callback", "interrupted")
STILL_FALLING = 0.02  # of the validation loss, over the last quarter of the epochs
NEGLIGIBLE_FALL = 0.003  # of its first value
CLEAR_RISE = 0.15  # of the validation loss, over its lowest
# Skill is a score's share of the way from a constant prediction to a perfect one.
CLEAR_GAP = 0.12
POOR_SKILL = 0.5
POOR_LOG_LOSS_SKILL = 0.19  # that of 75% accuracy on two even classes, which is half way too

ADVICE = {
    "underfit": {
        "hidden_layer_sizes": "wider or deeper",
        "learning_rate_init": "try a third of it, and three times it",
        "preprocess": "'auto', which scales and embeds the numbers",
    },
    "overfit": {
        "dropout": "higher",
        "weight_decay": "higher (or l2)",
        "l1": "above zero, if many columns are noise",
        "early_stopping": "True",
        "hidden_layer_sizes": "smaller; or add rows, or use an ensemble",
    },
    "unfinished": {"max_iter": "higher", "max_time": "higher", "learning_rate_init": "higher, to get there sooner"},
    "good": {},
}
REGULARISERS = (
    "dropout",
    "input_dropout",
    "weight_decay",
    "l1",
    "group_l1",
    "l2",
    "alpha",
    "input_noise",
    "weight_noise",
)


class Diagnosis(NamedTuple):
    verdict: str  # "underfit", "overfit", "unfinished" or "good"
    evidence: list[str]
    changes: dict[str, str]  # which way to move each parameter

    def __str__(self) -> str:
        changes = [f"  {name}: {change}" for name, change in self.changes.items()]
        return "\n".join([f"Verdict: {self.verdict}", *self.evidence, *(["Change:"] if changes else []), *changes])


def diagnose(model: Any, target: float | None = None) -> Diagnosis:
    """Prints and returns a verdict on a fitted estimator, with the evidence and what to change.

    ``target`` is the score wanted: accuracy, R², or the model's ``scoring``. Without it, noise in y cannot be
    told from too little capacity. Training and validation are both measured without dropout or penalties.
    """
    (NONE | Rule("a finite number", lambda x: is_number(x) and math.isfinite(x))).check("target", target)
    model = getattr(model, "best_estimator_", model)
    check_is_fitted(model)
    curve = getattr(model, "validation_loss_curve_", None)
    if curve is None or math.isnan(curve[model.best_iteration_]):
        raise ValueError("diagnose needs one estimator with validation curves: fit it with early_stopping or X_val.")
    at = model.best_iteration_
    verdict, reason = _judge(model, target)
    evidence = [
        f"Epoch {at + 1} of {len(curve)} is in use; the fit stopped on {model.stop_reason_}.",
        f"Training: loss {model.training_loss_curve_[at]:.4g}, score {model.training_scores_[at]:.4g}."
        f" Validation: loss {curve[at]:.4g}, score {model.validation_scores_[at]:.4g}.",
        reason,
    ]
    diagnosis = Diagnosis(verdict, evidence, _changes(model, verdict))
    print(diagnosis)
    return diagnosis


def _judge(model: Any, target: float | None) -> tuple[str, str]:
    at = model.best_iteration_
    losses = np.array(model.validation_loss_curve_)
    validation = model.validation_scores_[at]
    training_peak = np.nanmax(model.training_scores_)
    if target is not None and validation >= target:
        return "good", f"The validation score meets the target of {target:g}."
    is_memorised = 0 <= model.training_loss_curve_[at] < NEGLIGIBLE_FALL * losses[at]
    if model.stop_reason_ in CUT_SHORT and not is_memorised and _is_still_falling(losses[~np.isnan(losses)]):
        return "unfinished", "The validation loss was still falling."
    if target is not None:
        if training_peak - validation > target - training_peak:
            return "overfit", f"Training reached {training_peak:.4g}: the gap to validation is the larger shortfall."
        return "underfit", f"Even on training rows the score reached only {training_peak:.4g}, not {target:g}."

    lowest = np.nanmin(losses)
    has_gap = losses[at] - model.training_loss_curve_[at] > CLEAR_RISE * abs(losses[at])
    if has_gap and losses[at] - lowest > max(CLEAR_RISE * abs(lowest), 10 * NEGLIGIBLE_FALL * abs(np.nanmax(losses))):
        return "overfit", f"The validation loss has risen from its lowest, {lowest:.4g}."
    if model.chance_score_ is None:
        return "good", "The curves have levelled out. With this scoring, give a target to learn more."
    training_skills, skill, poor_skill, constant = _skills(model)
    is_poor = skill < poor_skill
    if (has_gap and training_skills[at] - skill > CLEAR_GAP) or (
        is_poor and np.nanmax(training_skills) - skill > 2 * CLEAR_GAP
    ):
        return "overfit", "Training went far beyond a constant prediction, and validation did not follow."
    if is_poor:
        return "underfit", (
            f"Both are near a constant prediction's {constant}."
            " If y is mostly noise this may be the limit: give a target."
        )
    return "good", "The curves have levelled out, close together."


def _skills(model: Any) -> tuple[Any, float, float, str]:
    """The training skill by epoch, the validation skill, the level below which it is poor, and a constant's result.

    A classifier is judged by its log loss: with a rare class, no model may beat a constant's accuracy.
    """
    at, chance_loss = model.best_iteration_, model._current().progress.summary.chance_loss
    if chance_loss:
        skills = 1 - np.array([*model.training_loss_curve_, model.validation_loss_curve_[at]]) / chance_loss
        return skills[:-1], skills[-1], POOR_LOG_LOSS_SKILL, f"log loss of {chance_loss:.4g}"
    chance = model.chance_score_
    skills = (np.array([*model.training_scores_, model.validation_scores_[at]]) - chance) / max(1 - chance, 1e-9)
    return skills[:-1], skills[-1], POOR_SKILL, f"score of {chance:.4g}"


def _is_still_falling(losses: Any) -> bool:
    if len(losses) < 4:
        return bool(losses[-1] <= losses.min())
    start = len(losses) * 3 // 4
    fall = losses[:start].min() - losses[start:].min()
    is_steady = len(losses) >= 8 and bool((np.diff(losses) < 0).all()) and fall > 0.2 * (losses[0] - losses[-1])
    return is_steady or bool(fall > max(STILL_FALLING * abs(losses[-1]), NEGLIGIBLE_FALL * abs(losses[0])))


def _changes(model: Any, verdict: str) -> dict[str, str]:
    settings = model.get_params() | model.resolved_params_
    changes = dict(ADVICE[verdict])
    if verdict == "underfit":
        changes |= {name: "lower" for name in REGULARISERS if np.any(np.asarray(settings[name]) > 1e-3)}
    needless = {
        "preprocess": model.preprocess == "auto",
        "early_stopping": model.early_stopping,
        "max_time": model.stop_reason_ != "max_time",
    }
    return {name: f"{change} (now {settings[name]!r})" for name, change in changes.items() if not needless.get(name)}
