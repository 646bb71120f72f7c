"""Named arrays: the form in which inputs, shards and results are passed around and stored."""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cohortaudit.core.cells import Ints


class Arrays:
    """numpy or Arrow arrays by name, in memory. A callable entry is computed on first use.

    The service overrides these methods to read only the chunks it needs from a database, so a result is
    read by the same code wherever it lives.
    """

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = dict(entries)

    def names(self) -> Collection[str]:
        return self._entries.keys()

    def __getitem__(self, name: str) -> Any:
        if callable(entry := self._entries[name]):
            entry = self._entries[name] = entry()
        return entry

    def take(self, names: Sequence[str], rows: Ints) -> list[Any]:
        """Some rows of each of several arrays."""
        return [
            array[rows] if isinstance(array := self[name], np.ndarray) else array.take(rows) for name in names
        ]

    def find(self, name: str, text: str) -> int | None:
        """The position of `text` in an array of unique texts."""
        position: int = pc.index(self[name], text).as_py()
        return None if position < 0 else position

    def get(self, name: str) -> Any:
        return self[name] if name in self.names() else None

    def json(self, name: str) -> Any:
        return json.loads(self[name].tobytes())

    def lazily(self) -> dict[str, Any]:
        """Entries for another `Arrays` that shares these."""
        return {name: partial(self.__getitem__, name) for name in self.names()}

    def all(self) -> dict[str, Any]:
        return {name: self[name] for name in self.names()}


def as_json(document: Any) -> Ints:
    """A JSON document as an array of bytes."""
    return np.frombuffer(json.dumps(document, allow_nan=False, separators=(",", ":")).encode(), np.uint8)
