"""What every kernel shares: the value of a cohort and the Shapley weights.

A kernel solves many games at once. `totals` has shape (cells, 2, lanes): in each lane a cell's weight,
then its weighted response. A lane is one response under one set of row weights. A kernel returns
attributions (features, targets, lanes) and the totals of each target's full cohort (targets, 2, lanes).
A target with no weight in a lane gets meaningless attributions there, possibly NaN.

With d features, w(k) = k!(d - k - 1)!/d! and c(k) = w(k - 1) + w(k),

    phi_j = K + sum of c(|u|) v(u) over the sets u that hold j,

where K is the same for every feature and so follows from efficiency. Kernels compute the sums alone.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from cohortaudit.core.cells import Floats

MEAN, SQUARE, BELOW = 0, 1, 2
TIE = 1e-12


@dataclass(frozen=True)
class Value:
    """A cohort's value as a function of its mean m.

    MEAN is m and SQUARE is m squared. BELOW is 1 where m < level, a half where they tie, else 0: summed
    over the steps of a distribution function, it gives a quantile.
    """

    kind: int = MEAN
    level: float = 0.0

    def of(self, weights: Floats, sums: Floats, out: Floats | None = None) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            mean: Floats = np.divide(sums, weights, out=out)
        if self.kind == SQUARE:
            mean *= mean
        elif self.kind == BELOW:
            mean[...] = 0.5 * (mean < self.level - TIE) + 0.5 * (mean < self.level + TIE)
        return mean

    def gain(self, totals: Floats, full: Floats) -> Floats:
        """v(all features) - v(no feature), shape (targets, lanes)."""
        everyone = totals.sum(axis=0)
        gain: Floats = self.of(full[:, 0], full[:, 1]) - self.of(everyone[0], everyone[1])
        return gain


def coefficients(features: int) -> Floats:
    """c(k) for k = 0..d."""
    w = [1 / (features * comb(features - 1, k)) for k in range(features)]
    return np.convolve(w, np.ones(2))


def settle(sums: Floats, gain: Floats | float) -> Floats:
    """Add, in place, the constant that makes each target's attributions sum to `gain`."""
    sums += (gain - sums.sum(axis=0)) / len(sums)
    return sums
