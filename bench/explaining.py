"""``explain`` beside shap's explainers, on default models of scikit-learn's tables with 10 columns."""

import numpy as np

from bench.harness import best_seconds, in_process, print_machine, print_table, seconds_of

ROWS, EXACT_ROWS, BACKGROUND = 20, 10, 100


def measure(name):
    import shap
    from sklearn import datasets

    from fastmlp import MLPClassifier, MLPRegressor

    X, y = {
        "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
        "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
        "Friedman 1": lambda: datasets.make_friedman1(5000, noise=1, random_state=0),
        "three clustered classes": lambda: datasets.make_classification(
            5000, 10, n_informative=8, n_classes=3, random_state=0
        ),
    }[name]()
    order = np.random.default_rng(0).permutation(len(X))
    X, y = X[order, :10], y[order]
    is_classes = len(np.unique(y)) < 10
    model = (MLPClassifier if is_classes else MLPRegressor)(random_state=0).fit(X[ROWS:], y[ROWS:])
    predict = model.predict_proba if is_classes else model.predict
    rows, background = X[:ROWS], X[-BACKGROUND:]

    exact = shap.ExactExplainer(predict, background)(rows[:EXACT_ROWS], silent=True).values
    peer = shap.PermutationExplainer(predict, background, seed=0)
    theirs = peer(rows[:EXACT_ROWS], silent=True).values  # which also compiles it
    ours = model.explain(rows[:EXACT_ROWS], background, random_state=0).values
    their_seconds = seconds_of(lambda: peer(rows, silent=True))
    our_seconds = best_seconds(lambda: model.explain(rows, background))
    return {
        "Table": name,
        "Error": f"{np.abs(ours - exact).mean() / np.abs(exact).mean():.1%}",
        "shap's error": f"{np.abs(theirs - exact).mean() / np.abs(exact).mean():.1%}",
        "ms a row": f"{1e3 * our_seconds / ROWS:.1f}",
        "shap's ms": f"{1e3 * their_seconds / ROWS:.0f}",
        "Speed-up": f"{their_seconds / our_seconds:.0f}",
    }


def measure_all():
    return [measure(name) for name in ("diabetes", "breast cancer", "Friedman 1", "three clustered classes")]


if __name__ == "__main__":
    print_machine()
    print_table(in_process(measure_all))
