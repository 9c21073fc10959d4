"""Decides when to commit, and hands the state to the background thread that does."""

import time
from collections.abc import Callable
from typing import Any

from lfd.checkpoint import encoding
from lfd.checkpoint.background import Committer
from lfd.checkpoint.writer import Writer
from lfd.run import views
from lfd.run.groups import MAX_STEPS, SaveSettings
from lfd.run.loop import Loop
from lfd.run.metrics import TRAINING_PARTS, Row


def digest_of(parts: dict[str, str]) -> str:
    """A run's digest, from those of its parts."""
    return encoding.digest({name: digest for name, digest in parts.items() if name.startswith(TRAINING_PARTS)})


class Saver:
    """`facts` go into each checkpoint's info. `on_commit` is given all committed rows, on the background thread."""

    def __init__(
        self, loop: Loop, writer: Writer, facts: dict[str, Any], on_commit: Callable[[list[Row]], None]
    ) -> None:
        self._loop, self._writer, self._facts, self._on_commit = loop, writer, facts, on_commit
        self._committer = Committer()
        self._views = views.Views()
        self._rows_shown: int | None = None
        self._steps, self._seconds = loop.settings.group(SaveSettings).interval()
        self._keep_every = loop.settings.keep_every
        self._periods = [period for period in (self._steps, self._keep_every) if period]
        self._saved_step = loop.step if loop.settled else -1
        self._restart_clock()

    def _restart_clock(self) -> None:
        self._deadline = time.monotonic() + (self._seconds or float("inf"))

    def next_step(self) -> int:
        """The next step at which a commit is due."""
        step = self._loop.step
        return min([step - step % period + period for period in self._periods], default=MAX_STEPS)

    def save_if_due(self) -> None:
        """Also raises the error of a commit that has failed."""
        self._committer.check()
        loop = self._loop
        on_a_period = self._periods and loop.step != self._saved_step and any(loop.step % n == 0 for n in self._periods)
        if (on_a_period and loop.settled) or time.monotonic() >= self._deadline:
            self.save()

    def save(self, keep: bool = False, **facts: Any) -> None:
        """Starts a commit of the state as it is now, and returns at once."""
        loop, writer, logbook = self._loop, self._writer, self._loop.logbook
        step, parts, rows, snapshots = loop.step, loop.parts(), len(logbook.rows), list(logbook.snapshots)
        info = (
            self._facts
            | facts
            | {"updates": loop.updates, "settled": loop.settled, "stopped_early": loop.stopped_early}
        )
        keep |= bool(loop.settled and step and self._keep_every and step % self._keep_every == 0)
        self._saved_step = step if loop.settled else self._saved_step
        self._restart_clock()

        def commit() -> None:
            committed = logbook.rows[:rows]
            info["eval_return"] = next(
                (row["eval/return"] for row in reversed(committed) if "eval/return" in row), None
            )
            new = {at: logbook.snapshots[at] for at in snapshots if at in logbook.snapshots}
            writer.commit(step, parts, lambda digests: info | {"digest": digest_of(digests)}, keep=keep, snapshots=new)
            for at in new:
                del logbook.snapshots[at]
            self._show(committed)

        self._committer.submit(commit, droppable=not keep)

    def _show(self, rows: list[Row]) -> None:
        if len(rows) != self._rows_shown:
            # The table goes last: a finished run takes it as the sign that every view is up to date.
            if events := views.events(rows, self._rows_shown or 0):
                self._writer.write_views(events)
            self._writer.write_views({views.CSV: self._views.csv(rows)}, views.rebuilder(self._writer.store))
            self._rows_shown = len(rows)
            self._on_commit(rows)

    def write_file(self, name: str, content: bytes) -> None:
        self._committer.submit(lambda: self._writer.write_views({name: content}), droppable=False)

    def finish(self) -> None:
        """Waits for every commit, and raises the error of any that failed."""
        self._committer.close()
        self._committer.check()
