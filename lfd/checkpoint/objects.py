"""Immutable objects, and long tables kept in them as pages that one commit hands on to the next."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lfd.checkpoint import encoding
from lfd.checkpoint.stores import Store, overlapped
from lfd.errors import Damaged
from lfd.tree import Tree

FOLDER = "objects/"
NAME = re.compile(r"objects/\d{10}-[0-9a-f]{32}")

PAGE_ROWS = 128
LOOSE_ROWS = 16

Table = dict[str, Any]  # values are JSON


def name_for(number: int, data: bytes) -> str:
    """The name of encoded bytes uploaded for record `number`. No later commit uploads under it again."""
    return f"{FOLDER}{number:010d}-{encoding.checksum(data)}"


def number_of(name: str) -> int:
    """The record that an object was uploaded for."""
    return int(name[len(FOLDER) : len(FOLDER) + 10])


def fetch(store: Store, name: str) -> bytes:
    """An object's bytes, for `unpack`. Raises Damaged if it is missing."""
    if not NAME.fullmatch(name):
        raise Damaged(f"{store.location} refers to {name!r}, which is not the name of an object.")
    try:
        return store.get(name)
    except FileNotFoundError:
        raise Damaged(f"{name} is missing from {store.location}.") from None


def unpack(store: Store, name: str, data: bytes) -> Tree:
    """The tree in an object's bytes. Raises Damaged, naming the object."""
    try:
        if not name.endswith("-" + encoding.checksum(data)):
            raise Damaged("its checksum does not match")
        return encoding.decode(data)
    except Damaged as error:
        raise Damaged(f"{name} in {store.location} is damaged: {error}.") from None


def read(store: Store, name: str) -> Tree:
    """The tree in an object. Raises Damaged, naming the object."""
    return unpack(store, name, fetch(store, name))


def encode_page(rows: Table) -> bytes:
    """The bytes of an object that holds rows of a table."""
    return encoding.encode(json.dumps(rows).encode())


def read_pages(store: Store, names: Iterable[str]) -> tuple[dict[str, Table], dict[str, Damaged]]:
    """The rows of each page that can be read, and the error of each that cannot."""

    def attempt(name: str) -> tuple[str, Table | Damaged]:
        try:
            return name, json.loads(read(store, name))
        except Damaged as error:
            return name, error

    results = dict(overlapped(store, attempt, names))
    return (
        {name: rows for name, rows in results.items() if not isinstance(rows, Damaged)},
        {name: error for name, error in results.items() if isinstance(error, Damaged)},
    )


def paginate(table: Table, old: Mapping[str, Table], add: Callable[[Table], str]) -> tuple[dict[str, Table], Table]:
    """Splits a table into pages and a few loose rows, keeping each `old` page whose rows all still hold.

    `add(rows)` stores a new page and names it. What is written depends on what changed, not on the table's length.
    """
    pages = {name: rows for name, rows in old.items() if rows.items() <= table.items()}
    loose = dict(table)
    for rows in pages.values():
        for key in rows:
            loose.pop(key, None)
    if len(loose) <= LOOSE_ROWS:
        return pages, loose
    for name in [name for name, rows in pages.items() if len(rows) < PAGE_ROWS]:
        loose.update(pages.pop(name))
    ordered = sorted(loose.items())
    for start in range(0, len(ordered), PAGE_ROWS):
        rows = dict(ordered[start : start + PAGE_ROWS])
        pages[add(rows)] = rows
    return pages, {}
