"""Excel workbooks."""

import re
import zipfile
from datetime import date
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from cohortaudit.errors import InputError, listing, nearest, quoted
from cohortaudit.limits import Limits
from cohortaudit.notices import Notice, notice
from cohortaudit.tables.column import TEXT
from cohortaudit.tables.grid import SAMPLE_ROWS, Grid, header_of
from cohortaudit.tables.options import ReadOptions
from cohortaudit.tables.table import HowRead
from cohortaudit.tables.values import plain

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>""")
_CELL_BYTES = 32


def read_workbook(file: IO[bytes], options: ReadOptions, limits: Limits) -> Grid:
    try:
        notices = _survey(file, limits)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheet, others = _choose_sheet(book, options.sheet)
        values = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except BaseException as error:
        # Damage shows as any of a dozen errors, or as a panic of the parser, which is not an Exception.
        if isinstance(error, InputError | MemoryError | KeyboardInterrupt | SystemExit):
            raise
        raise InputError(
            "The file is a truncated or damaged workbook, or a zip archive and not xlsx."
        ) from error
    if others:
        message = (
            f"Sheet {quoted(sheet)} was read, and not {listing(others)}. The sheet option chooses another."
        )
        notices.append(notice("other_sheets", message))
    rows = ([_text(value) for value in row] for row in values)
    top = list(islice(rows, SAMPLE_ROWS + (options.header_row or 0)))
    names, first, skipped = header_of(top, list(range(1, len(top) + 1)), options)
    limits.check("max_rows", len(values) - first, "The sheet has too many rows")
    columns = [pa.array(cells, TEXT) for cells in zip(*chain(top[first:], rows), strict=True)]
    if not columns:
        raise InputError("The file has no data rows.")
    if len(names) != len(columns):
        raise InputError(
            f"column_names has {len(names)} name(s), but the sheet has {len(columns)} column(s)."
        )
    how: HowRead = {"format": "xlsx", "sheet": sheet, "header_row": first or None}
    return Grid(names, list(columns), how, np.arange(first, len(values)) + 1, notices + skipped)


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> tuple[str, list[str]]:
    """The sheet to read, by default the largest visible one, and the others that might have been meant."""
    if wanted is not None:
        if wanted not in book.sheet_names:
            raise InputError(f"There is no sheet {quoted(wanted)}. {nearest(wanted, book.sheet_names)}")
        return wanted, []
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if len(visible) == 1:
        return visible[0], []
    heights = {name: height for name in visible if (height := book.get_sheet_by_name(name).height)}
    if not heights:
        raise InputError("The file is empty.")
    largest = max(heights, key=heights.__getitem__)
    return largest, [name for name in heights if name != largest]


def _survey(file: IO[bytes], limits: Limits) -> list[Notice]:
    """Check sizes first: the parser holds a sheet as one dense block, however few of its cells are filled."""
    errors = False
    with zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
        if any(part.flag_bits & 1 for part in parts):
            raise InputError("The file is password-protected. Save a copy without the password.")
        if "xl/workbook.xml" not in archive.namelist():
            raise zipfile.BadZipFile
        limits.check(
            "max_bytes", sum(part.file_size for part in parts), "The workbook is too large once unpacked"
        )
        for part in parts:
            xml = archive.read(part)
            height, last = 0, (0, b"")
            for cell in _FILLED_CELL.finditer(xml):
                height, last = max(height, int(cell[2][:12])), max(last, (len(cell[1]), cell[1].upper()))
            width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last[1][:8])))
            limits.check("max_columns", width, "The workbook has too many columns")
            limits.check("max_bytes", height * width * _CELL_BYTES, "The workbook is too large once unpacked")
            errors = errors or (height > 0 and b't="e"' in xml)
    message = "The workbook has cells with formula errors, such as #DIV/0!. They are read as missing."
    return [notice("formula_errors", message)] if errors else []


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(plain(value))
    return value.isoformat().removesuffix("T00:00:00") if isinstance(value, date) else str(value)
