"""The process that talks to Weights & Biases. It reads lists of rows from standard input, one a line, until its end.

A file named `wandb-run/PROJECT/ID.STEP` in the run holds the W&B run's id for every later start, on any machine.
"""

import contextlib
import json
import os
import queue
import signal
import threading
import time
import urllib.parse
from typing import Any

from lfd.checkpoint.stores import open_store
from lfd.preemption.signals import SIGNALS

LINGER = 60.0  # seconds that this process may outlive training
RETRY = 60.0


class Sender:
    """One W&B run. W&B knows which steps it has; offline, STEP in the file's name stands in for that."""

    def __init__(self, location: str, entity: str | None, project: str, config: dict[str, Any]) -> None:
        import wandb

        self._store = open_store(location, LINGER)
        self._folder = "wandb-run/" + urllib.parse.quote(f"{entity or ''}+{project}", safe="+") + "/"
        if not self._marks():
            self._store.put(f"{self._folder}{os.urandom(8).hex()}.{0:012d}", b"")
        self._id = self._marks()[0][0]
        self.run = wandb.init(
            entity=entity,
            project=project,
            id=self._id,
            resume="allow",
            name=os.path.basename(location.rstrip("/")),
            # Console output and system figures would be this process's, not training's.
            settings=wandb.Settings(console="off", silent=True, x_disable_stats=True, x_disable_meta=True),
        )
        self.run.config.update(config, allow_val_change=True)

    def _marks(self) -> list[tuple[str, int]]:
        names = [name.removeprefix(self._folder).partition(".") for name in self._store.list(self._folder)]
        return [(id, int(step)) for id, _, step in names if id and step.isdecimal()]

    def send(self, rows: list[dict[str, Any]]) -> None:
        marks = [step for id, step in self._marks() if id == self._id] if self.run.offline else []
        first = max([self.run.step, *marks])
        rows = [row for row in rows if row["step"] >= first]
        if rows and self.run.offline:
            self._store.put(f"{self._folder}{self._id}.{rows[-1]['step'] + 1:012d}", b"")
        for row in rows:
            self.run.log({name: value for name, value in row.items() if name != "step"}, step=row["step"], commit=True)
        for step in marks if rows else ():
            self._store.delete(f"{self._folder}{self._id}.{step:012d}")


def _read(batches: queue.SimpleQueue) -> None:
    with open(0, encoding="utf-8") as lines:  # not sys.stdin, whose lock would hold up the exit
        for line in lines:
            if line.endswith("\n"):  # or else training was killed halfway through it
                batches.put(json.loads(line))
    batches.put(None)
    time.sleep(LINGER)
    os._exit(1)


def main() -> None:
    for number in SIGNALS:  # Slurm signals every process of a job, and the last rows come after that
        signal.signal(number, signal.SIG_IGN)
    report = os.dup(1)  # not inherited, so that W&B's own processes do not hold it open
    os.dup2(2, 1)

    def say(text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(report, " ".join(text.split())[:400].encode() + b"\n")

    batches: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=_read, args=(batches,), daemon=True).start()
    opening = batches.get()
    sender, waiting, failed_at = None, [], None
    batch = opening and []
    while opening:
        waiting += batch or []
        if failed_at is None or batch is None or time.monotonic() - failed_at > RETRY:
            try:
                sender = sender or Sender(**opening[0])
                sender.send(waiting)
                waiting = []
                if batch is None:
                    sender.run.finish()
            except Exception as error:
                if failed_at is None:
                    say(f"W&B is not being updated, and training goes on. {type(error).__name__}: {error}")
                failed_at = time.monotonic()
        if batch is None:
            return
        batch = batches.get()


if __name__ == "__main__":
    main()
