"""Warnings that travel with a dataset, an audit, a row or a group."""

from typing_extensions import TypedDict

SMALL_COHORT = 10
SMALL_GROUP = 30


class Notice(TypedDict):
    """A warning: a stable `code` for programs and a `message` for people."""

    code: str
    message: str


def notice(code: str, message: str) -> Notice:
    return {"code": code, "message": message}


def small_group(size: int, counts: dict[str, int]) -> list[Notice]:
    """The warning for a group that is small, or small in the rows that some responses use."""
    risk = "Its numbers are unstable and its intervals too narrow."
    if size < SMALL_GROUP:
        return [notice("small_group", f"This group has only {rows(size)}. {risk}")]
    few = ", ".join(f"{name} ({count})" for name, count in counts.items() if 0 < count < SMALL_GROUP)
    message = f"Fewer than {SMALL_GROUP} of this group's rows count for {few}. There: {risk.lower()}"
    return [notice("small_group", message)] if few else []


def rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"
