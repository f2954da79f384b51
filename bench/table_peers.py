"""Other libraries' default models for a raw table, on one thread."""

from dataclasses import replace

import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def text_columns(X):
    return list(X.select_dtypes(exclude=["number", "bool"]).columns)


def date_columns(X):
    return [name for name in text_columns(X) if X[name].dropna().astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all()]


def dates_as_numbers(X, names):
    """Each date becomes the day, the weekday and the day of the year."""
    for name in names:
        dates = pd.to_datetime(X[name])
        parts = {"weekday": dates.dt.weekday, "day_of_year": dates.dt.dayofyear}
        X = X.assign(**{name: (dates - pd.Timestamp(0)).dt.days}, **{f"{name}_{k}": v for k, v in parts.items()})
    return X


def with_dates(peer):
    def make(table, seed):
        step = FunctionTransformer(dates_as_numbers, kw_args={"names": date_columns(table.X)})
        return make_pipeline(step, peer(replace(table, X=step.transform(table.X)), seed))

    return make


def name_missing_text(X):
    return X.assign(**{name: X[name].fillna("missing").astype(object) for name in text_columns(X)})


def scale_and_encode():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def sklearn_mlp(table, seed):
    if table.is_classification:
        return make_pipeline(scale_and_encode(), MLPClassifier(random_state=seed))
    network = TransformedTargetRegressor(MLPRegressor(random_state=seed), transformer=StandardScaler())
    return make_pipeline(scale_and_encode(), network)


def catboost(table, seed):
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = (CatBoostClassifier if table.is_classification else CatBoostRegressor)(
        cat_features=text_columns(table.X), thread_count=1, random_seed=seed, verbose=0, allow_writing_files=False
    )
    return make_pipeline(FunctionTransformer(name_missing_text), model)


def lightgbm(table, seed):
    from lightgbm import LGBMClassifier, LGBMRegressor

    labels = dict.fromkeys(text_columns(table.X), "category")
    # LightGBM refuses some characters in a column's name.
    prepare = FunctionTransformer(lambda X: X.astype(labels).set_axis(range(X.shape[1]), axis=1))
    model = (LGBMClassifier if table.is_classification else LGBMRegressor)(n_jobs=1, random_state=seed, verbose=-1)
    return make_pipeline(prepare, model)


def realmlp(table, seed):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    # RealMLP refuses missing numbers.
    fill = make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = (RealMLP_TD_Classifier if table.is_classification else RealMLP_TD_Regressor)(
        device="cpu", n_threads=1, random_state=seed, verbosity=0
    )
    return make_pipeline(fill, FunctionTransformer(name_missing_text), model)


PEERS = {
    name: with_dates(peer)
    for name, peer in {"catboost": catboost, "lightgbm": lightgbm, "sklearn": sklearn_mlp, "realmlp": realmlp}.items()
}
