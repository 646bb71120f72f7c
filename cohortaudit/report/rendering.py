"""The template environment. Everything is escaped unless it is marked as markup."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from cohortaudit.findings.sentences import number
from cohortaudit.grouping import group_name
from cohortaudit.report import words


def _value(value: Any) -> str:
    """A cell as the dataset has it."""
    if isinstance(value, dict):
        return "; ".join(f"{column}: {_value(inner)}" for column, inner in value.items())
    return "missing" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def environment(*packages: str) -> Environment:
    """Templates come from the report's folder and from those of `packages`."""
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "cohortaudit.report")])
    found = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    found.filters |= {
        "number": number,
        "percent": words.percent,
        "group": group_name,
        "value": _value,
        "count": "{:,.0f}".format,
    }
    found.globals |= {"words": words}
    return found


TEMPLATES = environment()
