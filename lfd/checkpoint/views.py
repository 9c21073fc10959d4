"""Files for people and other programs (metrics.csv, tb/). They are output only: no resume reads them."""

from collections.abc import Callable, Mapping

from lfd.checkpoint import log
from lfd.checkpoint.records import Record
from lfd.checkpoint.stores import Store, overlapped, put_all
from lfd.errors import Damaged

Build = Callable[[Record], Mapping[str, bytes]]


def repair(store: Store, build: Build) -> None:
    """Makes the views what `build` gives for the highest record, writing only those that differ. Needs no claim."""

    def stale(view: tuple[str, bytes]) -> tuple[str, bytes] | None:
        try:
            return None if store.get(view[0]) == view[1] else view
        except FileNotFoundError:
            return view

    while True:
        record, highest = log.survey(store)
        try:
            put_all(store, filter(None, overlapped(store, stale, build(record).items() if record else [])))
        except Damaged:
            if not log.moved(store, highest):
                raise
        else:
            if not log.moved(store, highest):
                return
