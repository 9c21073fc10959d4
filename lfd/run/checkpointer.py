"""`Checkpointer`: the commit log, buckets, signals and generator state, for a loop of the user's own."""

import contextlib
import functools
import json
import logging
import operator
import os
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from lfd import fields
from lfd.checkpoint import encoding, log
from lfd.checkpoint.background import Committer
from lfd.checkpoint.stores import open_store
from lfd.checkpoint.writer import Writer
from lfd.envs import generators
from lfd.errors import BadInput
from lfd.preemption import notices, signals
from lfd.preemption.stop import Stop
from lfd.run import live
from lfd.run.groups import SaveSettings

_SAVING = ("save_interval", "keep_every", "storage_patience")


class Checkpointer:
    """Saves a dict of arrays, variables and generators, and puts it back in place at the next start.

        with lfd.Checkpointer("runs/mine") as checkpointer:
            for step in checkpointer.steps(state, 10_000):
                ...

    Takes `lfd.train`'s save_interval, keep_every, storage_patience, preemption_notice, preemption_notice_url and
    stop. `settings` is any JSON data, such as hyperparameters, that must not change on resume.
    """

    def __init__(
        self,
        save_dir: str | os.PathLike[str],
        *,
        settings: Mapping[str, Any] | None = None,
        stop: threading.Event | None = None,
        **options: Any,
    ) -> None:
        known = [*_SAVING, *fields.declared(notices.NoticeSettings)]
        for name in options.keys() - known:
            raise fields.unknown("setting", name, known)
        self._saving = fields.build(SaveSettings, {name: options.pop(name) for name in _SAVING if name in options})
        self._notices = fields.build(notices.NoticeSettings, options)
        self._store = open_store(save_dir, self._saving.storage_patience)
        self._steps, self._seconds = self._saving.interval()
        try:
            self._settings = json.loads(json.dumps(dict(settings or {})))
        except (TypeError, ValueError):
            raise BadInput("settings may hold only numbers, text, lists and mappings.") from None
        self._event = stop
        self._open = False
        self._writer: Writer | None = None

    def __enter__(self) -> "Checkpointer":
        self._stop = Stop(self._event)
        with contextlib.ExitStack() as closing:
            closing.enter_context(signals.listen(self._stop))
            closing.enter_context(notices.watch(self._notices, self._stop))
            self._committer = Committer()
            closing.callback(self._committer.close)
            self._closing, self._open = closing.pop_all(), True
        return self

    def __exit__(self, *error: object) -> None:
        """Waits for the commits under way. It starts none, because the state may be halfway through a step."""
        self._open, self._writer = False, None
        self._closing.close()
        self._committer.check()

    def steps(self, state: dict[str, Any], count: int) -> Iterator[int]:
        """Restores `state`, and yields each step up to `count` that is not yet done, counting from 1."""
        for step in range(self.restore(state) + 1, count + 1):
            yield step
            if step < count:
                self.save_if_due(step)
            else:
                self.save(step)
                self._committer.drain()

    def restore(self, state: dict[str, Any]) -> int:
        """Takes the run over, and fills `state` and the global generators from its newest intact checkpoint.

        Returns that checkpoint's step, or 0 with nothing changed if there is none. Later saves read the same dict.
        """
        if not self._open:
            raise BadInput("Use a Checkpointer in a `with` statement, which listens for signals and finishes commits.")
        if not isinstance(state, dict) or not all(isinstance(name, str) for name in state):
            raise BadInput("A Checkpointer's state is a dict with text keys, such as {'model': model}.")
        self._committer.drain()
        self._state, self._layout = state, live.read(state)[1]
        self._writer = Writer.claim(self._store, self._header)
        assert self._writer

        def load(checkpoint: log.Checkpoint, contents: log.Contents) -> tuple[int, dict[str, Any]]:
            return checkpoint.step, dict(zip(contents.digests, contents.read_many(contents.digests), strict=True))

        step, parts = self._writer.restore(load) or (0, {})
        if parts:
            drawn = parts.pop("generators")
            live.write(state, {name.removeprefix("state/"): saved for name, saved in parts.items()})
            generators.restore(drawn)
            logging.getLogger("lfd").info("Resuming %s at step %d.", self._store.location, step)
        self._saved(step)
        return step

    def save_if_due(self, step: int) -> None:
        """Call this when `step` is complete. After a signal or notice it commits, and raises `lfd.Preempted`."""
        self._claimed()
        self._committer.check()
        stopping = self._stop.requested
        due = any(n and step // n > self._step // n for n in (self._steps, self._saving.keep_every))
        if stopping or due or self._stop.take_save_request() or time.monotonic() >= self._deadline:
            self.save(step)
        if stopping:
            self._committer.drain()
            raise self._stop.error()

    def save(self, step: int) -> None:
        """Copies the state as it is after `step`, and commits it in the background."""
        writer, step, period = self._claimed(), operator.index(step), self._saving.keep_every
        self._committer.check()
        if step < self._step:
            raise BadInput(
                f"Step {step} is before step {self._step}, which is saved. Go on from what restore returned."
            )
        values, layout = live.read(self._state)
        if changed := [name for name, kind in layout.items() ^ self._layout.items() if kind.startswith("a variable")]:
            raise BadInput(
                f"The variable '{min(changed)}' has been made or changed since restore, so a new process could not "
                "fill it. Build models and optimisers first, with optimizer.build(variables)."
            )
        trees = {f"state/{name}": value for name, value in values.items()} | {"generators": generators.capture()}
        parts = {name: log.Part(functools.partial(trees.get, name)) for name in trees}
        keep = bool(period and step // period > self._step // period)
        self._committer.submit(
            lambda: writer.commit(step, parts, lambda digests: {"digest": _state_digest(digests)}, keep=keep), not keep
        )
        self._saved(step)

    @property
    def digest(self) -> str | None:
        """The hash of the last committed state, without the global generators; None before the first commit."""
        if self._open:
            self._committer.drain()
        record = log.look(self._store)
        return record.latest.info["digest"] if record and record.latest else None

    def _claimed(self) -> Writer:
        if self._writer is None:
            raise BadInput("Call restore(state) before saving, inside the Checkpointer's `with` statement.")
        return self._writer

    def _saved(self, step: int) -> None:
        self._step, self._deadline = step, time.monotonic() + (self._seconds or float("inf"))

    def _header(self, record: log.Record | None) -> dict[str, Any]:
        header = {"layout": self._layout, "own_settings": self._settings}
        if record is None:
            return header | {"restarts": 0}
        if "layout" not in record.header:
            raise BadInput(
                f"{self._store.location} was written by `lfd train`. Give a Checkpointer a folder of its own."
            )
        for part, now in header.items() if record.latest else ():
            before = record.header[part]
            for name in sorted(name for name in before | now if before.get(name) != now.get(name)):
                raise BadInput(
                    f"In {self._store.location}, '{name}' was {before.get(name, 'absent')}, and is now "
                    f"{now.get(name, 'absent')}. Put it back, or use another save_dir."
                )
        return header | {"restarts": record.header["restarts"] + 1}


def _state_digest(parts: dict[str, str]) -> str:
    # A generator that the loop neither seeds nor uses differs in every process.
    return encoding.digest({name: digest for name, digest in parts.items() if name != "generators"})
