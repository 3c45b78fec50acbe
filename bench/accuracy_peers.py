"""The peers of the accuracy benchmark, at their default settings, on one thread.

The peers are told what duckbayes must detect: which columns hold codes, timestamps or text.
"""

import numpy as np
import pandas as pd
from accuracy_sets import LABEL, DataSet, Method
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

CODE_COLUMNS = {
    "amazon-access": [
        *("RESOURCE", "MGR_ID", "ROLE_ROLLUP_1", "ROLE_ROLLUP_2", "ROLE_DEPTNAME"),
        *("ROLE_TITLE", "ROLE_FAMILY_DESC", "ROLE_FAMILY", "ROLE_CODE"),
    ],
    "flight-delay": ["flight"],
    "movie-rating": ["movieId", "userId"],
    "rodents": ["plot_id"],
    "wages": ["occ10"],
}
DATETIME_COLUMNS = {
    "bike-demand": ["started_at"],
    "bird-strikes": ["date"],
    "email-spam": ["time"],
    "flight-delay": ["time_hour"],
    "hotel-room": ["arrival_date"],
}
TEXT_COLUMNS = {"banking77": "text", "pricerunner": "title", "trec": "question", "waimai-zh": "review"}

# A token is one Chinese character, or a run of other word characters.
_TOKEN_PATTERN = r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+"
_INVERSE_PENALTY = 10  # scikit-learn's default of 1 underfits TF-IDF rows, which have unit length.
# CatBoost's run time grows with classes times categorical columns. Above this product, it one-hot encodes the columns.
_MAX_TARGET_STATISTICS = 100


def build_features(data_set: DataSet, training: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training and test features: numbers as floats, timestamps as their parts, the rest as categories."""
    records = pd.concat([training.drop(columns=LABEL), test]).dropna(axis="columns", how="all")
    columns = []
    for name, strings in records.items():
        numbers = pd.to_numeric(strings, errors="coerce")
        if name in DATETIME_COLUMNS.get(data_set.name, ()):
            timestamps = pd.to_datetime(strings, utc=True)
            parts = [getattr(timestamps.dt, part) for part in ("hour", "day_of_week", "month", "year")]
            columns += [part.astype(float) for part in (*parts, (timestamps - timestamps.min()).dt.days)]
        elif numbers.count() == strings.count() and name not in CODE_COLUMNS.get(data_set.name, ()):
            columns.append(numbers.astype(float))
        else:
            columns.append(strings.fillna("").astype("category"))
    features = pd.DataFrame(
        {f"x{index}": column for index, column in enumerate(columns)}
    )  # LightGBM refuses some names.
    return features.iloc[: len(training)], features.iloc[len(training) :]


def predict_catboost(data_set: DataSet, training: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    training_features, test_features = build_features(data_set, training, test)
    categorical_columns = list(training_features.select_dtypes("category"))
    model = CatBoostClassifier(cat_features=categorical_columns, thread_count=1, verbose=0, allow_writing_files=False)
    class_count = training[LABEL].nunique()
    if class_count > 2 and class_count * len(categorical_columns) > _MAX_TARGET_STATISTICS:
        model.set_params(one_hot_max_size=255)
    model.fit(training_features, training[LABEL])
    return pd.DataFrame(model.predict_proba(test_features, thread_count=1), columns=model.classes_)


def predict_lightgbm(data_set: DataSet, training: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    training_features, test_features = build_features(data_set, training, test)
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(training_features, training[LABEL])
    return pd.DataFrame(model.predict_proba(test_features), columns=model.classes_)


def predict_multinomial(data_set: DataSet, training: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    vectorizer = CountVectorizer(token_pattern=_TOKEN_PATTERN)
    return _predict_text(vectorizer, MultinomialNB(), data_set, training, test)


def predict_tfidf_logistic(data_set: DataSet, training: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    vectorizer = TfidfVectorizer(token_pattern=_TOKEN_PATTERN, ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32)
    return _predict_text(vectorizer, LogisticRegression(C=_INVERSE_PENALTY, max_iter=1_000), data_set, training, test)


def _predict_text(
    vectorizer: CountVectorizer, classifier: object, data_set: DataSet, training: pd.DataFrame, test: pd.DataFrame
) -> pd.DataFrame:
    """Return the probabilities of classifier on the vectorized text column and the other columns one-hot encoded."""
    transformer = make_column_transformer(
        (vectorizer, TEXT_COLUMNS[data_set.name]), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    model = make_pipeline(transformer, classifier).fit(training.drop(columns=LABEL).fillna(""), training[LABEL])
    return pd.DataFrame(model.predict_proba(test.fillna("")), columns=model.classes_)


TABLE_PEERS: dict[str, Method] = {"CatBoost": predict_catboost, "LightGBM": predict_lightgbm}
TEXT_PEERS: dict[str, Method] = {"TF-IDF logistic": predict_tfidf_logistic, "MultinomialNB": predict_multinomial}
