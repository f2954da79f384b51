"""Other libraries' default models for a raw table, on one thread."""

from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def text_columns(X):
    return list(X.select_dtypes(exclude=["number", "bool"]).columns)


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


PEERS = {"sklearn": sklearn_mlp, "catboost": catboost, "realmlp": realmlp}
