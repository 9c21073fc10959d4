"""`Run`: reads a stored run, finished or live. Nothing here writes, and only a policy loads TensorFlow."""

import datetime
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lfd.checkpoint import log
from lfd.checkpoint.stores import open_store
from lfd.errors import BadInput
from lfd.run import metrics

if TYPE_CHECKING:
    from lfd.run.debugging import Update
    from lfd.run.policy import Policy

READ_PATIENCE = 20


class Run:
    """`RUN`, or `RUN@STEP` for a kept checkpoint or policy snapshot, or `RUN@best` for the best evaluated one.

    `code` repeats the settings that name the user's own code, which is never loaded from a stored run.
    """

    def __init__(self, location: str | os.PathLike[str], code: Mapping[str, Any] | None = None) -> None:
        self.code: dict[str, Any] = dict(location.code if isinstance(location, Run) else {}) | dict(code or {})
        text = os.fspath(location)
        match = None if os.path.isdir(text) else re.fullmatch(r"(.+)@(best|\d[\d_]*(?:\.\d+)?(?:e\d+)?)", text)
        self.location: str = match[1] if match else text
        self.at: str | None = match[2] if match else None
        self.store = open_store(self.location, READ_PATIENCE)

    def __str__(self) -> str:
        return self.location + (f"@{self.at}" if self.at else "")

    __fspath__ = __str__  # so that a Run can be given wherever its address can

    def __repr__(self) -> str:
        return f"Run({str(self)!r})"

    @property
    def record(self) -> log.Record:
        return log.read(self.store, self.checked)

    def checked(self, record: log.Record) -> log.Record:
        if "settings" not in record.header:
            raise BadInput(f"{self.location} was written by a Checkpointer, not by `lfd train`.")
        return record

    @property
    def header(self) -> dict[str, Any]:
        return self.record.header

    @property
    def settings(self) -> dict[str, Any]:
        """The stored settings, with those derived at the first start filled in."""
        from lfd.run import settings

        return settings.in_header(self.header)

    def checkpoint(self, record: log.Record) -> log.Checkpoint:
        """The one that this names: the latest without `@`, and a full one in preference to a snapshot."""
        if record.latest is None:
            raise BadInput(f"{self.location} has no checkpoint yet.")
        if self.at is None:
            return record.latest
        step = self._best_step(record) if self.at == "best" else float(self.at)
        found = [one for one in record.checkpoints if one.step == step]
        if not found:
            nearest = sorted(sorted({one.step for one in record.checkpoints}, key=lambda other: abs(other - step))[:5])
            raise BadInput(
                f"{self.location} keeps nothing at step {step:.0f}. Nearest: {', '.join(map(str, nearest))}."
            )
        return max(found, key=lambda one: (one.info.get("settled", True), one.kind != "snapshot"))

    def _best_step(self, record: log.Record) -> int:
        assert record.latest
        held = {one.step for one in record.checkpoints}
        rows = [row for row in metrics.committed(self.store, record) if "eval/return" in row and row["step"] in held]
        return max(reversed(rows), key=lambda row: row["eval/return"])["step"] if rows else record.latest.step

    def full_checkpoint(self, record: log.Record) -> log.Checkpoint:
        checkpoint = self.checkpoint(record)
        if checkpoint.kind == "snapshot":
            raise BadInput(f"{self} is only a policy snapshot. Full checkpoints are kept by --keep_every.")
        return checkpoint

    @property
    def digest(self) -> str:
        """The hash of the training state: learner, replay rows, counters and the episode in progress."""
        return self.full_checkpoint(self.record).info["digest"]

    @property
    def metrics(self) -> list[metrics.Row]:
        """The committed rows of metrics.csv."""

        def rows(record: log.Record) -> list[metrics.Row]:
            end = self.checkpoint(record).step if self.at else float("inf")
            return [row for row in metrics.committed(self.store, record) if row["step"] <= end]

        return log.read(self.store, rows)

    def status(self) -> dict[str, Any]:
        record = self.record
        header, checkpoint = record.header, self.full_checkpoint(record) if self.at else record.latest
        settings, info, step = (
            header["settings"] | header["derived"],
            checkpoint.info if checkpoint else {},
            checkpoint.step if checkpoint else 0,
        )
        last = settings["training_steps"] + settings.get("online_steps", 0)
        when = checkpoint and datetime.datetime.fromtimestamp(checkpoint.time, datetime.UTC).isoformat(
            timespec="seconds"
        )
        return {
            "algo": settings["algo"],
            "env": settings["env"],
            "step": step,
            "training_steps": last,
            "updates": info.get("updates", 0),
            "finished": bool(info.get("settled") and (step >= last or info["stopped_early"])),
            "diverged": "diverged" in info,
            "divergence": info.get("diverged"),
            "restarts": header["restarts"],
            "exact": not info.get("inexact"),
            "inexact": info.get("inexact"),
            "code_changes": header["code_changes"],
            "digest": info.get("digest"),
            "last_commit_time": when,
            "eval_return": info.get("eval_return"),
            "checkpoints": [one.step for one in record.checkpoints if one.kind != "snapshot"],
            "snapshots": [one.step for one in record.checkpoints if one.kind == "snapshot"],
        }

    def requirements(self) -> list[str]:
        """The library versions that computed the checkpoint, as lines of a requirements file."""
        machine = self.full_checkpoint(self.record).info["machine"]
        comment = f"# Python {machine['python']} on {machine['platform']}, lfd numerics version {machine['numerics']}"
        return [comment, *(f"{name}=={version}" for name, version in machine["versions"].items())]

    def check(self) -> list[str]:
        """Reads every stored byte against its checksum. One line for each damage found."""
        return log.check(self.store)

    def policy(self, **code: Any) -> "Policy":
        """A function from observations to actions, in the environment's own units."""
        from lfd.run.policy import Policy

        return Policy(Run(self, code))

    def load_update(self, number: int, **settings: Any) -> "Update":
        """The state, batch and key of update `number`, counted from 0, to run uncompiled under a debugger."""
        from lfd.run import debugging

        return debugging.load_update(Run(self, settings), number)


def load_policy(run: str | os.PathLike[str], **code: Any) -> "Policy":
    """The policy of `RUN`, `RUN@STEP` or `RUN@best`, as a function from observations to actions."""
    return Run(run).policy(**code)
