"""scikit-learn models of the example data, each as a Python function and as ONNX."""

import base64
from functools import cache

import numpy as np
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from app import lending

NUMBERS = ["income", "debt_ratio", "credit_years"]


@cache
def forest():
    frame = lending.applications()
    matrix = frame[NUMBERS].to_numpy(np.float32)
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(matrix, frame.approved)
    return lambda rows: model.predict_proba(rows[NUMBERS].to_numpy(np.float32))[:, 1], to_onnx(
        model, matrix[:1]
    )


@cache
def pipeline():
    frame = lending.applications()
    inputs = frame[["debt_ratio", "district"]].astype({"debt_ratio": np.float32, "district": object})
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["district"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(inputs, frame.approved)
    return lambda rows: model.predict_proba(rows)[:, 1], to_onnx(model, inputs[:1])


def as_request(model, **more):
    return {"kind": "onnx", "data": base64.b64encode(model.SerializeToString()).decode(), **more}
