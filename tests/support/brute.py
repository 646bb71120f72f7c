"""Cohort Shapley straight from its definition, sharing no code with the product."""

from fractions import Fraction
from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd


def mean(values, weights):
    return np.average(values, weights=weights)


def shapley(similar, values, weights=None, statistic=mean, targets=None):
    """`similar[j][t]` marks the rows that are similar to t on feature j. NaN is outside the subset."""
    d, member = len(similar), ~np.isnan(values)
    weights = np.ones(len(values)) if weights is None else weights
    targets = range(len(values)) if targets is None else targets
    result = np.full((len(targets), d), np.nan)
    for out, t in zip(result, targets, strict=True):
        if not member[t]:
            continue
        value = {}
        for subset in (u for size in range(d + 1) for u in combinations(range(d), size)):
            cohort = np.all([member, *(similar[j][t] for j in subset)], axis=0)
            value[frozenset(subset)] = statistic(values[cohort], weights[cohort])
        for j in range(d):
            out[j] = sum(
                factorial(len(u)) * factorial(d - len(u) - 1) / factorial(d) * (value[u | {j}] - value[u])
                for u in value
                if j not in u
            )
    return result


def similar(column, rule):
    """The matrix of a resolved rule, in exact decimal arithmetic."""

    def alike(t, i):
        if pd.isna(t) or pd.isna(i):
            return pd.isna(t) and pd.isna(i)
        if rule["kind"] == "bins":
            return all((t >= edge) == (i >= edge) for edge in rule["edges"])
        if rule["kind"] == "categories":
            return t == i or any(t in values and i in values for values in rule["groups"].values())
        if rule["kind"] == "exact":
            return t == i
        t, i, delta = (Fraction(str(number)) for number in (t, i, rule["delta"]))
        return abs(i - t) <= delta * (abs(t) if rule["kind"] == "relative" else 1)

    return np.array([[alike(t, i) for i in column] for t in column])


def similarities(frame, spec):
    return [
        np.all(
            [similar(frame[c["column"]], c["similarity"]) for c in feature.get("columns", [feature])], axis=0
        )
        for feature in spec.plain()["features"]
    ]


def response(name, p, y):
    known = ~np.isnan(y)
    values, member = {
        "prediction": (p, np.ones(len(p), bool)),
        "outcome": (y, known),
        "residual": (y - p, known),
        "false_positive": ((y == 0) & (p == 1), known),
        "false_negative": ((y == 1) & (p == 0), known),
        "false_positive_rate": (p, y == 0),
        "false_negative_rate": (1 - p, y == 1),
    }[name]
    return np.where(member, values, np.nan)
