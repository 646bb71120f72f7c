"""A table of named columns, whatever it was read from."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import TypedDict

from cohortaudit.core.cells import Ints
from cohortaudit.errors import InputError, nearest, quoted
from cohortaudit.notices import Notice, notice
from cohortaudit.tables.column import TEXT, Column, made_of
from cohortaudit.tables.options import ReadOptions
from cohortaudit.tables.spelling import Style
from cohortaudit.tables.values import ColumnType


class ColumnProfile(TypedDict):
    name: str
    type: ColumnType
    missing: int
    distinct: int


class HowRead(TypedDict, total=False):
    """How a file was read. Keys that do not apply to its format are left out."""

    format: str
    compression: str
    encoding: str
    delimiter: str
    decimal: str
    header_row: int | None
    sheet: str
    empty_rows: int
    repeated_headers: int


@dataclass
class Table:
    """`cells(i)` fetches column i on first use. `lines(rows)` gives rows' lines in their file."""

    names: list[str]
    cells: Callable[[int], pa.Array]
    row_count: int
    style: Style = field(default_factory=Style)
    lines: Callable[[Ints], Ints] | None = None
    how: HowRead = field(default_factory=HowRead)
    notices: list[Notice] = field(default_factory=list)
    sha256: str | None = None
    _columns: dict[int, Column] = field(default_factory=dict, init=False)

    def where(self, row: int) -> str:
        return _place(self.lines, row)

    def at(self, position: int) -> Column:
        if position not in self._columns:
            # A column must not refer to its table: the cycle would keep a large file in memory.
            lines = self.lines
            cells = self.cells(position)
            self._columns[position] = Column(
                self.names[position], cells, self.style, lambda r: _place(lines, r)
            )
        return self._columns[position]

    def column(self, name: str) -> Column:
        """The column of that name as written if there is one, else in any letter case or word spacing."""
        found = [i for i, known in enumerate(self.names) if known == name.strip()]
        found = found or [i for i, known in enumerate(self.names) if _folded(known) == _folded(name)]
        if not found:
            raise InputError(f"There is no column {quoted(name)}. {nearest(name, self.names)}")
        if conflict := self._conflict(found):
            raise InputError(f"{conflict} Rename or remove one of them.")
        return self.at(found[0])

    def conflict(self, name: str) -> str | None:
        """Where columns that share exactly this name differ, if they do."""
        return self._conflict([i for i, known in enumerate(self.names) if known == name])

    def _conflict(self, positions: Sequence[int]) -> str | None:
        for other in positions[1:]:
            left, right = (self.at(i).text().fill_null("") for i in (positions[0], other))
            row = pc.index(pc.equal(left, right), False).as_py()
            if row >= 0:
                name = quoted(self.names[other])
                return (
                    f"Columns {positions[0] + 1} and {other + 1} are both named {name} but differ on "
                    f"{self.where(row)}."
                )
        return None

    def profile(self) -> tuple[list[ColumnProfile], list[Notice]]:
        """Each distinct column name with its type and counts, and all that is worth knowing of the table."""
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name, []).append(position)
        profiles: list[ColumnProfile] = []
        notices = list(self.notices)
        columns = [self.at(found[0]) for found in positions.values()]
        for (name, found), column, (missing, count) in zip(
            positions.items(), columns, each(Column.counts, columns), strict=True
        ):
            profiles.append({"name": name, "type": column.guess.type, "missing": missing, "distinct": count})
            notices += column.notices
            if column.parsed.stray is not None:
                message = (
                    f"{column.cite(column.parsed.stray)} is unlike most of the column, which is read as text."
                )
                notices.append(notice("mixed_column", message))
            elif column.parsed.problem:
                notices.append(notice("unusable_column", column.parsed.problem))
            if len(found) > 1:
                same = f"Column {quoted(name)} appears {len(found)} times with the same contents."
                notices.append(notice("repeated_column", self._conflict(found) or same))
        return profiles, notices


def _folded(name: str) -> list[str]:
    return name.casefold().replace("_", " ").split()


def each(work: Callable[[Any], Any], columns: Sequence[Any]) -> list[Any]:
    """Work on columns side by side. Arrow and numpy release the GIL."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, columns))


def _place(lines: Callable[[Ints], Ints] | None, row: int) -> str:
    return f"row {row + 1}" if lines is None else f"line {lines(np.array([row]))[0]} (row {row + 1})"


def from_frame(frame: pd.DataFrame, options: ReadOptions) -> Table:
    """A DataFrame as a table. Its index is not a column, and only the columns in use are converted."""
    if unused := options.model_dump(exclude={"decimal", "date_order"}, exclude_defaults=True):
        raise InputError(f"The option {next(iter(unused))} is for files, not DataFrames.")
    names, style = [str(name).strip() for name in frame.columns], Style(options.decimal, options.date_order)
    return Table(names, lambda i: _from_series(frame.iloc[:, i]), len(frame), style)


def _from_series(series: "pd.Series[Any]") -> pa.Array:
    try:
        return standard(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return standard(pa.array(series.astype(object).map(str, na_action="ignore"), TEXT, from_pandas=True))


def standard(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any Arrow column in one of the types that `Column` takes."""
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        return standard(cells.cast(kind.value_type))
    if types.is_date(kind) or types.is_timestamp(kind):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    elif types.is_integer(kind) and kind != pa.uint64():
        cells = cells.cast(pa.int64())
    elif types.is_float32(kind) or types.is_float16(kind):
        # Through text, so that a float32 0.3 is 0.3 and not 0.30000001.
        cells = cells.cast(pa.float32()).cast(TEXT).cast(pa.float64())
    elif types.is_nested(kind) or types.is_binary(kind) or isinstance(kind, pa.BaseExtensionType):
        texts = [
            v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in cells.to_pylist()
        ]
        cells = pa.array([None if text is None else str(text) for text in texts], TEXT)
    elif not (types.is_float64(kind) or types.is_boolean(kind)):
        cells = _whole(cells.cast(TEXT))
        cells = cells if made_of(cells, "!", "~") else pc.utf8_trim_whitespace(cells)
        blank = pc.equal(pc.binary_length(cells), 0)
        cells = pc.if_else(blank, None, cells) if pc.any(blank).as_py() else cells
    return _whole(cells)


def _whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
