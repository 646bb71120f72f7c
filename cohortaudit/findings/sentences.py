"""Numbers in plain words."""

from collections.abc import Mapping
from math import floor, log10
from typing import Any

from cohortaudit.documents import FeatureValue, Interval, RowResponse, Scalar
from cohortaudit.notices import rows

RESPONSE_WORDS = {
    "prediction": "prediction",
    "outcome": "outcome",
    "residual": "residual (outcome less prediction)",
    "false_positive": "share of false positives",
    "false_negative": "share of false negatives",
    "false_positive_rate": "false positive rate",
    "false_negative_rate": "false negative rate",
}


def as_text(label: Scalar) -> str:
    """A value as a table would have it: true, not True."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def number(value: float, signed: bool = False) -> str:
    """Three decimals for rates, fewer for amounts, and more where three would hide a small value."""
    size = float(f"{abs(value):.3g}") if abs(value) >= 1e-3 else float(f"{abs(value):.1g}")
    if size and not 1e-6 <= size < 1e15:
        return f"{value:{'+' if signed else ''}.1e}"
    places = 3 if not size else max(0, min(3, 3 - floor(log10(size))), -floor(log10(size)))
    return f"{value + 0.0:{'+' if signed and size else ''},.{places}f}"


def span(interval: Interval | None, signed: bool = False) -> str:
    return "" if interval is None else f"{number(interval[0], signed)} to {number(interval[1], signed)}"


def beyond_chance(found: Mapping[str, Any]) -> bool | None:
    """Whether the interval leaves out zero, even widened by any Monte Carlo error. None without one."""
    if found["interval"] is None:
        return None
    margin = 2 * (found.get("standard_error") or 0)
    return bool(found["interval"][0] > margin or found["interval"][1] < -margin)


def explain(
    name: str, found: RowResponse, features: dict[str, FeatureValue], quantile: float | None
) -> list[str]:
    """A row's cohort, then its three largest attributions."""
    statistic = (
        "mean" if quantile is None else "median" if quantile == 0.5 else f"{quantile:g} quantile of the"
    )
    measure = "the " + (
        RESPONSE_WORDS[name] if name.startswith("false") else f"{statistic} {RESPONSE_WORDS[name]}"
    )
    level = found.get("cohort_quantile", found["cohort_mean"])
    sentences = [
        f"In this row's cohort ({rows(found['cohort_size'])} similar on every feature), {measure} is "
        f"{number(level)}, against {number(found['baseline'])} overall."
    ]
    ranked = sorted(found["attributions"].items(), key=lambda item: -abs(item[1]["value"]))
    for feature, share in ranked[:3]:
        if value := share["value"]:
            ends = share["interval"]
            doubt = "" if beyond_chance(share) else ", which chance could explain"
            sentences.append(
                f"Comparing with rows similar on {feature} ({features[feature]['similar']}) "
                f"{'raises' if value > 0 else 'lowers'} it by {number(abs(value))}"
                + (f" (interval {span(ends, True)}{doubt})." if ends else ".")
            )
    return sentences
