"""Deletes what neither the writer's record nor the one it was built on names.

The writer counts references in memory, so a commit reads nothing and lists no objects to know what it has freed.
"""

import collections
from collections.abc import Iterator, Mapping

from lfd.checkpoint import objects, records
from lfd.checkpoint.objects import Table
from lfd.checkpoint.records import Checkpoint, Record
from lfd.checkpoint.stores import Store, delete_all

# The claim, and the first commit for the uploads that the previous writer still had in flight at the claim.
_FULL_SWEEPS = 2


class Pruner:
    """One writer's account of which objects are needed."""

    def __init__(self, store: Store):
        self._store = store
        self._held: dict[tuple[int, int, bool], Checkpoint] = {}
        self._archive_pages: set[str] = set()
        self._pages: dict[str, Table] = {}  # the pages of held checkpoints; empty where unreadable
        self._unreadable: set[str] = set()
        self._references: collections.Counter[str] = collections.Counter()
        self._freed: set[str] = set()
        self._protected = 0
        self._sweeps = _FULL_SWEEPS

    def prune(self, record: Record, base: Record | None, listed: list[int], pages: Mapping[str, Table]) -> None:
        """Call once `record` is confirmed as the highest of `listed`. `pages` are tables of parts already in hand."""
        both = [record, base] if base else [record]
        self._count(both, pages)

        # An unreadable page may name anything uploaded up to its own record, and someone may yet repair it.
        unreadable = self._unreadable.union(*(one.unread for one in both))
        protected = max(map(objects.number_of, unreadable), default=0)
        if protected < self._protected:
            self._sweeps = max(self._sweeps, 1)
        self._protected = protected
        if self._sweeps:
            self._freed.update(filter(objects.NAME.fullmatch, self._store.list(objects.FOLDER)))
            self._sweeps -= 1

        garbage = [records.name_for(number) for number in listed if number < record.number and number != record.base]
        garbage += [
            name
            for name in sorted(self._freed)
            if name not in self._references and protected < objects.number_of(name) <= record.number
        ]
        delete_all(self._store, garbage)
        self._freed.clear()

    def _count(self, both: list[Record], known: Mapping[str, Table]) -> None:
        held = {(one.number, one.step, one.kind == "snapshot"): one for record in both for one in record.checkpoints}
        added = [one for key, one in held.items() if key not in self._held]
        dropped = [one for key, one in self._held.items() if key not in held]
        wanted = {name for one in added for name in one.pages if name not in self._pages}
        read, errors = objects.read_pages(self._store, sorted(wanted - known.keys()))
        self._pages.update({name: known.get(name) or read.get(name, {}) for name in wanted})
        self._unreadable.update(errors)

        archive_pages = {name for record in both for name in [*record.pages, *record.unread]}
        for name in [*archive_pages, *(name for one in added for name in self._named_by(one))]:
            self._hold(name)
        for name in [*self._archive_pages, *(name for one in dropped for name in self._named_by(one))]:
            self._release(name)
        self._held, self._archive_pages = held, archive_pages

    def _named_by(self, checkpoint: Checkpoint) -> Iterator[str]:
        yield from checkpoint.pages
        yield from (row[0] for row in checkpoint.parts.values())

    def _hold(self, name: str) -> None:
        self._references[name] += 1
        if self._references[name] == 1:
            for row in self._pages.get(name, {}).values():
                self._hold(row[0])

    def _release(self, name: str) -> None:
        self._references[name] -= 1
        if self._references[name] == 0:
            del self._references[name]
            self._freed.add(name)
            self._unreadable.discard(name)
            for row in self._pages.pop(name, {}).values():
                self._release(row[0])
