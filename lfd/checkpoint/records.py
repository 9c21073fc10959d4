"""One entry of a run's log: what it says, and its bytes."""

import dataclasses
import functools
import json
import re
from typing import Any, Literal

import xxhash

from lfd.checkpoint import encoding
from lfd.checkpoint.objects import Table
from lfd.checkpoint.stores import Store
from lfd.errors import Damaged

FOLDER = "log/"
NAME = re.compile(r"log/(\d{10})\.json")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A full state ("recent", or "kept" for good) or a policy ("snapshot") at one step."""

    step: int
    kind: Literal["recent", "kept", "snapshot"]
    info: dict[str, Any]
    number: int  # of the record that committed it
    time: float  # seconds since 1970; for people only, never for ordering
    pages: list[str]  # objects that hold its table of parts: name -> [object, digest, sealed]
    parts: Table  # rows of that table held in place

    @property
    def key(self) -> str:
        """Its name among a record's checkpoints. A new one replaces any of the same name."""
        return f"{self.step:012d}/{self.kind}"


@dataclasses.dataclass(frozen=True)
class Record:
    """The state of a run. Older checkpoints that are kept for good are listed in pages, so the record stays small."""

    number: int
    base: int  # the record it was built on; 0 for the first
    writer: str
    header: dict[str, Any]
    newest: list[Checkpoint]  # the last few full checkpoints, oldest first
    loose: Table  # archived checkpoints, by key, that are in no page yet
    pages: dict[str, Table]  # the other archived checkpoints
    unread: list[str]  # pages that have not been read, or could not be

    @property
    def archive(self) -> Table:
        """Every archived checkpoint's fields, by key."""
        return {key: row for rows in [*self.pages.values(), self.loose] for key, row in rows.items()}

    @functools.cached_property
    def checkpoints(self) -> list[Checkpoint]:
        """All of them, by ascending step. At one step a snapshot comes first, then older before newer."""
        found = [Checkpoint(**row) for row in self.archive.values()] + self.newest
        return sorted(found, key=lambda one: (one.step, one.kind != "snapshot", one.number))

    @property
    def latest(self) -> Checkpoint | None:
        """The newest full checkpoint."""
        return self.newest[-1] if self.newest else None


def name_for(number: int) -> str:
    """The name of a record. Names sort as their numbers do."""
    return f"{FOLDER}{number:010d}.json"


def numbers(store: Store) -> list[int]:
    """The numbers in the log, ascending. Stray files are passed over."""
    return [int(match[1]) for name in store.list(FOLDER) if (match := NAME.fullmatch(name))]


def plain(value: dict[str, Any]) -> dict[str, Any]:
    """A copy of `value` as it will be read back from a record."""
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def encode(record: Record) -> bytes:
    """One line of JSON that holds the record and its checksum."""
    body = {
        "version": encoding.VERSION,
        "number": record.number,
        "base": record.base,
        "writer": record.writer,
        "header": record.header,
        "newest": [vars(checkpoint) for checkpoint in record.newest],
        "loose": record.loose,
        "pages": [*record.unread, *record.pages],
    }
    return _wrap(json.dumps(body, separators=(",", ":")).encode())


def read(store: Store, number: int) -> Record:
    """A record with all its pages still unread. Raises Damaged, naming it."""
    name = name_for(number)
    try:
        data = store.get(name)
    except FileNotFoundError:
        raise Damaged(f"{name} is missing from {store.location}.") from None
    text = data[_BODY_START:-2]
    if _wrap(text) != data:
        raise Damaged(f"{name} in {store.location} is damaged, or its writer was killed while writing it.")
    try:
        body = json.loads(text)
        encoding.require_version(body["version"])
        if body["number"] != number:
            raise ValueError("it was written under another number")
        newest = [Checkpoint(**row) for row in body["newest"]]
        return Record(number, body["base"], body["writer"], body["header"], newest, body["loose"], {}, body["pages"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise Damaged(f"{name} in {store.location} is not a valid record: {error}.") from None


def _wrap(text: bytes) -> bytes:
    return b'{"checksum":"%s","record":%s}\n' % (xxhash.xxh3_128_hexdigest(text).encode(), text)


_BODY_START = len(_wrap(b"")) - 2
