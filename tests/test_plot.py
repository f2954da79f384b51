import matplotlib.pyplot as plt
import numpy as np
import pytest

from fastmlp import MLPClassifier, MLPRegressor, MLPSearch, plot
from tests.data import mixed_frame, regression
from tests.explaining.models import QUICK, fitted, predictions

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


def labels_of(ax):
    ax.figure.canvas.draw()
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("name", ["ensemble", "search", "sparse", "old classifier_ensemble"])
@pytest.mark.parametrize("draw", [plot.learning_curves, plot.weights, plot.importances])
def test_any_model_can_be_drawn_with_labelled_axes(draw, name):
    ax = plt.gca()
    assert draw(fitted(name)[0], ax=ax) is ax
    assert labels_of(ax) and ax.get_xlabel() and ax.get_ylabel()


def test_an_ensemble_shows_each_member():
    model = fitted("ensemble")[0]
    curves = [list(line.get_ydata()) for line in plot.learning_curves(model).lines]
    assert all(member.validation_loss_curve_ in curves for member in model.estimators_)
    shown = plot.weights(model, layer=1, member=1).images[0].get_array()
    np.testing.assert_array_equal(shown, model.estimators_[1].coefs_[1])


def test_importances_are_sorted_and_the_rest_are_summed():
    model, frame = fitted("frame")
    ax, order = plot.importances(model, max_columns=4), np.argsort(-model.feature_importances_)
    assert labels_of(ax) == [*frame.columns[order[:3]], "5 other columns"]
    widths = [bar.get_width() for bar in ax.patches]
    assert widths[:3] == list(model.feature_importances_[order[:3]]) and sum(widths) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "output", "position"),
    [("frame", None, 0), ("binary", None, 1), ("words", "middle", 2), ("plain sparse", 0, 0), ("quantiles", 4, 4)],
)
def test_an_explanation_leads_from_the_background_to_the_prediction(name, output, position):
    model, X = fitted(name)
    ax = plot.explanation(model.explain(X[:3], X[:9]), row=2, output=output, max_columns=5)
    first, *_, last = ax.patches
    assert first.get_x() + first.get_width() == pytest.approx(predictions(model, X[2:3]).flat[position])
    assert last.get_x() == pytest.approx(predictions(model, X[:9]).mean(axis=0).flat[position], rel=1e-5)
    assert len(labels_of(ax)) == 5


def test_names_labels_and_classes_stay_text():
    frame, y = mixed_frame()
    text = r"$\broken{$"
    frame = frame.rename(columns={"colour": text}).assign(flag=np.where(frame["flag"], text, "no"))
    model = MLPClassifier((4,), **QUICK).fit(frame, np.where(y > 1, text, "$"))
    assert text in labels_of(plot.importances(model))
    ax = plot.explanation(model.explain(frame[frame["flag"] == text][:1], frame[:5]))
    assert f"flag = {text}" in labels_of(ax) and text in ax.get_xlabel()


def test_bad_arguments_are_named():
    model, frame = fitted("words")
    explanation = model.explain(frame[:2], frame[:5])
    for draw, subject, options, cause in [
        (plot.explanation, explanation, {"row": 2}, "row is 2"),
        (plot.explanation, explanation, {"output": "huge"}, "the classes are"),
        (plot.explanation, explanation, {"output": 3}, "3 output"),
        (plot.explanation, model, {}, "result of a model's explain"),
        (plot.importances, model, {"max_columns": 0}, "max_columns"),
        (plot.importances, frame, {}, "model must be"),
        (plot.importances, MLPRegressor(), {}, "not fitted"),
        (plot.learning_curves, MLPSearch(MLPRegressor()), {}, "not fitted"),
        (plot.weights, model, {"member": 1}, "1 member"),
        (plot.search, model, {}, "must be an MLPSearch"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            draw(subject, **options)
    assert not plt.get_fignums()
