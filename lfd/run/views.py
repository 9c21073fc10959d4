"""metrics.csv and TensorBoard's event files, made from the committed rows."""

import contextlib
import csv
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

from lfd.checkpoint import views as checkpoint_views
from lfd.checkpoint.log import Record
from lfd.checkpoint.stores import Store
from lfd.nn.backend import tf
from lfd.run import metrics
from lfd.run.metrics import CHUNK_ROWS, HASH, Row

CSV = "metrics.csv"


class Views:
    """Remembers what it has rendered, so that a commit costs only its new rows."""

    def __init__(self) -> None:
        self._columns = ["step", HASH]
        self._lines = io.StringIO()
        self._rows = 0

    def csv(self, rows: list[Row]) -> bytes:
        names = {*self._columns[2:], *(name for row in rows[self._rows :] for name in row)} - {"step", HASH}
        columns = ["step", HASH, *sorted(names, key=lambda name: (name.startswith("time/"), name))]
        if columns != self._columns or not self._rows:
            self._columns, self._lines, self._rows = columns, io.StringIO(), 0
        writer = csv.DictWriter(self._lines, columns, lineterminator="\n")
        if not self._rows:
            writer.writeheader()
        writer.writerows(rows[self._rows :])
        self._rows = len(rows)
        return self._lines.getvalue().encode()


def events(rows: list[Row], new_from: int = 0) -> dict[str, bytes]:
    """One event file for each chunk of rows that has any from `new_from` on."""
    files = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events")
        for start in range(new_from - new_from % CHUNK_ROWS, len(rows), CHUNK_ROWS):
            with tf.io.TFRecordWriter(str(path)) as writer:
                for row in rows[start : start + CHUNK_ROWS]:
                    event = tf.compat.v1.Event(step=row["step"], wall_time=row["time/unix"])
                    for name in sorted(row.keys() - {"step", HASH, "time/unix"}):
                        event.summary.value.add(tag=name, simple_value=row[name])
                    writer.write(event.SerializeToString())
            files[f"tb/events.out.tfevents.{start // CHUNK_ROWS:010d}.lfd"] = path.read_bytes()
    return files


def rebuilder(store: Store) -> Callable[[Record], dict[str, bytes]]:
    """A function from any record of the run to all its views."""

    def build(record: Record) -> dict[str, bytes]:
        rows = metrics.committed(store, record)
        return events(rows) | {CSV: Views().csv(rows)}

    return build


def repair(store: Store, record: Record) -> None:
    """Rebuilds a finished run's views if they are stale. Finding out does not load TensorFlow."""
    rows = metrics.committed(store, record)
    with contextlib.suppress(FileNotFoundError):
        if store.get(CSV) == Views().csv(rows) and len(store.list("tb/")) >= -(-len(rows) // CHUNK_ROWS):
            return
    checkpoint_views.repair(store, rebuilder(store))
