"""CSV and its relatives."""

import csv
import re
from itertools import islice
from statistics import mode
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cohortaudit.core.cells import Ints
from cohortaudit.errors import InputError
from cohortaudit.limits import Limits
from cohortaudit.notices import notice
from cohortaudit.tables.column import TEXT
from cohortaudit.tables.grid import SAMPLE_ROWS, Grid, header_of
from cohortaudit.tables.options import ReadOptions
from cohortaudit.tables.table import HowRead

# A last row of our own: a quote that never closes swallows it, which the parser would not report.
END = "\x00"
BLOCK = 2**24


def read_delimited(text: str, options: ReadOptions, limits: Limits) -> Grid:
    delimiter = options.delimiter
    if declared := re.match(r'"?sep=([,;\t|])"?[,;\t|]*\n', text, re.IGNORECASE):
        delimiter, text = delimiter or declared[1], "\n" + text[declared.end() :]
    head = [
        line[0]
        for line in islice(re.finditer(r".*\n|.+", text), 10 * SAMPLE_ROWS + (options.header_row or 0))
    ]
    longest = max(map(len, head), default=0)
    if longest > limits.max_cell_length:
        widest = max(line.count(mark) for line in head for mark in delimiter or ",;\t|")
        limits.check("max_columns", widest, "The file has too many columns")
    delimiter = delimiter or _detect_delimiter(head[(options.header_row or 1) - 1 :])

    rows, lines = _first_rows(head, delimiter, SAMPLE_ROWS + (options.header_row or 0), limits)
    names, first, notices = header_of(rows, lines[:-1], options)
    limits.check("max_columns", len(names), "The file has too many columns")
    width = max(mode([len(row) for row in rows[first:] if any(row)] or [0]), _used(names), 1)
    limits.check("max_columns", width, "The file has too many columns")
    start = sum(map(len, head[: lines[first] - 1]))
    body = _Body(text, start, lines[first], delimiter, names, width)
    columns, row_lines = body.parse(limits)
    if body.broken_line:
        message = f"A cell on line {body.broken_line} holds a line break. Check that no quote mark is stray."
        notices.append(notice("line_break", message))
    how: HowRead = {
        "format": "csv",
        "delimiter": delimiter,
        "header_row": lines[first - 1] if first else None,
    }
    return Grid([*names, *[""] * width][:width], columns, how, row_lines, notices)


def _detect_delimiter(head: list[str]) -> str:
    sample = "".join(line[:2000] for line in [line for line in head if line.strip()][:40])
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"]) if sample else None
    return (dialect and dialect.delimiter) or ","


def _first_rows(
    head: list[str], delimiter: str, count: int, limits: Limits
) -> tuple[list[list[str]], list[int]]:
    """Some rows, and the line on which each starts, followed by the next line."""
    reader = csv.reader(head, delimiter=delimiter)
    rows, lines = [], [1]
    try:
        for row in islice(reader, count):
            rows.append(row)
            lines.append(reader.line_num + 1)
    except csv.Error:
        if not rows:
            limits.check("max_cell_length", csv.field_size_limit(), "A cell on line 1 is too long")
    return rows, lines


def _used(cells: list[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return max((j + 1 for j, cell in enumerate(cells) if cell.strip()), default=0)


class _Body:
    """The rows below the header, parsed as text. Rows may differ in length only by trailing blanks."""

    def __init__(
        self, text: str, start: int, line: int, delimiter: str, names: list[str], width: int
    ) -> None:
        self.text, self.start, self.line = text, start, line
        self.delimiter, self.names, self.width = delimiter, names, width
        self.uneven: dict[int, list[str]] = {}
        self.error: InputError | None = None
        self.broken_line = 0

    def parse(self, limits: Limits) -> tuple[list[Any], Ints]:
        ending = "" if self.text.endswith("\n") else "\n"
        data = f"{self.text[self.start :]}{ending}{self.delimiter.join([END] * self.width)}\n".encode()
        fields = [str(j) for j in range(self.width)]
        batches, count = [], 0
        try:
            for batch in pyarrow.csv.open_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=fields, block_size=BLOCK),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=self._odd,
                ),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(fields, TEXT)),
            ):
                batches.append(batch)
                count += batch.num_rows
                if count + len(self.uneven) > limits.max_rows:
                    limits.check("max_rows", self._filled(batches) - 1, "The file has too many rows")
        except pa.ArrowInvalid:
            after = self.line + count + len(self.uneven)
            too_long = (
                f"A row on or after line {after} is longer than {BLOCK:,} bytes, or a quote is never closed."
            )
            raise self.error or InputError(too_long) from None
        table = self._in_order(pa.Table.from_batches(batches))
        lines = self._lines(table, data.count(b"\n") > len(table))
        if table[0][-1].as_py() != END:
            raise self._unclosed(int(lines[-1]))
        for j in range(len(self.names), self.width):
            row = pc.index(pc.equal(pc.utf8_trim_whitespace(table[j][:-1]), ""), False).as_py()
            if row >= 0:
                raise self._ragged(int(lines[row]), self.width)
        return list(table[:-1].columns), lines[:-1]

    def _filled(self, batches: list[pa.RecordBatch]) -> int:
        """Rows so far. Empty ones count only in bulk, as they take memory too."""
        total = sum(batch.num_rows for batch in batches) + len(self.uneven)
        lengths = (np.sum([pc.binary_length(c) for c in batch.columns], axis=0) for batch in batches)
        empty = sum(int((length == 0).sum()) for length in lengths)
        return max(total - empty, total // 2 - 1000)

    def _odd(self, row: Any) -> str:
        unclosed = END in row.text
        try:
            cells = [] if unclosed else next(csv.reader([row.text], delimiter=self.delimiter))
        except csv.Error:
            cells = ["?"] * row.actual_columns
        if not unclosed and (
            not _used(cells) or _used(cells) <= min(self.width, len(self.names)) <= len(cells)
        ):
            self.uneven[row.number - 1] = [*cells, *[""] * self.width][: self.width]
            return "skip"
        whole = row.text.partition(END)[0].rstrip("\n")
        found = f"\n{self.text}\n".find(f"\n{whole}\n", self.start)
        line = self.text.count("\n", 0, found) + 1
        self.error = self._unclosed(line) if unclosed else self._ragged(line, row.actual_columns)
        return "error"

    def _in_order(self, table: pa.Table) -> pa.Table:
        if not self.uneven:
            return table
        extra = pa.table(
            [pa.array(c, TEXT) for c in zip(*self.uneven.values(), strict=True)], schema=table.schema
        )
        odd = np.zeros(len(table) + len(extra), np.bool_)
        odd[list(self.uneven)] = True
        return pa.concat_tables([table, extra]).take(np.argsort(np.argsort(odd, kind="stable")))

    def _lines(self, table: pa.Table, breaks_in_cells: bool) -> Ints:
        lines = self.line + np.arange(len(table))
        if breaks_in_cells:
            breaks = np.sum(
                [np.asarray(pc.count_substring(column, "\n")) for column in table.columns], axis=0
            )
            lines += np.cumsum(breaks) - breaks
            self.broken_line = int(lines[np.argmax(breaks > 0)])
        return lines

    def _ragged(self, line: int, found: int) -> InputError:
        return InputError(
            f"Line {line} has {found} field(s) but the header has {len(self.names)}, with "
            f"{self.delimiter!r} as "
            "the delimiter. Look for a missing or unquoted delimiter, a note under the table, or a "
            "truncated file."
        )

    def _unclosed(self, line: int) -> InputError:
        return InputError(f"A quote opened on line {line} is never closed. The file may be truncated.")
