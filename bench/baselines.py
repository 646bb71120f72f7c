"""Plain ways to compute cohort Shapley. Each is timed on a sample of its work, and scaled up.

They are handed ready-made levels, so only the product pays for reading and binning the table.
"""

import time
from math import comb

import numpy as np
import pandas as pd


def scaled(step, sample, total):
    """The faster of two passes over the sample, scaled up."""
    best = np.inf
    for _ in range(2):
        began = time.perf_counter()
        for item in sample:
            step(item)
        best = min(best, time.perf_counter() - began)
    return best * total / len(sample)


def signed_weights(d):
    """Each subset's weight in each feature's Shapley value, shape (features, subsets)."""
    subsets = np.arange(2**d)
    w = np.array([1 / (d * comb(d - 1, k)) for k in range(d)] + [0])
    size = np.bitwise_count(subsets).astype(int)
    return np.array([np.where(subsets >> j & 1, w[size - 1], -w[size]) for j in range(d)])


def per_row(codes, y):
    """A boolean cohort mask for each row and subset."""
    d, n = codes.shape
    weights = signed_weights(d)
    subsets = [[j for j in range(d) if subset >> j & 1] for subset in range(2**d)]

    def one(t):
        similar = codes == codes[:, [t]]
        return weights @ [y[similar[subset].all(axis=0)].mean() for subset in subsets]

    return scaled(one, range(0, n, n // 500), n)


def group_by(codes, y):
    """A pandas groupby().transform("mean") for each subset. Adding up the Shapley terms is not counted."""
    d = len(codes)
    frame = pd.DataFrame(dict(enumerate(codes))).assign(y=y)
    subsets = np.random.default_rng(0).choice(np.arange(1, 2**d), max(40, 10**7 // len(y)), replace=False)

    def one(subset):
        return frame.groupby([j for j in range(d) if subset >> j & 1], sort=False)["y"].transform("mean")

    return scaled(one, subsets, 2**d)


def numpy_masks(columns, y, fraction):
    """For one target at a time: a bit mask per row, a histogram of masks, and superset sums."""
    d, n = columns.shape
    widths, weights = fraction * np.ptp(columns, axis=1), signed_weights(d)

    def one(t):
        mask = np.zeros(n, np.uint16)
        for j in range(d):
            mask |= (np.abs(columns[j] - columns[j, t]) <= widths[j]) * np.uint16(1 << j)
        table = np.array([np.bincount(mask, minlength=2**d), np.bincount(mask, y, 2**d)])
        for j in range(d):
            halves = table.reshape(-1, 2, 1 << j)
            halves[:, 0] += halves[:, 1]
        return weights @ (table[1] / table[0])

    return scaled(one, range(0, n, n // 1000), n)


def numpy_refinement(codes, y, orders):
    """Refine all rows along each order with bincount."""
    d, n = codes.shape
    rng, total, levels = np.random.default_rng(0), np.zeros((d, n)), codes.max() + 1

    def one(_):
        block, before = np.zeros(n, np.int64), y.mean()
        for j in rng.permutation(d):
            key = block * levels + codes[j]
            sizes = np.bincount(key)
            after = np.bincount(key, y)[key] / sizes[key]
            total[j] += after - before
            block, before = (np.cumsum(sizes > 0) - 1)[key], after

    return scaled(one, range(50), orders)
