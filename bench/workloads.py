"""The tables that are timed."""

import numpy as np
import pandas as pd

BINNED = {"kind": "quantiles", "count": 4}
WINDOWS = {"kind": "range_fraction", "fraction": 0.1}


def synthetic(rows, columns, similarity):
    """Columns that share a normal factor. The prediction is whether four of them and noise sum above 0."""
    rng = np.random.default_rng(0)
    shared = 0.6 * rng.normal(size=rows)
    frame = pd.DataFrame({f"x{j}": shared + 0.8 * rng.normal(size=rows) for j in range(columns)})
    spec = {
        "prediction": {"column": "p"},
        "features": [{"column": name, "similarity": similarity} for name in frame],
        "method": {"kind": "exact"},
    }
    frame["p"] = (frame.iloc[:, :4].sum(axis=1) + rng.normal(size=rows) > 0).astype(int)
    return frame, spec


def compas_sized():
    """5,278 rows of five features with COMPAS's numbers of levels, three of them text and two protected."""
    frame, spec = synthetic(5278, 5, {"kind": "exact"})
    for name, labels in (("x1", ["F", "M"]), ("x3", ["Black", "White"]), ("x4", ["Female", "Male"])):
        frame[name] = np.where(frame[name] > 0, *labels)
    for j, edges in ((0, [-0.8, -0.2, 0.4, 1.0]), (2, [-0.7, 0.8])):
        spec["features"][j] = {"column": f"x{j}", "similarity": {"kind": "bins", "edges": edges}}
    return frame, spec | {"protected": [{"column": "x3"}, {"column": "x4"}]}


def codes(frame, spec):
    """Each binned feature's levels, for the baselines."""
    columns = []
    for feature in spec["features"]:
        column, similarity = frame[feature["column"]], feature["similarity"]
        if similarity["kind"] == "quantiles":
            column = pd.qcut(column, similarity["count"], labels=False)
        elif similarity["kind"] == "bins":
            column = pd.Series(np.digitize(column, similarity["edges"]))
        columns.append(pd.factorize(column)[0])
    return np.array(columns)
