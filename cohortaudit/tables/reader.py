"""Reading a file, whose format is told by its contents and never by its name."""

import gzip
import hashlib
import io
import os
import tempfile
import zlib
from pathlib import Path
from typing import IO, cast

import charset_normalizer
import pyarrow as pa
import pyarrow.parquet

from cohortaudit.errors import InputError
from cohortaudit.limits import Limits
from cohortaudit.tables.delimited import read_delimited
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
    """Read a seekable file, or raise an `InputError` that names what is wrong with it."""
    limits.check("max_bytes", file.seek(0, os.SEEK_END), "The file is too large")
    digest = sha256_of(file)
    if _start(file).startswith(b"\x1f\x8b"):
        with tempfile.TemporaryFile() as unpacked:
            _gunzip(file, unpacked, limits)
            grid = _read_grid(unpacked, options, limits)
        grid.how["compression"] = "gzip"
    else:
        grid = _read_grid(file, options, limits)
    table = tidy(grid, options, limits)
    table.sha256 = digest
    return table


def sha256_of(file: IO[bytes]) -> str:
    file.seek(0)
    return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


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


def _read_grid(file: IO[bytes], options: ReadOptions, limits: Limits) -> Grid:
    start = _start(file)
    if start.startswith((b"PAR1\x15", b"PARE\x15")) or start in (b"PAR1", b"PARE"):
        return _read_parquet(file, limits)
    if start.startswith(b"PK\x03\x04"):
        return read_workbook(file, options, limits)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            "The file is a password-protected workbook or an old .xls. Save it as xlsx with no password."
        )
    text, encoding = _decode(file.read(), options.encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    grid = (
        read_records(text, limits) if LOOKS_LIKE_JSON.match(text) else read_delimited(text, options, limits)
    )
    grid.how["encoding"] = encoding
    return grid


def _decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    candidates = [encoding] if encoding else ENCODINGS
    # A table is not prose: ranked by how much it looks like language, a UTF-8 "€5" loses to cp1252.
    fits = charset_normalizer.from_bytes(
        data, cp_isolation=candidates, preemptive_behaviour=False, threshold=1e9
    )
    match = min(fits, key=lambda fit: fit.encoding == "cp1252", default=None)
    text = "" if match is None else str(match).removeprefix("\ufeff").removesuffix("\x1a")
    if match is None or "\0" in text or any(c < " " and c not in "\t\n\v\f\r" for c in text[:1000]):
        expected = encoding or "UTF-8, UTF-16 or cp1252"
        raise InputError(
            f"The file is binary, damaged, or not {expected} text (see the encoding option). {FORMATS}"
        )
    return text, match.encoding.replace("_", "-")


def _read_parquet(file: IO[bytes], limits: Limits) -> Grid:
    try:
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(file.read()))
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
