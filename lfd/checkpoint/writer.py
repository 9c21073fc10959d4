"""The one process that may add to a run. It holds no lock and reads no clock: the log itself shuts out the others."""

import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from lfd.checkpoint import encoding, log, objects, records
from lfd.checkpoint.log import Contents, Part
from lfd.checkpoint.objects import Table
from lfd.checkpoint.pruning import Pruner
from lfd.checkpoint.records import Checkpoint, Record
from lfd.checkpoint.stores import Store, delete_all, put_all
from lfd.checkpoint.views import Build, repair
from lfd.errors import BadInput, Damaged, StorageError, TakenOver
from lfd.tree import Tree

T = TypeVar("T")
Json = dict[str, Any]

logger = logging.getLogger("lfd")

NEWEST = 3  # full checkpoints kept besides those kept for good
_CLAIM_ATTEMPTS = 100
_CREATE_ATTEMPTS = 5


class Writer:
    """Made by `claim`. Use it from one thread at a time. `record` is its last confirmed record."""

    def __init__(self, store: Store, record: Record):
        self.store = store
        self.record = record
        self._pruner = Pruner(store)
        self._built_on: Contents | None = None
        self._restored: Checkpoint | None = None
        self._to_keep: Checkpoint | None = None
        self._failed: list[Checkpoint] = []
        self._ended: Exception | None = None

    @classmethod
    def claim(cls, store: Store, decide: Callable[[Record | None], Json | None]) -> "Writer | None":
        """Takes the run over. `decide(record)` gives the header to claim with, None for no claim, or raises.

        It is asked again whenever another process gets a record in first.
        """
        for _ in range(_CLAIM_ATTEMPTS):
            base, highest = log.survey(store)
            header = decide(base)
            if header is None:
                return None
            copied = base or Record(0, 0, "", {}, [], {}, {}, [])
            record = dataclasses.replace(
                copied, number=highest + 1, base=copied.number, writer=os.urandom(8).hex(), header=records.plain(header)
            )
            name, data = records.name_for(record.number), records.encode(record)
            if not _create(store, name, data):
                continue
            created_twice = store.create_if_absent(name, data)
            listed = records.numbers(store)
            if not _is_highest(record, listed):
                continue
            if created_twice:
                store.delete(name)
                raise BadInput(
                    f"{store.location} ignores create-if-absent, so two processes could overwrite each other's "
                    "commits. Use a store that has conditional writes."
                )
            writer = cls(store, record)
            writer._prune(base, listed, {})
            return writer
        raise TakenOver(f"Another process keeps writing to {store.location}. Stop it first.")

    def restore(self, load: Callable[[Checkpoint, Contents], T]) -> T | None:
        """`load` of the newest full checkpoint for which it does not raise Damaged. None if there is none yet."""
        errors = []
        for checkpoint in reversed(self.record.checkpoints):
            if checkpoint.kind == "snapshot":
                continue
            try:
                contents = log.contents(self.store, checkpoint)
                loaded = load(checkpoint, contents)
            except Damaged as error:
                self._confirm()
                logger.warning("The checkpoint at step %d cannot be used: %s", checkpoint.step, error)
                self._failed.append(checkpoint)
                errors.append(error)
            else:
                self._built_on, self._restored = contents, checkpoint
                return loaded
        if errors:
            self._ended = Damaged(f"No checkpoint is intact. {errors[0]}")
            raise self._ended
        return None

    def keep_restored(self) -> None:
        """The checkpoint that `restore` loaded is kept for good, from the next commit on."""
        self._to_keep = self._restored

    def commit(
        self,
        step: int,
        parts: Mapping[str, Part],
        info: Json | Callable[[dict[str, str]], Json],
        *,
        keep: bool = False,
        snapshots: Mapping[int, Tree] = {},
        header: Json | None = None,
    ) -> Checkpoint:
        """Stores a full checkpoint, and returns once it counts.

        A callable `info` is given the parts' digests. `keep` keeps the checkpoint for good, as are `snapshots`
        (step -> policy). `header` replaces the record's.
        """
        if self._ended:
            raise self._ended
        if any(one.step > step and one not in self._failed for one in self.record.newest):
            raise ValueError(f"Step {step} is before the newest checkpoint.")
        draft = _Draft(self.record.number + 1)
        try:
            put_all(self.store, self._uploads(draft, int(step), parts, info, keep, snapshots, header))
        except Exception as error:
            try:
                delete_all(self.store, sorted(draft.names))  # a full disk must have room for the next claim
            except StorageError:
                self._ended = error  # a deletion may yet land, on what another attempt would upload
            raise
        record, base = draft.record, self.record
        try:
            if not _create(self.store, records.name_for(record.number), records.encode(record)):
                raise self._taken_over()
            self.record = record
            listed = self._confirm()
            if base.number not in listed:
                raise self._gone()
        except Exception as error:
            self._ended = error  # the record may exist, so nothing more may be uploaded under its number
            raise
        self._built_on, self._to_keep, self._failed = draft.contents, None, []
        self._prune(base, listed, draft.contents.pages)
        return record.newest[-1]

    def write_views(self, views: Mapping[str, bytes], rebuild: Build | None = None) -> None:
        """Writes files such as metrics.csv. Raises TakenOver if the log has moved.

        They may then have landed on the new writer's, so they are first made what `rebuild(record)` gives.
        """
        if self._ended:
            raise self._ended
        put_all(self.store, views.items())
        try:
            self._confirm()
        except TakenOver:
            if rebuild:
                repair(self.store, rebuild)
            raise

    def _uploads(
        self,
        draft: "_Draft",
        step: int,
        parts: Mapping[str, Part],
        info: Json | Callable[[dict[str, str]], Json],
        keep: bool,
        snapshots: Mapping[int, Tree],
        header: Json | None,
    ) -> Iterator[tuple[str, bytes]]:
        """Fills in `draft`, yielding each object as soon as it is encoded, so that all share one round trip."""
        held = self._built_on.table if self._built_on else {}
        table: Table = {}
        for name in sorted(parts):
            if parts[name].sealed and name in held and held[name][2]:
                table[name] = held[name]
            else:
                table[name] = draft.add_part(parts[name].load(), parts[name].sealed)
                yield from draft.take()
        archived = []
        for at, policy in snapshots.items():
            rows = {"policy": draft.add_part(policy, False)}
            archived.append(Checkpoint(int(at), "snapshot", {}, draft.number, draft.time, [], rows))
            yield from draft.take()

        # The last page holds what changes at every commit; the others are handed on.
        old = dict(list(self._built_on.pages.items())[:-1]) if self._built_on else {}
        pages, loose = objects.paginate({name: row for name, row in table.items() if row[2]}, old, draft.add_page)
        changing = loose | {name: row for name, row in table.items() if not row[2]}
        pages[draft.add_page(changing)] = changing
        told = records.plain(info({name: row[1] for name, row in table.items()}) if callable(info) else info)
        checkpoint = Checkpoint(step, "kept" if keep else "recent", told, draft.number, draft.time, list(pages), {})
        draft.contents = Contents(self.store, checkpoint, pages)

        newest, archive = self._retain(checkpoint, archived)
        pages, loose = objects.paginate(archive, self.record.pages, draft.add_page)
        draft.record = dataclasses.replace(
            self.record,
            number=draft.number,
            base=self.record.number,
            header=self.record.header if header is None else records.plain(header),
            newest=newest,
            loose=loose,
            pages=pages,
        )
        yield from draft.take()

    def _retain(self, added: Checkpoint, snapshots: list[Checkpoint]) -> tuple[list[Checkpoint], Table]:
        """The next record's newest checkpoints, and its archive."""
        newest = [
            dataclasses.replace(one, kind="kept") if one == self._to_keep else one
            for one in self.record.newest
            if one not in self._failed
        ]
        newest = [one for one in newest if one.step != added.step or (one.kind, added.kind) == ("kept", "recent")]
        newest.append(added)
        gone = {one.key for one in [*self._failed, added]}
        archive = {key: row for key, row in self.record.archive.items() if key not in gone}
        archive.update({one.key: vars(one) for one in [*newest[:-NEWEST], *snapshots] if one.kind != "recent"})
        return newest[-NEWEST:], archive

    def _confirm(self) -> list[int]:
        """The log's numbers, if this writer's record is the highest of them."""
        listed = records.numbers(self.store)
        if self.record.number > max(listed, default=0):
            raise self._gone()
        if not _is_highest(self.record, listed):
            self._ended = self._taken_over()
            raise self._ended
        return listed

    def _gone(self) -> StorageError:
        return StorageError(f"The run has gone from {self.store.location}. Was it deleted, or unmounted?")

    def _taken_over(self) -> TakenOver:
        return TakenOver(f"Another process has taken over {self.store.location}, so this one stops.")

    def _prune(self, base: Record | None, listed: list[int], pages: Mapping[str, Table]) -> None:
        try:
            self._pruner.prune(self.record, base, listed, pages)
        except StorageError as error:  # the record counts already, and the next prune makes up for this one
            logger.warning("Old checkpoints were not removed. %s", error)


class _Draft:
    """A commit in the making: the objects encoded for it, and in the end its record."""

    record: Record
    contents: Contents

    def __init__(self, number: int):
        self.number = number
        self.time = round(time.time(), 3)
        self.names: set[str] = set()
        self._waiting: list[tuple[str, bytes]] = []

    def add_part(self, tree: Tree, sealed: bool) -> list[Any]:
        return [self._add(encoding.encode(tree)), encoding.digest(tree), sealed]

    def add_page(self, rows: Table) -> str:
        return self._add(objects.encode_page(rows))

    def take(self) -> Iterator[tuple[str, bytes]]:
        while self._waiting:
            yield self._waiting.pop()

    def _add(self, data: bytes) -> str:
        name = objects.name_for(self.number, data)
        if name not in self.names:
            self.names.add(name)
            self._waiting.append((name, data))
        return name


def _is_highest(record: Record, listed: list[int]) -> bool:
    """Creating a record proves nothing alone, because a pruned number can be created again."""
    return listed[-1:] == [record.number]


def _create(store: Store, name: str, data: bytes) -> bool:
    """Whether the record is ours. A refusal may be the answer to a retry of our own request, so it is read back."""
    for _ in range(_CREATE_ATTEMPTS):
        if store.create_if_absent(name, data):
            return True
        with contextlib.suppress(FileNotFoundError):  # pruned since, or S3 refused both sides of a race
            return store.get(name) == data
    raise StorageError(f"{store.location} refuses to create {name}, yet does not hold it. Try again later.")
