from html import escape

import pytest
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from fastmlp import MLPEnsembleRegressor, MLPRegressor
from tests.data import mixed_frame
from tests.explaining.models import QUICK, fitted

MARKUP = "<img src=x>&"


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: MLPEnsembleRegressor(model, n_estimators=2)])
def test_it_shows_columns_settings_and_the_stop_with_users_text_escaped(wrap):
    frame, y = mixed_frame()
    model = wrap(MLPRegressor((4,), categorical_features=[MARKUP], **QUICK))
    html = model.fit(frame.rename(columns={"count": MARKUP}), y)._repr_html_()
    assert "<img" not in html and f"<td>{escape(MARKUP)}</td><td>category</td>" in html
    assert "<td>random_state</td>" in html and "after 6 epochs, because it had run its full number" in html
    assert model._repr_mimebundle_() == {"text/plain": repr(model), "text/html": html}


def test_it_shows_what_auto_became():
    model = fitted("frame")[0]
    became = model.resolved_params_["dropout"]
    assert f"<td>dropout</td><td>&#x27;auto&#x27;</td><td>{became!r}</td>" in model._repr_html_()


def test_scikit_learns_own_views_remain():
    assert "sk-" in MLPRegressor()._repr_html_()
    model = fitted("frame")[0]
    assert "MLPRegressor" in make_pipeline(model)._repr_html_()
    with config_context(display="text"):
        assert not hasattr(model, "_repr_html_") and list(model._repr_mimebundle_()) == ["text/plain"]
