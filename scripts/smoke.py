"""Trains a model with an installed fastmlp. An argument is text that ``show_config`` must print."""

import contextlib
import io
import sys

from sklearn.datasets import load_wine

import fastmlp

X, y = load_wine(return_X_y=True)
accuracy = fastmlp.MLPClassifier((32, 32), random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
with contextlib.redirect_stdout(io.StringIO()) as config:
    fastmlp.show_config()
print(f"{config.getvalue()}{'accuracy':>15}: {accuracy:.3f}")
assert "site-packages" in fastmlp.__file__, fastmlp.__file__
assert accuracy > 0.9
for text in sys.argv[1:]:
    assert text in config.getvalue(), text
