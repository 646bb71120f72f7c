"""The dense kernel, for binned features with few levels."""

from typing import Any

import numpy as np

from cohortaudit.core.cells import Cells, Floats, Ints
from cohortaudit.core.game import Value, coefficients, settle


def cube(cells: Cells, totals: Floats, targets: Ints, value: Value) -> tuple[Floats, Floats]:
    """Exact attributions from a cube that has an extra "any" level on each axis.

    Each entry of the cube is one cohort. Totals are summed up into the "any" levels, turned into
    c(|u|) v(u), and folded back down onto the cells. Time and memory: prod(levels + 1) per lane.
    """
    levels, d, lanes = cells.levels, cells.features, totals.shape[2]
    shape = [count + 1 for count in levels]
    occupied = np.ravel_multi_index(tuple(cells.codes), shape)
    weights, sums = (_sum_up(totals[:, side], occupied, levels) for side in (0, 1))
    terms = value.of(weights, sums, out=sums)
    del weights, sums
    _weigh(terms, levels)

    codes = cells.codes if len(targets) == cells.count else cells.codes[:, targets]
    position = np.ravel_multi_index(tuple(codes), levels)
    without = np.empty((d, len(targets), lanes))
    for j in range(d):
        # The axes before j are already folded, so the "any" slice of j holds every set that lacks j.
        lacking = terms[(*[slice(None)] * j, slice(-1, None))].copy()
        for later in range(j + 1, d):
            lacking = _fold(lacking, later)
        spread = np.broadcast_to(-lacking, (*levels, lanes)).reshape(-1, lanes)
        spread.take(position, axis=0, out=without[j], mode="clip")
        if j < d - 1:
            terms = _fold(terms, j)
    full = totals if len(targets) == cells.count else totals[targets]
    return settle(without, value.gain(totals, full)), full


def _sum_up(values: Floats, occupied: Ints, levels: list[int]) -> Floats:
    table = np.zeros((*(count + 1 for count in levels), values.shape[1]))
    table.reshape(-1, values.shape[1])[occupied] = values
    for axis in reversed(range(len(levels))):
        real: list[Any] = [slice(count) for count in levels[:axis]]
        table[(*real, slice(-1))].sum(axis=axis, out=table[(*real, -1)])
    return table


def _weigh(terms: Floats, levels: list[int]) -> None:
    """Multiply each entry by c(number of axes that are not "any"), without a cube of coefficients."""

    def sizes(counts: list[int]) -> Ints:
        size = np.zeros(1, np.int8)
        for count in counts:
            size = (size[:, None] + (np.arange(count + 1) < count)).ravel()
        return size

    split = len(levels) // 3
    outer, inner = sizes(levels[:split]), sizes(levels[split:])
    table = coefficients(len(levels))
    factors = [table[inner + size][:, None] for size in range(split + 1)]
    for block, size in zip(terms.reshape(len(outer), len(inner), -1), outer, strict=True):
        block *= factors[size]


def _fold(table: Floats, axis: int) -> Floats:
    """Add an axis's "any" level to its real levels, in place, and drop it."""
    before = [slice(None)] * axis
    real = table[(*before, slice(-1))]
    real += table[(*before, slice(-1, None))].copy()
    return real
