"""What a store is, how a location names one, and how to keep several of its requests in flight."""

from __future__ import annotations

import collections
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Protocol, TypeVar

from lfd.checkpoint.disk import DiskStore
from lfd.errors import BadInput

T = TypeVar("T")
R = TypeVar("R")

_BYTES_IN_FLIGHT = 64 << 20


class Store(Protocol):
    """Named byte strings. A write that has returned is durable; one that has not may be absent or torn."""

    location: str
    concurrency: int  # how many requests are worth having in flight

    def put(self, name: str, data: bytes) -> None:
        """Writes `name`, replacing what was there."""

    def create_if_absent(self, name: str, data: bytes) -> bool:
        """Writes `name` unless it exists. False may also mean that this call wrote it and the reply was lost."""

    def get(self, name: str) -> bytes:
        """Raises FileNotFoundError if there is no such name."""

    def entries(self) -> list[str]:
        """The files and folders at the top level, ascending. Folders end with a slash."""

    def list(self, prefix: str) -> list[str]:
        """Every full name that starts with `prefix`, at any depth, ascending."""

    def delete(self, name: str) -> None:
        """Removes `name` if it exists."""


def open_store(location: str | os.PathLike[str], patience: float = 600) -> Store:
    """The store at a path or an s3://, gs:// or az:// address. Opening and reading create nothing.

    A bucket's outage is retried for `patience` seconds, and then raises StorageError.
    """
    location = os.fspath(location)
    if not location.strip() or "\0" in location:
        raise BadInput(f"{location!r} is not a location. Give a folder, or an s3://, gs:// or az:// address.")
    if "://" in location:
        from lfd.checkpoint.bucket import BucketStore

        return BucketStore(location, patience)
    if location.lower().startswith(("s3:/", "gs:/", "az:/")):  # what pathlib makes of an address
        raise BadInput(f"'{location}' has one slash where a bucket's address has two. Give it as text, not a Path.")
    return DiskStore(location)


def overlapped(
    store: Store,
    request: Callable[[T], R],
    items: Iterable[T],
    size: Callable[[T], int] = lambda item: 0,
    most: int = 64,
) -> Iterator[R]:
    """`map(request, items)` with several requests in flight, `most` at most, bounded too by their `size` in bytes.

    `items` is consumed on the calling thread. No request is still running once the iterator has ended or raised.
    """
    if store.concurrency == 1:
        yield from map(request, items)
        return
    flying: collections.deque[tuple[Future[R], int]] = collections.deque()
    try:
        for item in items:
            flying.append((start(request, item), size(item)))
            while len(flying) >= min(most, store.concurrency) or sum(held for _, held in flying) > _BYTES_IN_FLIGHT:
                yield flying.popleft()[0].result()
        while flying:
            yield flying.popleft()[0].result()
    finally:
        wait([outcome for outcome, _ in flying])


def start(request: Callable[..., R], *arguments: object) -> Future[R]:
    """Calls `request` on a thread of its own. An executor would refuse work once the main thread had returned."""
    outcome: Future[R] = Future()

    def run() -> None:
        try:
            outcome.set_result(request(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="lfd-store", daemon=True).start()
    return outcome


def put_all(store: Store, named: Iterable[tuple[str, bytes]]) -> None:
    """Writes every (name, data), drawing the next only when there is room for it."""
    for _ in overlapped(store, lambda item: store.put(*item), named, size=lambda item: len(item[1])):
        pass


def delete_all(store: Store, names: Iterable[str]) -> None:
    """Removes every name."""
    for _ in overlapped(store, store.delete, names):
        pass
