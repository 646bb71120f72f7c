"""Kernels for binned features, which refine one partition of the cells a feature at a time.

A cell alone in its block keeps its own value under every further feature, so it is dropped.
`binned` is `Cells.digits`. Every cell is a target.
"""

from typing import Any

import numpy as np

from cohortaudit.core.compiled.vectors import add, fill, kernel, load, store, value_of


@kernel
def _scratch(count: int, radix: Any, lanes: Any) -> Any:
    size = max(count // 2, 1) * radix.max()
    width = len(lanes)
    return (
        np.empty(count, np.uint32),
        np.zeros(size * 2 * width),
        np.zeros(size, np.uint32),
        np.empty(size * width),
        np.empty(size, np.uint32),
    )


@kernel
def _split(
    members: Any,
    block: Any,
    blocks: int,
    digit: Any,
    radix: int,
    totals: Any,
    value: Any,
    lanes: Any,
    scratch: Any,
) -> int:
    """Split every block by a digit, and return how many new blocks hold several cells.

    Leaves in `scratch` each member's key, and for each key its value and its new block's number plus
    one (0 for a cell that is now alone). The sums and counts are left at zero for the next call.
    """
    keys, sums, counts, values, number = scratch
    both = lanes + lanes
    for a in range(len(members)):
        key = np.uint32(block[a] * radix + digit[members[a]])
        keys[a] = key
        counts[key] += 1
        add(sums, key, load(totals, members[a], both))
    shared = 0
    for entry in range(blocks * radix):
        store(values, entry, value_of(sums, entry, value[0], value[1], lanes))
        store(sums, entry, fill(0.0, both))
        several = counts[entry] > 1
        shared += several
        number[entry] = shared * several
        counts[entry] = 0
    return shared


@kernel
def _keep(members: Any, scratch: Any, kept_members: Any, kept_block: Any) -> int:
    """List the members that still share a block, with their new blocks."""
    keys, number = scratch[0], scratch[4]
    kept = np.uint64(0)
    for a in range(len(members)):
        new = number[keys[a]]
        kept_members[kept] = members[a]
        kept_block[kept] = new - 1
        kept += np.uint64(new > 0)
    return np.int64(kept)  # type: ignore[return-value]


@kernel
def tree(binned: Any, totals: Any, factor: Any, part: Any, value: Any, lanes: Any, out: Any) -> None:
    """Add to `out` the sum of c(|u|) (v(u) - v(all)) over the sets u that hold j.

    Walks the tree of subsets depth first. The sets that hold j are the subtrees under the nodes that add
    j, so each node is summed once, not d times. `part` is (bits, pattern): only sets that match the
    pattern on the first `bits` features count. Time: at most cells times 2^(d - bits).
    """
    digits, radix, start = binned
    bits, pattern = part
    d, count = len(start) - 1, digits.shape[1]
    scratch = _scratch(count, radix, lanes)
    keys, values = scratch[0], scratch[3]
    own = np.empty(count * len(lanes))
    for i in range(count):
        store(own, i, value_of(totals, i, value[0], value[1], lanes))
    # One entry per depth of the walk.
    members = np.empty((d + 1, count), np.uint32)
    block = np.zeros((d + 1, count), np.uint32)
    subtree = np.zeros((d + 1, count * len(lanes)))
    size, blocks = np.full(d + 1, count), np.ones(d + 1, np.int64)
    subset, following = np.zeros(d + 1, np.int64), np.zeros(d + 1, np.int64)
    members[0] = np.arange(count)
    depth = 0
    while depth >= 0:
        j = following[depth]
        if j == d or size[depth] == 0:
            if depth > 0:
                added, here, above = following[depth - 1] - 1, subtree[depth], subtree[depth - 1]
                for i in members[depth, : size[depth]]:
                    total = load(here, i, lanes)
                    add(out, added * count + i, total)
                    add(above, i, total)
                    store(here, i, fill(0.0, lanes))
            depth -= 1
            continue
        following[depth] += 1
        child = subset[depth] | (1 << j)
        if (child ^ pattern) & ((1 << min(j + 1, bits)) - 1):
            continue
        weight = fill(0.0 if (child ^ pattern) & ((1 << bits) - 1) else factor[depth + 1], lanes)
        live, of, shared = members[depth, : size[depth]], block[depth], blocks[depth]
        for c in range(start[j], start[j + 1]):
            if c > start[j]:
                kept = _keep(live, scratch, members[depth + 1], block[depth + 1])
                live, of = members[depth + 1, :kept], block[depth + 1]
            shared = _split(live, of, shared, digits[c], radix[c], totals, value, lanes, scratch)
        if j == d - 1:
            above = subtree[depth]
            for a in range(len(live)):
                i = live[a]
                term = weight * (load(values, keys[a], lanes) - load(own, i, lanes))
                add(out, j * count + i, term)
                add(above, i, term)
            continue
        depth += 1
        here = subtree[depth]
        for a in range(len(live)):
            store(here, live[a], weight * (load(values, keys[a], lanes) - load(own, live[a], lanes)))
        size[depth] = _keep(live, scratch, members[depth], block[depth])
        blocks[depth], subset[depth], following[depth] = shared, child, j + 1


@kernel
def binned_orders(binned: Any, totals: Any, orders: Any, value: Any, lanes: Any, out: Any) -> None:
    """Add to `out` each feature's marginal contribution along each order.

    Time per order: cells times the number of features it takes to leave a cell alone.
    """
    digits, radix, start = binned
    count = digits.shape[1]
    scratch = _scratch(count, radix, lanes)
    keys, values, number = scratch[0], scratch[3], scratch[4]
    everyone = np.zeros(2 * len(lanes))
    for i in range(count):
        add(everyone, 0, load(totals, i, lanes + lanes))
    members, block = np.empty(count, np.uint32), np.empty(count, np.uint32)
    before, after = np.empty((count + 1) * len(lanes)), np.empty((count + 1) * len(lanes))
    for order in orders:
        for i in range(count):
            members[i], block[i] = i, 0
        store(before, 1, value_of(everyone, 0, value[0], value[1], lanes))
        size, blocks = count, 1
        for j in order:
            for c in range(start[j], start[j + 1]):
                live, base = members[:size], radix[c]
                shared = _split(live, block, blocks, digits[c], base, totals, value, lanes, scratch)
                for parent in range(blocks):
                    for key in range(parent * base, (parent + 1) * base):
                        store(after, number[key], load(values, key, lanes))
                        store(values, key, load(values, key, lanes) - load(before, parent + 1, lanes))
                for a in range(size):
                    add(out, j * count + live[a], load(values, keys[a], lanes))
                size, blocks = _keep(live, scratch, members, block), shared
                before, after = after, before
            if size == 0:
                break
