"""Choosing a kernel by its estimated cost, and running it on any number of lanes.

Costs are seconds of one core, fitted on the machine in docs/performance.md. They depend on the data
alone, so every worker makes the same choice.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, comb, inf, prod
from typing import Literal, TypeAlias

import numpy as np

from cohortaudit.core.cells import Cells, Floats, Ints
from cohortaudit.core.cube import cube
from cohortaudit.core.game import Value, coefficients, settle
from cohortaudit.core.pairs import pairs

Kernel: TypeAlias = Literal["cube", "pairs", "masks", "tree", "orders"]
Tick: TypeAlias = Callable[[], None]

COMPILE_SECONDS = 1.0
MAX_CUBE_ENTRIES = 2**25
MAX_MASK_FEATURES = 22
MAX_TREE_FEATURES = 36
LANE_FLOATS = 2**25


@dataclass(frozen=True)
class Choice:
    kernel: Kernel
    seconds: float


def per_target(kernel: Kernel, cells: Cells) -> bool:
    """Whether a kernel's cost falls with the number of targets, so that shards can divide them."""
    return kernel in ("pairs", "masks") or not cells.binned


def choose(cells: Cells, targets: int, lanes: int) -> Choice:
    """The cheapest exact kernel; its cost is infinite if none can take this many features."""
    if (quick := seconds("cube", cells, targets, lanes)) < 0.02:
        return Choice("cube", quick)
    kernels: tuple[Kernel, ...] = ("cube", "pairs", "masks", "tree")
    options = [Choice(kernel, seconds(kernel, cells, targets, lanes)) for kernel in kernels]
    return min(options, key=lambda o: o.seconds + COMPILE_SECONDS * (o.kernel in ("masks", "tree")))


def seconds(kernel: Kernel, cells: Cells, targets: int, lanes: int, orders: int = 0) -> float:
    n, d, columns = cells.count, cells.features, len(cells.feature)
    width = _width(cells, lanes)
    passes = ceil(lanes / width)
    if kernel == "cube":
        entries = prod(levels + 1 for levels in cells.levels) if cells.binned and d < 32 else inf
        return lanes * (entries * 2.5e-9 * (4 + d)) if entries <= MAX_CUBE_ENTRIES else inf
    if kernel in ("pairs", "masks") and d > MAX_MASK_FEATURES:
        return inf
    if kernel == "tree" and (not cells.binned or d > MAX_TREE_FEATURES):
        return inf
    if kernel == "pairs":
        return float(targets * (n * columns * 4e-10 + lanes * (n * 4e-9 + 2**d * d * 2e-9)))
    if kernel == "masks":
        return float(
            targets * passes * (n * (3 + 2.2 * width + columns / 10) + 2**d * d * (1 + width) * 2) * 1e-10
        )
    step = passes * (2.4 + 1.3 * width) * 1e-9 * (1 + (n * width > 2e5))
    # The share of cells that are not yet alone after k features, for k = 0..d - 1.
    shared = -np.expm1(-cells.neighbours[:, :d]).mean(axis=0)
    if kernel == "tree":
        # A few near-duplicates that the sample missed would keep the whole tree alive.
        return float(
            step * sum(comb(d, k + 1) * (n * (share + 0.002) + 10) for k, share in enumerate(shared))
        )
    if cells.binned:
        return float(step * orders * n * shared.sum())
    return float(step * orders * targets * (cells.neighbours[:, 1:].mean(axis=0).sum() + 50))


def _width(cells: Cells, lanes: int) -> int:
    """Lanes per pass of a compiled kernel. Each width is compiled once, so there are few."""
    room = LANE_FLOATS // (cells.count * cells.features)
    return 8 if lanes > 4 and room >= 8 else 4 if lanes > 1 and room >= 4 else 1


def solve(
    kernel: Kernel,
    cells: Cells,
    totals: Floats,
    targets: Ints,
    value: Value,
    *,
    orders: Ints | None = None,
    part: tuple[int, int] = (0, 0),
    tick: Tick = lambda: None,
) -> tuple[Floats, Floats]:
    """Attributions and full-cohort totals for rising `targets`, in the shapes that `game` describes.

    The "orders" kernel averages over `orders`. The "tree" kernel can do one `part`, (bits, pattern), of
    its subsets; the 2^bits parts add up to the whole. `tick` is called between passes.
    """
    lanes = totals.shape[2]
    if kernel == "cube":
        width = max(1, 2**17 // prod(levels + 1 for levels in cells.levels))
    else:
        width = lanes if kernel == "pairs" else _width(cells, lanes)

    def one_pass(start: int) -> tuple[Floats, Floats]:
        tick()
        some = totals[:, :, start : start + width]
        if kernel in ("cube", "pairs"):
            return (cube if kernel == "cube" else pairs)(cells, some, targets, value)
        used = some.shape[2]
        padded = np.pad(some, ((0, 0), (0, 0), (0, width - used)), constant_values=1.0)
        attributions, full = _compiled(
            kernel, cells, np.ascontiguousarray(padded), targets, value, orders, part, tick
        )
        return attributions[:, :, :used], full[:, :, :used]

    if lanes <= width:
        return one_pass(0)
    attributions, full = np.empty((cells.features, len(targets), lanes)), np.empty((len(targets), 2, lanes))
    for start in range(0, lanes, width):
        attributions[:, :, start : start + width], full[:, :, start : start + width] = one_pass(start)
    return attributions, full


def _compiled(
    kernel: Kernel,
    cells: Cells,
    totals: Floats,
    targets: Ints,
    value: Value,
    orders: Ints | None,
    part: tuple[int, int],
    tick: Tick,
) -> tuple[Floats, Floats]:
    """One pass of a compiled kernel, as calls of about a second each so that `tick` keeps being called."""
    from cohortaudit.core.compiled import partitions, windows

    d, width = cells.features, totals.shape[2]
    flat, rule, lanes = totals.ravel(), (value.kind, value.level), (0,) * width
    calls = 1 + int(seconds(kernel, cells, len(targets), width, 0 if orders is None else len(orders)))
    if per_target(kernel, cells):
        outs, fulls = [], []
        for some in np.array_split(targets.astype(np.int64), min(calls, len(targets))):
            tick()
            outs.append(out := np.zeros((d, len(some), width)))
            fulls.append(full := np.empty((len(some), 2, width)))
            if orders is not None:
                windows.window_orders(
                    cells.windows, flat, some, orders, rule, lanes, out.ravel(), full.ravel()
                )
                out /= len(orders)
            else:
                factor = coefficients(d)[d - np.bitwise_count(np.arange(2**d))]
                bits = (1 << cells.windows[3]).astype(np.uint16 if d <= 16 else np.uint32)
                windows.masks(cells.windows, flat, some, factor, bits, rule, lanes, out.ravel(), full.ravel())
                settle(out, value.gain(totals, full))
        return np.concatenate(outs, axis=1), np.concatenate(fulls)
    out = np.zeros((d, cells.count, width))
    if orders is not None:
        for few in np.array_split(orders, min(calls, len(orders))):
            tick()
            partitions.binned_orders(cells.digits, flat, few, rule, lanes, out.ravel())
        out /= len(orders)
    else:
        fixed, pattern = part
        finer = max(fixed, tree_bits(cells, calls))
        for rest in range(2 ** (finer - fixed)):
            tick()
            piece = (finer, pattern | rest << fixed)
            partitions.tree(cells.digits, flat, coefficients(d), piece, rule, lanes, out.ravel())
        settle(out, 0.0 if pattern else value.gain(totals, totals))
    return (out, totals) if len(targets) == cells.count else (out[:, targets], totals[targets])


def tree_bits(cells: Cells, parts: int) -> int:
    """How many leading features to fix for at most `parts` parts, each still worth its walk from the root."""
    return max(0, min(parts.bit_length() - 1, cells.features - 6))


def cohort_totals(cells: Cells, totals: Floats, targets: Ints, tick: Tick, calls: int = 1) -> Floats:
    """The totals of each target's full cohort, shape (targets, 2, lanes).

    `calls` is how many such calls the job makes, which decides whether compiling pays.
    """
    if cells.binned:
        return totals if len(targets) == cells.count else totals[targets]
    one = replace(cells, feature=np.zeros_like(cells.feature))
    return solve(
        choose(one, calls * len(targets), totals.shape[2]).kernel, one, totals, targets, Value(), tick=tick
    )[1]
