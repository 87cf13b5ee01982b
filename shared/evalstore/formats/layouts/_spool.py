"""Gathers the parts of examples that are spread over a file, and keeps them on disk until its end."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Any

from evalstore.formats._json_values import Number

_MEMORY_BYTES = 2**20


class Spool:
    """Values by key. Memory holds each key and one number, however many values it has. Add all before reading any."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES, prefix="evalstore-")  # noqa: SIM115
        self._pickler = pickle.Pickler(self._file)
        self._pickler.dispatch_table = {Number: lambda number: (Number, (bytes(number),))}
        self._latest: dict[str, int] = {}
        """Where each key's last value is. A value is stored with the place of the one before it."""

    def close(self) -> None:
        self._file.close()

    def __contains__(self, key: str) -> bool:
        return key in self._latest

    def __iter__(self) -> Iterator[str]:
        """The keys, in the order in which they first came."""
        return iter(self._latest)

    def add(self, key: str, value: Any) -> None:
        place = self._file.tell()
        self._pickler.dump((self._latest.get(key), value))
        self._pickler.clear_memo()
        self._latest[key] = place

    def __getitem__(self, key: str) -> list[Any]:
        """The key's values, in the order in which they were added."""
        values, place = [], self._latest.get(key)
        while place is not None:
            self._file.seek(place)
            place, value = pickle.load(self._file)
            values.append(value)
        return values[::-1]
