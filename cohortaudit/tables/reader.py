"""Reading a file, whose format is told by its contents and never by its name."""

import codecs
import gzip
import hashlib
import mmap
import os
import re
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from cohortaudit.errors import InputError
from cohortaudit.limits import Limits
from cohortaudit.tables.delimited import Bytes, read_delimited
from cohortaudit.tables.grid import Grid, tidy
from cohortaudit.tables.options import ReadOptions
from cohortaudit.tables.records import LOOKS_LIKE_JSON, read_records
from cohortaudit.tables.table import Table, standard
from cohortaudit.tables.workbook import read_workbook

FORMATS = "Send CSV, TSV, xlsx, Parquet, JSON records or JSON Lines."
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_path(path: str | os.PathLike[str], options: ReadOptions, limits: Limits) -> Table:
    with Path(path).open("rb") as file:
        return read_file(file, options, limits)


def read_file(file: IO[bytes], options: ReadOptions, limits: Limits) -> Table:
    """Read a file on disk, or raise an `InputError` that names what is wrong with it."""
    data = _mapped(file)
    limits.check("max_bytes", len(data), "The file is too large")
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(hashlib.sha256, data)
        if data[:2] == b"\x1f\x8b":
            with tempfile.TemporaryFile() as unpacked:
                _gunzip(file, unpacked, limits)
                grid = _read_grid(unpacked, _mapped(unpacked), options, limits)
            grid.how["compression"] = "gzip"
        else:
            grid = _read_grid(file, data, options, limits)
        table = tidy(grid, options, limits)
    table.sha256 = digest.result().hexdigest()
    return table


def _mapped(file: IO[bytes]) -> Bytes:
    """The file's bytes, without a copy of them in memory."""
    descriptor = file.fileno()
    file.flush()
    if not file.seek(0, os.SEEK_END):
        raise InputError("The file is empty.")
    file.seek(0)
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)


def sha256_of(file: IO[bytes]) -> str:
    return hashlib.sha256(_mapped(file)).hexdigest()


def _gunzip(file: IO[bytes], unpacked: IO[bytes], limits: Limits) -> None:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as stream:
            while piece := stream.read(2**20):
                limits.check(
                    "max_bytes", unpacked.tell() + len(piece), "The file is too large once decompressed"
                )
                unpacked.write(piece)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("The gzip file is truncated or damaged.") from None


def _read_grid(file: IO[bytes], data: Bytes, options: ReadOptions, limits: Limits) -> Grid:
    start = data[:8]
    if start.startswith((b"PAR1\x15", b"PARE\x15")) or start in (b"PAR1", b"PARE"):
        return _read_parquet(data, limits)
    if start.startswith(b"PK\x03\x04"):
        return read_workbook(file, options, limits)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            "The file is a password-protected workbook or an old .xls. Save it as xlsx with no password."
        )
    text, encoding = _as_utf8(data, options.encoding)
    first = len(codecs.BOM_UTF8) if text[:3] == codecs.BOM_UTF8 else 0
    if LOOKS_LIKE_JSON.match(text, first):
        grid = read_records(str(text[first:], "utf-8"), limits)
    else:
        grid = read_delimited(text, first, options, limits)
    grid.how["encoding"] = encoding
    return grid


def _as_utf8(data: Bytes, encoding: str | None) -> tuple[Bytes, str]:
    """The text in UTF-8, and the name of the encoding that it was in."""
    # Plain ASCII is the same in every candidate, so only what follows it is evidence.
    raw, step = np.frombuffer(data, np.uint8), 2**18
    plain = (
        0
        if encoding
        else next((k for k in range(0, len(raw), step) if raw[k : k + step].max() > 127), len(raw))
    )
    # A table is not prose: ranked by how much it looks like language, a UTF-8 "€5" loses to cp1252.
    fits = charset_normalizer.from_bytes(
        data[plain:],
        cp_isolation=[encoding] if encoding else ENCODINGS,
        preemptive_behaviour=False,
        threshold=1e9,
    )
    match = min(fits, key=lambda fit: fit.encoding == "cp1252", default=None)
    text = (
        data
        if match is None or match.encoding == "utf_8"
        else data[:plain] + str(match).encode(errors="replace")
    )
    if match is None or text.find(b"\0") >= 0 or re.search(rb"[\x01-\x08\x0e-\x19\x1b-\x1f]", text[:1000]):
        expected = encoding or "UTF-8, UTF-16 or cp1252"
        raise InputError(
            f"The file is binary, damaged, or not {expected} text (see the encoding option). {FORMATS}"
        )
    return text[:-1] if text[-1:] == b"\x1a" else text, match.encoding.replace("_", "-")


def _read_parquet(data: Bytes, limits: Limits) -> Grid:
    try:
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(pa.py_buffer(data)))
        about = parquet.metadata
        limits.check("max_rows", about.num_rows, "The file has too many rows")
        limits.check("max_columns", about.num_columns, "The file has too many columns")
        batches, size = [], 0
        for batch in parquet.iter_batches(8192):
            batch.validate(full=True)
            batches.append([standard(column) for column in batch.columns])
            size += sum(column.nbytes for column in batches[-1])
            limits.check("max_bytes", size, "The file is too large once decompressed")
        names = parquet.schema_arrow.names
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError("The Parquet file is truncated, damaged or encrypted.") from error
    if not batches:
        raise InputError("The file has no data rows.")
    return Grid(
        names, [pa.chunked_array(pieces) for pieces in zip(*batches, strict=True)], {"format": "parquet"}
    )
