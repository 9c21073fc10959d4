"""The rows of metrics that a run has logged: an append-only list, stored in chunks like the replay buffer."""

import json
from typing import Any

from lfd.checkpoint import log
from lfd.checkpoint.log import Contents, Part
from lfd.checkpoint.stores import Store

CHUNK_ROWS = 256
HASH = "learner_hash"
TRAINING_PARTS = ("policy", "learner", "loop", "replay/")
"""The parts of a checkpoint that a run's digest covers. Metrics are not among them."""

Row = dict[str, Any]


def parts(rows: list[Row]) -> dict[str, Part]:
    """The rows so far. Rows appended later are not included."""

    def chunk(start: int, stop: int) -> Part:
        return Part(lambda: json.dumps(rows[start:stop]).encode(), sealed=stop - start == CHUNK_ROWS)

    starts = range(0, len(rows), CHUNK_ROWS)
    return {f"metrics/{start // CHUNK_ROWS:06d}": chunk(start, min(start + CHUNK_ROWS, len(rows))) for start in starts}


def read(contents: Contents) -> list[Row]:
    names = [name for name in contents.digests if name.startswith("metrics/")]
    return [row for chunk in contents.read_many(names) for row in json.loads(chunk)]


def committed(store: Store, record: log.Record) -> list[Row]:
    return read(log.contents(store, record.latest)) if record.latest else []


def timeless(row: Row) -> Row:
    """The columns that every repeat of a run must agree on."""
    return {name: value for name, value in row.items() if not name.startswith("time/")}
