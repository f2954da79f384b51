import matplotlib.pyplot as plt
import numpy as np
import pytest

from fastmlp import MLPRegressor, MLPSearch, plot
from tests.data import mixed_frame, regression

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_learning_curves_mark_the_best_epoch():
    model, ax = MLPRegressor((16,), random_state=0).fit(*regression()), plt.gca()
    assert plot.learning_curves(model, ax) is ax
    assert list(ax.lines[2].get_ydata()) == model.validation_loss_curve_
    assert ax.lines[3].get_xdata()[0] == model.best_iteration_ + 1


def test_weights_show_zeros_and_keep_column_names_as_text():
    frame, y = mixed_frame()
    name = r"$\broken{ cost$"
    model = MLPRegressor((16,), l1=1.0, random_state=0).fit(frame.rename(columns={"size": name}), y)
    ax = plot.weights(model)
    ax.figure.canvas.draw()
    assert name in [label.get_text() for label in ax.get_yticklabels()]
    assert ax.images[0].get_array().mask.sum() == np.sum(model.coefs_[0] == 0) > 0


def test_search_has_a_panel_for_each_hyperparameter():
    search = MLPSearch(MLPRegressor(max_iter=2, n_iter_no_change=None), n_trials=5, random_state=0).fit(*regression())
    ax = plot.search(search)
    ax.figure.canvas.draw()
    assert [panel.get_xlabel() for panel in ax.child_axes] == sorted(search.best_params_)
    points = plot.search(search, param="dropout").collections[0].get_offsets()
    assert list(points[:, 1]) == list(search.cv_results_["mean_test_score"])
