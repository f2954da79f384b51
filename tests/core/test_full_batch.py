import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmlp import _core
from fastmlp._core.records import SOLVERS, Batches, Examples, Noise, Optimiser, OptimiserState, Penalties, Recipe
from tests.core.tables import network_of

pytestmark = pytest.mark.usefixtures("isa")


def test_float32_sums_the_loss_and_gradient_of_many_rows_without_losing_digits(rng):
    X = rng.integers(1, 4, (1_000_000, 2)).astype(np.float32)
    y = np.full((len(X), 1), 0.3, np.float32)
    network = network_of([np.ones((2, 1)), np.zeros(1)], None, "float32")
    recipe = Recipe(Batches(64, False), Optimiser(SOLVERS.index("lbfgs")), Penalties((0,), (0,)), Noise(0, ()))
    trainer = _core.engine().Trainer(network, Examples(X, y), recipe, OptimiserState(0, None, None, None))
    assert trainer.run(0, 0.0, np.inf, 1) == len(X)

    errors = X.sum(axis=1, dtype=float) - y[:, 0]
    assert trainer.take_loss() == pytest.approx(np.sum(errors**2) / 2, rel=3e-7)
    coefs, intercepts = trainer.gradient.arrays()
    assert_allclose([*coefs[:, 0], *intercepts], [*(errors @ X / len(X)), errors.mean()], rtol=3e-7)
