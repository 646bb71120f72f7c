"""Kernels that compare each target with every cell, and so serve any similarity."""

from typing import Any

import numpy as np

from cohortaudit.core.compiled.vectors import RUN, add, fill, kernel, load, mark, store, value_of

TILE = 16 * RUN
TABLE_FLOATS = 2**15


@kernel
def masks(
    windows: Any,
    totals: Any,
    targets: Any,
    factor: Any,
    bits: Any,
    value: Any,
    lanes: Any,
    out: Any,
    full: Any,
) -> None:
    """`pairs.pairs`, compiled. Writes minus the sum of c(|u|) v(u) over the sets that lack j.

    `windows` is `Cells.windows`, `factor` is c for each mask, and `bits` is each column's bit in a mask.
    Several targets share a tile of cells while it is in cache. Time per target: cells + d 2^d.
    """
    codes, low, high, feature = windows
    both = lanes + lanes
    (columns, count), size, d = codes.shape, len(factor), feature[-1] + 1
    runs = np.zeros(((count + RUN - 1) // RUN, columns, RUN), codes.dtype)
    for c in range(columns):
        for i in range(count):
            runs[i // RUN, c, i % RUN] = codes[c, i]
    together = max(2, min(16, TABLE_FLOATS // (size * len(both))))
    tables = np.empty((together, size * len(both)))
    terms = np.empty(size * len(lanes))
    mask = np.zeros((together, TILE), bits.dtype)
    lowest, span = np.zeros((together, columns), codes.dtype), np.zeros((together, columns), codes.dtype)
    for first in range(0, len(targets), together):
        block = targets[first : first + together]
        tables[:] = 0.0
        for b, target in enumerate(block):
            for c in range(columns):
                lowest[b, c], span[b, c] = low[c, target], high[c, target] - low[c, target]
        for start in range(0, count, TILE):
            length = min(TILE, count - start)
            for b in range(len(block)):
                own, least, reach = mask[b], lowest[b], span[b]
                for at in range(0, length, RUN):
                    mark(own, at, runs, (start + at) * columns, least, reach, bits)
            # Two targets at a time: additions to one table often wait for each other.
            for b in range(0, len(block), 2):
                left, right, into_left, into_right = mask[b], mask[b + 1], tables[b], tables[b + 1]
                for i in range(length):
                    cell = load(totals, start + i, both)
                    add(into_left, left[np.uint64(i)], cell)
                    add(into_right, right[np.uint64(i)], cell)
        for b in range(len(block)):
            table = tables[b]
            store(full, first + b, load(table, 0, both))
            for j in range(d):
                for base in range(0, size, 2 << j):
                    for m in range(base, base + (1 << j)):
                        add(table, m + (1 << j), load(table, m, both))
            for m in range(size):
                store(terms, m, value_of(table, m, value[0], value[1], lanes) * fill(factor[m], lanes))
            for j in range(d - 1, -1, -1):
                lacking = fill(0.0, lanes)
                for m in range(1 << j):
                    term = load(terms, m + (1 << j), lanes)
                    lacking = lacking - term
                    add(terms, m, term)
                store(out, j * len(targets) + first + b, lacking)


@kernel
def window_orders(
    windows: Any, totals: Any, targets: Any, orders: Any, value: Any, lanes: Any, out: Any, full: Any
) -> None:
    """Add each feature's marginal contribution along each order, narrowing a list of cells.

    Time per target and order: the sum of its cohorts' sizes, which is about twice the number of cells.
    """
    codes, low, high, feature = windows
    both = lanes + lanes
    count = codes.shape[1]
    start = np.searchsorted(feature, np.arange(feature[-1] + 2))
    members = np.empty(count, np.uint32)
    cohort = np.zeros(len(both))
    for i in range(count):
        add(cohort, 0, load(totals, i, both))
    baseline = value_of(cohort, 0, value[0], value[1], lanes)
    for order in orders:
        # Sorted on the first column, a target's first cohort is one run of cells.
        lead = start[order[0]]
        ranked = np.argsort(codes[lead], kind="mergesort").astype(np.uint32)
        keys = codes[lead][ranked]
        for t, target in enumerate(targets):
            source = ranked[
                np.searchsorted(keys, low[lead, target]) : np.searchsorted(keys, high[lead, target], "right")
            ]
            before = baseline
            for j in order:
                for c in range(start[j], start[j + 1]):
                    column, lowest, highest = codes[c], low[c, target], high[c, target]
                    kept = np.uint64(0)
                    for i in source:
                        members[kept] = i
                        kept += np.uint64((column[i] >= lowest) & (column[i] <= highest))
                    source = members[:kept]
                total = fill(0.0, both)
                for i in source:
                    total = total + load(totals, i, both)
                store(cohort, 0, total)
                after = value_of(cohort, 0, value[0], value[1], lanes)
                add(out, j * len(targets) + t, after - before)
                before = after
                if len(source) == 1:
                    break
            store(full, t, load(cohort, 0, both))
