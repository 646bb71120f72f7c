"""Named arrays in the database, in chunks, so that workers share no disk and one row is a small read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.errors import SchemaError
from app.store import encoding
from app.store.database import OUTAGE, Database, Now, new_id
from app.store.encoding import Layout
from app.store.schema import bundles, chunks
from cohortaudit.arrays import Arrays
from cohortaudit.core.cells import Ints
from cohortaudit.errors import NotFoundError

TRANSACTION_BYTES = 2**24
ABANDONED_SECONDS = 600
DELETED = "It has been deleted."

_NAMED = sa.and_(chunks.c.bundle_id == sa.bindparam("bundle"), chunks.c.name.in_(sa.bindparam("names")))
_CHUNKS = (
    sa.select(chunks.c.data)
    .where(_NAMED, chunks.c.number.in_(sa.bindparam("numbers")))
    .order_by(chunks.c.number)
)
_PIECE = sa.func.substr(
    chunks.c.data,
    sa.bindparam("start", type_=sa.Integer),
    sa.bindparam("length", type_=sa.Integer),
    type_=sa.LargeBinary,
)
_SLICES = sa.select(chunks.c.name, _PIECE.label("data")).where(
    _NAMED, chunks.c.number == sa.bindparam("number")
)


@contextmanager
def staged(
    db: Database, arrays: Mapping[str, Any], chunk_bytes: int = encoding.LOOKUP_CHUNK
) -> Iterator[str]:
    """Write a bundle and yield its id. It is removed again unless the block attaches it.

    It is written in short transactions, so that a large one does not hold up other writers.
    """
    bundle_id = new_id("bundle")
    manifest = {name: encoding.layout(array, chunk_bytes) for name, array in arrays.items()}
    own = bundles.c.id == bundle_id
    try:
        header: sa.Executable = bundles.insert().values(
            id=bundle_id, format=encoding.FORMAT, manifest=manifest, touched_at=Now()
        )
        for batch in _batches(bundle_id, arrays, manifest):
            with db.write() as connection:
                connection.execute(header)
                if batch:
                    connection.execute(chunks.insert(), batch)
            header = bundles.update().where(own).values(touched_at=Now())
        yield bundle_id
    finally:
        with suppress(*OUTAGE):
            if db.read(sa.select(bundles.c.id).where(own, bundles.c.role.is_(None))):
                with db.write() as connection:
                    connection.execute(bundles.delete().where(own, bundles.c.role.is_(None)))


def _batches(
    bundle_id: str, arrays: Mapping[str, Any], manifest: dict[str, Layout]
) -> Iterator[list[dict[str, Any]]]:
    batch, size = [], 0
    for name, array in arrays.items():
        for number, data in enumerate(encoding.encode(array, manifest[name])):
            batch.append({"bundle_id": bundle_id, "name": name, "number": number, "data": data})
            if (size := size + len(data)) >= TRANSACTION_BYTES:
                yield batch
                batch, size = [], 0
    yield batch


def attach(connection: sa.Connection, bundle_id: str, role: str, **owner: str) -> None:
    if not connection.execute(
        bundles.update().where(bundles.c.id == bundle_id).values(role=role, **owner)
    ).rowcount:
        raise TimeoutError("The bundle was swept away before it was attached.")


def remove_abandoned(db: Database) -> None:
    """Remove what a process that died left half written."""
    abandoned = sa.and_(bundles.c.role.is_(None), bundles.c.touched_at < Now() - ABANDONED_SECONDS)
    if db.read(sa.select(bundles.c.id).where(abandoned)):
        with db.write() as connection:
            connection.execute(bundles.delete().where(abandoned))


def open_bundles(db: Database, *conditions: sa.ColumnElement[bool]) -> dict[str, Arrays]:
    """The attached bundles that meet the conditions, by role."""
    found = db.read(
        sa.select(bundles.c.role, bundles.c.id, bundles.c.format, bundles.c.manifest).where(*conditions)
    )
    if any(row.format > encoding.FORMAT for row in found):
        raise SchemaError("This was stored by a newer cohortaudit. Upgrade this installation to read it.")
    return {row.role: StoredArrays(db, row.id, row.manifest) for row in found}


class StoredArrays(Arrays):
    """A bundle, read on demand. Whole arrays are kept once read."""

    def __init__(self, db: Database, bundle_id: str, manifest: dict[str, Layout]) -> None:
        self._read, self._manifest = partial(db.read, bundle=bundle_id), manifest
        self._entries = {}

    def names(self) -> Collection[str]:
        return self._manifest.keys()

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries:
            layout = self._manifest[name]
            self._entries[name] = encoding.decode(
                self._chunks(name, range(encoding.chunk_count(layout))), layout
            )
        return self._entries[name]

    def _chunks(self, name: str, numbers: Sequence[int]) -> list[bytes]:
        found: list[bytes] = []
        for start in range(0, len(numbers), 256):
            found += [
                row.data
                for row in self._read(_CHUNKS, names=[name], numbers=list(numbers[start : start + 256]))
            ]
        if len(found) < len(numbers):
            raise NotFoundError(DELETED)
        return found

    def take(self, names: Sequence[str], rows: Ints) -> list[Any]:
        rows = rows.astype(np.int64)
        taken = {
            name: super(StoredArrays, self).take([name], rows)[0] for name in names if name in self._entries
        }
        # Arrays cut alike hold a short run of rows at one place, and one query slices it from them all.
        alike: dict[tuple[int, int], list[str]] = {}
        for name in set(names) - taken.keys():
            layout = self._manifest[name]
            step = layout["rows"]
            if layout["kind"] == "numpy" and len(rows) and rows.min() // step == rows.max() // step:
                alike.setdefault((step, encoding.row_bytes(layout)), []).append(name)
            else:
                numbers, which = np.unique(rows // step, return_inverse=True)
                some = encoding.decode(self._chunks(name, numbers.tolist()), layout)
                taken[name] = Arrays({name: some}).take([name], which * step + rows % step)[0]
        for (step, width), group in alike.items():
            (number, first), count = divmod(int(rows.min()), step), int(np.ptp(rows)) + 1
            found = self._read(
                _SLICES, names=group, number=number, start=first * width + 1, length=count * width
            )
            if len(found) < len(group):
                raise NotFoundError(DELETED)
            taken |= {
                row.name: encoding.decode([row.data], self._manifest[row.name])[rows - rows.min()]
                for row in found
            }
        return [taken[name] for name in names]

    def find(self, name: str, text: str) -> int | None:
        """Look a text up through the index that `encoding.text_index` made for its array."""
        code = encoding.text_hash(text)
        bucket = code % (self._manifest[f"{name}.buckets"]["shape"][0] - 1)
        start, stop = self.take([f"{name}.buckets"], np.array([bucket, bucket + 1]))[0]
        entries = self.take([f"{name}.entries"], np.arange(start, stop))[0]
        positions = entries[entries[:, 0] == code, 1]
        texts = self.take([name], positions)[0].to_pylist()
        return int(positions[texts.index(text)]) if text in texts else None
