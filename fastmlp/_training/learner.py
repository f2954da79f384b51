"""The compiled objects of one fit, and an epoch on them."""

from functools import partial
from time import perf_counter

from fastmlp import _core
from fastmlp._cancel import raise_if_cancelled
from fastmlp._core.records import SOLVERS, Examples, OptimiserState, Recipe, SparseRows
from fastmlp._governor import Governor
from fastmlp._model.architecture import Architecture
from fastmlp._resources import core_share, require_memory, thread_limit
from fastmlp._training.progress import Checkpoint

# Work is counted in weights times rows. Below these amounts, another thread cannot help.
STEP_WORK_PER_THREAD = 100_000
EPOCH_WORK_PER_THREAD = 2_000_000
SURELY_PARALLEL_STEP_WORK = 200_000_000
UPDATE_ROWS = 10  # updating a weight costs about as much as this many rows


def require_training_memory(architecture: Architecture, batch_size: int, is_sparse: bool, is_noisy: bool) -> None:
    # Weights, two moments, their average and the best so far; packed, and again as plain arrays.
    values = 11 * architecture.n_parameters
    n_inputs, encoding = 0 if is_sparse else architecture.sizes[0], architecture.encoding
    if n_inputs and encoding is not None and not is_noisy:
        n_inputs -= int(encoding.category_starts[-1])  # labels are looked up
    values += batch_size * (2 * sum(architecture.sizes[1:]) + n_inputs)
    require_memory(
        values * _core.engine(architecture.dtype).dtype.itemsize,
        f"Training layers of sizes {architecture.sizes} on batches of {batch_size:,} rows",
        "Use smaller hidden_layer_sizes or a smaller batch_size.",
    )


class Learner:
    def __init__(
        self, architecture: Architecture, examples: Examples, recipe: Recipe, start: Checkpoint, n_threads: int | None
    ) -> None:
        self.architecture, self.examples, self.recipe, self.start = architecture, examples, recipe, start
        self.solver = SOLVERS[recipe.optimiser.solver]
        resumed = start if start.solver == self.solver else Checkpoint(start.seed, start.weights)
        is_averaged = recipe.optimiser.average > 0
        self.weights = architecture.pack(start.weights if is_averaged else start.predicting)
        self.state = OptimiserState(
            steps=resumed.steps,
            first_moment=architecture.pack(resumed.first_moment) if self.solver != "lbfgs" else None,
            second_moment=architecture.pack(resumed.second_moment) if self.solver == "adam" else None,
            average=architecture.pack(start.predicting) if is_averaged else None,
        )
        live = architecture.network(self.weights)
        self.network = architecture.network(self.state.average) if is_averaged else live
        self.kept = architecture.pack()

        step_work = architecture.row_work * recipe.batches.size + architecture.n_parameters * UPDATE_ROWS
        if isinstance(examples.X, SparseRows):
            step_work -= architecture.sizes[0] * architecture.sizes[1] * recipe.batches.size
        epoch_work = step_work * examples.n_rows / recipe.batches.size
        useful = min(step_work / STEP_WORK_PER_THREAD, epoch_work / EPOCH_WORK_PER_THREAD)
        self._thread_limit = partial(thread_limit, n_threads, useful)
        self._cores = core_share.get()()
        self.governor = Governor(self._thread_limit(), start_on_one=step_work < SURELY_PARALLEL_STEP_WORK)
        self.trainer = _core.engine(architecture.dtype).Trainer(live, examples, recipe, self.state)

    def run_epoch(self, epoch: int, rate: float, deadline: float = float("inf")) -> tuple[float, int]:
        """Returns the mean objective and the rows that it took, which are fewer than all if time ran out."""
        if (cores := core_share.get()()) != self._cores:
            self._cores, self.governor = cores, Governor(self._thread_limit(), start_on_one=True)
        trainer, governor = self.trainer, self.governor
        rows = 0
        now = perf_counter()
        while True:
            raise_if_cancelled()
            started = now
            taken = trainer.run(epoch, rate, governor.run_seconds, governor.threads)
            now = perf_counter()
            governor.report(taken, now - started)
            rows += taken
            if not trainer.in_epoch or now >= deadline:
                return trainer.take_loss() / rows, rows

    def keep(self) -> None:
        """Remembers the weights that now predict."""
        self.kept.copy_from(self.network.weights)

    def checkpoint(self, rewind: bool) -> Checkpoint:
        """The present state, or with ``rewind`` that of the kept weights and the present moments."""
        first, second, average = (None if part is None else part.arrays() for part in self.state[1:])
        weights = (self.kept if rewind else self.weights).arrays()
        return Checkpoint(
            self.start.seed, weights, None if rewind else average, self.solver, first, second, self.trainer.steps
        )
