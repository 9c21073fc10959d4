"""Reading a run: its highest record, and the parts of a checkpoint. Nothing here writes."""

import dataclasses
import fnmatch
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from lfd.checkpoint import objects, records
from lfd.checkpoint.objects import Table
from lfd.checkpoint.records import Checkpoint, Record
from lfd.checkpoint.stores import Store, overlapped
from lfd.errors import BadInput, Damaged
from lfd.tree import Tree

__all__ = ["Checkpoint", "Contents", "Part", "Record", "check", "contents", "look", "read"]

T = TypeVar("T")

logger = logging.getLogger("lfd")

# What file systems, file browsers and schedulers put in a folder before the run does.
_HARMLESS = (".*", "lost+found/", "thumbs.db", "desktop.ini", "@eadir/", "*_$folder$", "*.out", "*.err", "*.log")
_READ_AHEAD = 8


@dataclasses.dataclass(frozen=True)
class Part:
    """One piece of a checkpoint. `load` runs on the committing thread, one part at a time.

    A sealed part never changes, so one that the previous checkpoint holds sealed is neither loaded nor uploaded.
    """

    load: Callable[[], Tree]
    sealed: bool = False


class Contents:
    """The parts of one checkpoint. `digests` maps each part's name to the digest of its tree."""

    def __init__(self, store: Store, checkpoint: Checkpoint, pages: dict[str, Table]):
        self._store = store
        self._step = checkpoint.step
        self.pages = pages
        self.table = {name: row for rows in [*pages.values(), checkpoint.parts] for name, row in rows.items()}
        self.digests: dict[str, str] = {name: self.table[name][1] for name in sorted(self.table)}

    def read(self, name: str) -> Tree:
        """A part's tree. Raises Damaged, naming the object or the part that is lacking."""
        return objects.read(self._store, self._object(name))

    def read_many(self, names: Iterable[str]) -> Iterator[Tree]:
        """`map(read, names)`, with the next few already on their way: much faster from a bucket."""
        wanted = [self._object(name) for name in names]
        for name, data in zip(wanted, _fetch_ahead(self._store, objects.fetch, wanted), strict=True):
            yield objects.unpack(self._store, name, data)

    def _object(self, name: str) -> str:
        if name not in self.table:
            raise Damaged(f"The checkpoint at step {self._step} in {self._store.location} lacks the part '{name}'.")
        return self.table[name][0]


def contents(store: Store, checkpoint: Checkpoint) -> Contents:
    """Reads a checkpoint's table of parts, and none of the parts."""
    pages, errors = objects.read_pages(store, checkpoint.pages)
    for error in errors.values():
        raise error
    return Contents(store, checkpoint, pages)


def look(store: Store) -> Record | None:
    """The highest readable record, or None where no run has begun.

    Raises BadInput if the place holds something else, and Damaged if it holds a run with no readable record.
    """
    return survey(store)[0]


def survey(store: Store) -> tuple[Record | None, int]:
    """What `look` gives, and the highest number in the log, readable or not (0 for an empty log)."""
    listed = records.numbers(store)
    while True:
        record, damage = _highest_readable(store, listed)
        if record is not None and not damage:
            return record, listed[-1]
        refusal = None if record else _why_not_new(store, listed, damage)
        if refusal and _highest_readable(store, listed)[0]:
            continue  # it was only being written, and its writer has since gone on to upload
        before, listed = listed, records.numbers(store)
        if listed[-1:] != before[-1:]:
            continue
        if refusal:
            raise refusal
        for error in damage if record else []:
            logger.warning("%s Going on without it.", error)
        return record, max(listed, default=0)


def read(store: Store, function: Callable[[Record], T]) -> T:
    """`function(record)` for a run that may be live: damage counts only if the log has not moved meanwhile."""
    while True:
        record, highest = survey(store)
        if record is None:
            raise BadInput(f"There is no run in {store.location}.")
        try:
            return function(record)
        except Damaged:
            if not moved(store, highest):
                raise


def moved(store: Store, highest: int) -> bool:
    """Whether the log has gone past the number `highest`."""
    return max(records.numbers(store), default=0) > highest


def check(store: Store) -> list[str]:
    """Reads every record, and every object that one names, against its checksum. One line for each damage."""
    intact: set[str] = set()  # objects never change, so starting over on a live run reads only what is new
    while True:
        listed = records.numbers(store)
        if not listed and look(store) is None:
            raise BadInput(f"There is no run in {store.location}.")
        damage = _damage(store, listed, intact)
        if not moved(store, max(listed, default=0)) or (listed and not damage):
            return damage


def _damage(store: Store, listed: list[int], intact: set[str]) -> list[str]:
    errors: list[Damaged] = []
    found: list[Record] = []
    for number in listed:
        try:
            found.append(records.read(store, number))
        except Damaged as error:
            if number in records.numbers(store):  # or else the writer has just pruned it
                errors.append(error)
    # Below these two are only records that were about to be pruned, whose objects may have gone first.
    checkpoints = []
    for record in found[-1:] + [one for one in found[-2:-1] if one.number == found[-1].base]:
        record, lost = _with_pages(store, record)
        checkpoints += record.checkpoints
        errors += lost
    pages, unread = objects.read_pages(store, {name for one in checkpoints for name in one.pages})
    errors += unread.values()
    tables = [*pages.values(), *(one.parts for one in checkpoints)]
    names = sorted({row[0] for rows in tables for row in rows.values()} - intact)

    def verify(store: Store, name: str) -> Damaged | None:
        try:
            objects.read(store, name)
        except Damaged as error:
            return error
        intact.add(name)
        return None

    errors += filter(None, _fetch_ahead(store, verify, names))
    return sorted({str(error) for error in errors})


def _fetch_ahead(store: Store, request: Callable[[Store, str], T], names: list[str]) -> Iterator[T]:
    return overlapped(store, lambda name: request(store, name), names, most=_READ_AHEAD)


def _with_pages(store: Store, record: Record) -> tuple[Record, list[Damaged]]:
    pages, errors = objects.read_pages(store, record.unread)
    return dataclasses.replace(record, pages=pages, unread=list(errors)), list(errors.values())


def _highest_readable(store: Store, listed: list[int]) -> tuple[Record | None, list[Damaged]]:
    damage: list[Damaged] = []
    for number in reversed(listed):
        try:
            record, lost = _with_pages(store, records.read(store, number))
            return record, damage + lost
        except Damaged as error:
            damage.append(error)
    return None, damage


def _why_not_new(store: Store, listed: list[int], damage: list[Damaged]) -> BadInput | Damaged | None:
    """Why a place with no readable record may not be started from zero.

    Objects are uploaded and records pruned only after a record was whole. So torn records numbered from 1, and
    nothing else, are starts that were killed during their first write.
    """
    held = [name for name in store.entries() if name not in (records.FOLDER, objects.FOLDER)]
    held += store.list(records.FOLDER) + store.list(objects.FOLDER)
    others = [name for name in held if not records.NAME.fullmatch(name) and not _harmless(name)]
    if any(map(objects.NAME.fullmatch, others)) or (listed and (others or listed[-1] != len(listed))):
        cause = damage[0] if damage else f"{store.location} holds a run's objects, but its log is missing."
        return Damaged(f"{cause} No record is readable: bring the run back from a copy, or start in another folder.")
    if others:
        advice = "Give a run's own folder or, to start one, a new or empty folder."
        return BadInput(f"{store.location} is not a run: it holds '{others[0]}'. {advice}")
    return None


def _harmless(name: str) -> bool:
    name = name.removeprefix(records.FOLDER).removeprefix(objects.FOLDER).lower()
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in _HARMLESS)
