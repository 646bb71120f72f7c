"""The stored form of an array. What is written here must stay readable by every later release.

Format 1: a numpy array is its little-endian bytes in C order, cut between rows. An Arrow array is one
IPC stream for each chunk. A layout gives the type, the shape and the rows per chunk. Nothing is pickled.
"""

import zlib
from collections.abc import Iterator
from math import prod
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from typing_extensions import TypedDict

FORMAT = 1
LOOKUP_CHUNK = 2**16
BULK_CHUNK = 2**20


class Layout(TypedDict):
    kind: Literal["numpy", "arrow"]
    type: str
    shape: list[int]
    rows: int


def layout(array: Any, chunk_bytes: int) -> Layout:
    rows = max(1, chunk_bytes * len(array) // max(array.nbytes, 1))
    if isinstance(array, np.ndarray):
        if array.dtype.kind not in "biuf":
            raise TypeError(f"Arrays of {array.dtype} cannot be stored.")
        return {
            "kind": "numpy",
            "type": array.dtype.newbyteorder("<").str,
            "shape": list(array.shape),
            "rows": rows,
        }
    return {"kind": "arrow", "type": str(array.type), "shape": [len(array)], "rows": rows}


def chunk_count(layout: Layout) -> int:
    return -(-layout["shape"][0] // layout["rows"])


def row_bytes(layout: Layout) -> int:
    return prod(layout["shape"][1:]) * np.dtype(layout["type"]).itemsize


def encode(array: Any, layout: Layout) -> Iterator[bytes]:
    for start in range(0, len(array), layout["rows"]):
        piece = array[start : start + layout["rows"]]
        if layout["kind"] == "numpy":
            yield np.asarray(piece, layout["type"]).tobytes()
        else:
            sink, batch = pa.BufferOutputStream(), pa.record_batch([piece], ["values"])
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield sink.getvalue().to_pybytes()


def decode(pieces: list[bytes], layout: Layout) -> Any:
    """The rows in some of an array's chunks."""
    if layout["kind"] == "numpy":
        rows = -1 if row_bytes(layout) else layout["shape"][0]
        return np.frombuffer(bytearray().join(pieces), layout["type"]).reshape(rows, *layout["shape"][1:])
    arrays = [pa.ipc.open_stream(piece).read_next_batch()[0] for piece in pieces]
    return pa.concat_arrays(arrays) if arrays else pa.array([], pa.type_for_alias(layout["type"]))


def text_hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def text_index(name: str, texts: pa.Array) -> dict[str, Any]:
    """A hash table over an array of texts: each bucket's start, and (hash, position) entries by bucket."""
    codes = np.fromiter(map(zlib.crc32, texts.cast(pa.large_binary()).to_pylist()), np.uint32, len(texts))
    count = len(texts) // 4 + 1
    order = np.argsort(codes % count)
    starts = np.concatenate([[0], np.cumsum(np.bincount(codes % count, minlength=count))])
    entries = np.column_stack([codes[order], order]).astype(np.uint32)
    return {f"{name}.buckets": starts.astype(np.uint32), f"{name}.entries": entries}
