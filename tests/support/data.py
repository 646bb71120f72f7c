"""Tables and specs that several tests use."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

NUMERIC_RULES = [
    {"kind": "exact"},
    {"kind": "bins", "edges": [0.0, 0.3]},
    {"kind": "quantiles", "count": 3},
    {"kind": "equal_width", "count": 3},
    {"kind": "within", "delta": 0.1},
    {"kind": "relative", "delta": 0.5},
    {"kind": "range_fraction", "fraction": 0.25, "trim": 10},
    None,
]
TEXT_RULES = [None, {"kind": "categories", "groups": {"ab": ["a", "b"]}}]


def spec_for(*features, **more):
    listed = [{"column": feature} if isinstance(feature, str) else feature for feature in features]
    return {"prediction": {"column": "p"}, "features": listed, **more}


def running_example(impossible=False):
    """The paper's Table 2."""
    frame = pd.DataFrame(product([0, 1], repeat=3), columns=["x1", "x2", "x3"])
    frame["f1"], frame["f2"] = frame.x1 - 2 * frame.x2, frame.x1 * frame.x2 * (1 - frame.x3)
    return frame.drop(index=6) if impossible else frame


def correlated(rows, columns, seed=0, similarity=None):
    """Columns that share a factor, a prediction from the first few, and a protected column g."""
    rng = np.random.default_rng(seed)
    z = 0.6 * rng.normal(size=(rows, 1)) + 0.8 * rng.normal(size=(rows, columns))
    frame = pd.DataFrame(z.round(4), columns=[f"x{j}" for j in range(columns)])
    features = [
        {"column": name, "similarity": similarity or {"kind": "quantiles", "count": 3}} for name in frame
    ]
    frame = frame.assign(
        p=(z[:, :4].sum(axis=1) + rng.normal(size=rows) > 0).astype(int),
        g=np.where(z[:, 0] + rng.normal(size=rows) > 0.5, "a", "b"),
    )
    return frame, spec_for(*features, protected=[{"column": "g"}])


@st.composite
def cases(draw, binary=None):
    """A small table with ties and gaps, and a spec that mixes every kind of similarity."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(1, 18))

    def gappy(values):
        return pd.Series(values).where(rng.random(n) > 0.15)

    columns, features = {}, []
    for j in range(draw(st.integers(1, 4))):
        text = draw(st.integers(0, 3)) == 0
        columns[f"x{j}"] = gappy(rng.choice(list("abcd"), n) if text else rng.integers(-3, 7, n) / 10)
        features.append(
            {"column": f"x{j}", "similarity": draw(st.sampled_from(TEXT_RULES if text else NUMERIC_RULES))}
        )
    if len(features) > 1 and draw(st.booleans()):
        features = [{"name": "both", "columns": features[:2]}, *features[2:]]
    binary = draw(st.booleans()) if binary is None else binary
    p, y = rng.integers(0, 2, (2, n)) if binary else rng.integers(0, 12, (2, n)) + 0.5
    frame = pd.DataFrame(columns | {"p": p, "y": gappy(y), "g": gappy(rng.choice(["u", "v"], n)), "w": 1.0})
    spec = spec_for(*features, outcome={"column": "y"}, protected=[{"column": "g"}], method={"kind": "exact"})
    if draw(st.booleans()):
        frame["w"], spec["weight_column"] = rng.integers(1, 40, n) / 8, "w"
    return frame, spec


def group(document, **key):
    return next(found for found in document["groups"] if found["key"] == key)


def values(attributions):
    return {name: found["value"] for name, found in attributions.items()}


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


def assert_expected(expected, groups, row_of):
    """Hold an audit to one of the files in ../shared/expected."""
    for entry in expected["groups"]:
        found = group(groups, **entry["key"])
        assert found["size"] == entry["size"]
        for name, attributions in entry["mean_attributions"].items():
            assert values(found["responses"][name]["attributions"]) == pytest.approx(attributions, abs=1e-9)
    for row_id, responses in expected["rows"].items():
        row = row_of(row_id)
        for name, attributions in responses.items():
            found = row["responses"][name]
            assert (
                found is None
                if attributions is None
                else values(found["attributions"]) == pytest.approx(attributions, abs=1e-9)
            )
