"""Timing, and the lines of the table."""

import time


def best_of_each(calls, repeats):
    """Each call's shortest run. They take turns, after a round that pays for imports and compilation."""
    times = [[] for _ in calls]
    for _ in range(repeats + 1):
        for call, own in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            own.append(time.perf_counter() - began)
    return [min(own[1:]) for own in times]


def best(call, repeats=3):
    return best_of_each([call], repeats)[0]


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 1 else f"{value:.3g} s" if value < 1000 else f"{value:,.0f} s"


def line(name, ours, other, ratio, target, met):
    print(f"| {name} | {ours} | {other} | {ratio} | {target}{'' if met else ' **missed**'} |", flush=True)


def faster(name, ours, baseline, what, target):
    ratio = baseline / ours
    shown = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2f}"
    line(
        name,
        seconds(ours),
        f"{seconds(baseline)}, {what}",
        f"{shown}x faster",
        f"{target:,}x",
        ratio >= target,
    )


def at_most(name, ours, other, what, target, unit=seconds):
    line(
        name,
        unit(ours),
        f"{unit(other)}, {what}",
        f"{ours / other:.2f}x as much",
        f"at most {target}x",
        ours / other <= target,
    )
