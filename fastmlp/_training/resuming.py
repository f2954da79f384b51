"""Going on from a fitted model: what may change, and which rows may still validate."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp._checks import is_integer
from fastmlp._core.records import Array, Source
from fastmlp._model.architecture import initial_weights
from fastmlp._model.model import Model
from fastmlp._training import copies, defaults, inputs, label_codes, splits
from fastmlp._training.dataset import Dataset, distinct, pick
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import NO_ROWS, Checkpoint, Fitted, History, Seen
from fastmlp._training.splits import Split

TOLERATED_SEEN = 0.1  # the share of a user's validation rows that may look like trained ones


def fixed_parameters(given: Settings) -> dict[str, Any]:
    chosen = given.categorical_features
    return {
        "preprocess": given.preprocess,
        "categorical_features": chosen
        if chosen is None or isinstance(chosen, str)
        else np.array(chosen, object).tolist(),
        "random_state": int(given.random_state) if is_integer(given.random_state) else None,
    }


def seed_to_resume(start: Fitted, given: Settings) -> int:
    """Refuses a change of how the columns are read."""
    before, now = start.progress.summary.given, fixed_parameters(given)
    for name in ("preprocess", "categorical_features"):
        if before[name] != now[name]:
            raise ValueError(
                f"{name} was {before[name]!r} when the model was fitted, and cannot become {now[name]!r} in a warm"
                " start or partial_fit. Set it back, or fit a new model."
            )
    is_reseeded = now["random_state"] not in (None, before["random_state"])
    return now["random_state"] if is_reseeded else start.progress.checkpoint.seed


def where_to_resume(start: Fitted, data: Dataset, usual: Split, given: Settings) -> tuple[Fitted, Split]:
    """A state of the model, and validation rows that it has never trained on."""
    if not usual.validates:
        return start, usual
    prints = (usual.apart or data).fingerprints
    for state in filter(None, (start, start.before_refit)):
        seen = state.progress.seen
        if prints is None or not seen.is_complete:
            break
        validation = distinct(_validation_prints(data, usual))
        if copies.is_among(validation, seen.trained).mean() <= (0 if usual.is_ours else TOLERATED_SEEN):
            return state, usual
        if usual.is_ours:
            rows = data.rows
            was_held = copies.is_among(prints[rows], seen.held_out)
            new = rows[~was_held & ~copies.is_among(prints[rows], seen.trained)]
            added = splits.hold_out(data, new, defaults.validation_fraction(given, len(rows)), given.seed).held_out
            held_out = np.union1d(rows[was_held], rows[:0] if added is None else added)
            if len(validation) / 3 <= len(held_out) < len(rows):
                return state, Split(rows[~np.isin(rows, held_out)], held_out)
    if not usual.is_ours and not start.progress.seen.is_complete:
        return start, usual  # only the user knows
    warnings.warn(
        "This warm start validates on rows that the model may have trained on, so its validation curves are"
        " optimistic, and its calibration is kept as it was. For a true measure, pass new rows as X_val.",
        stacklevel=2,
    )
    return start, usual._replace(is_fresh=False)


def _validation_prints(data: Dataset, split: Split) -> Array:
    if split.apart is not None and split.apart.fingerprints is not None:
        return pick(split.apart.fingerprints, split.apart.kept)
    return NO_ROWS if split.held_out is None or data.fingerprints is None else data.fingerprints[split.held_out]


def seen_after(start: Fitted | None, data: Dataset, split: Split, given: Settings) -> Seen:
    before = Seen() if start is None else start.progress.seen
    is_worth_it = split.validates or (given.preprocess is not None and not given.is_partial)
    if not is_worth_it or data.fingerprints is None:
        return before._replace(is_complete=False)
    # A row on both sides repeats by chance, and says nothing of which rows have trained.
    held_out = distinct(_validation_prints(data, split))
    trained = distinct(np.append(before.trained, pick(data.fingerprints, split.training)))
    if split.is_fresh:
        trained = trained[~copies.is_among(trained, held_out)]
    held_out = distinct(np.append(before.held_out, held_out))
    return Seen(trained, held_out[~copies.is_among(held_out, trained)], before.is_complete)


def seen_with_held_out(seen: Seen) -> Seen:
    return Seen(distinct(np.append(seen.trained, seen.held_out)), NO_ROWS, seen.is_complete)


def brings_nothing(resumed: Fitted, start: Fitted, data: Dataset) -> bool:
    """Whether a warm start from before a refit had neither a better epoch nor a new row."""
    assert data.fingerprints is not None
    has_gained = resumed.progress.history.best_epoch != start.progress.history.best_epoch
    return not has_gained and bool(copies.is_among(data.fingerprints[data.rows], start.progress.seen.trained).all())


def starting_point(
    start: Fitted, data: Dataset, rows: Array | None, settings: Settings, dtype: str
) -> tuple[Model, Checkpoint, Source]:
    """The model under the present settings, its checkpoint, and the matrix to train on. The encoding stays."""
    model, before = start.model, start.model.architecture.head
    head = inputs.head_of(data, rows, settings)
    if head.n_targets != before.n_targets:
        raise ValueError(f"y has {head.n_targets} column(s), but the model has {before.n_targets}.")
    if head[:3] != before[:3]:
        raise ValueError("A warm start cannot change the loss, or the number of quantiles.")
    head = head._replace(output_scales=before.output_scales, output_offsets=before.output_offsets)
    architecture = model.architecture._replace(activation=settings.activation, dtype=dtype, head=head)
    model = replace(model, architecture=architecture, target=data.target)
    X = data.X
    if model.coding is not None:
        counted = data.rows if rows is None else rows
        has_codes = model.coding.codes is not None and data.fingerprints is not None
        is_counted = has_codes and copies.is_among(pick(data.fingerprints, counted), start.progress.seen.trained)
        X = label_codes.training_matrix(
            model.coding, data, counted[is_counted] if has_codes else counted[:0], settings.seed
        )
    return model, start.progress.checkpoint._replace(seed=settings.seed), X


def first_checkpoint(model: Model, given: Settings, origin: Fitted | None) -> tuple[Checkpoint, History]:
    """Where the training of ``model`` began in its last call."""
    if origin is not None:
        return origin.progress.checkpoint._replace(seed=given.seed), origin.progress.history
    if given.initial_weights is not None:
        return Checkpoint(given.seed, model.architecture.holding(given.initial_weights)[1]), History()
    return Checkpoint(given.seed, initial_weights(model.architecture, given.seed)), History()
