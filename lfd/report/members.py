"""Finds the runs that a report covers, and reads what it needs from each."""

import dataclasses
import functools
import itertools
import logging
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lfd.checkpoint import records
from lfd.checkpoint.stores import open_store
from lfd.errors import BadInput
from lfd.run.metrics import Row
from lfd.run.stored import READ_PATIENCE, Run
from lfd.sweep import root

MOST_RUNS = 2000


@dataclasses.dataclass(frozen=True)
class Restart:
    """One or more restarts between two rows. `seconds` is the training done by then, and `lost` the time they cost."""

    step: int
    seconds: float
    lost: float


@dataclasses.dataclass(frozen=True)
class Member:
    run: Run
    name: str
    settings: dict[str, Any]
    status: dict[str, Any]
    rows: list[Row]

    def series(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """The steps at which `metric` has a finite value, and those values."""
        rows = [row for row in self.rows if isinstance(x := row.get(metric), int | float) and math.isfinite(x)]
        return np.array([row["step"] for row in rows]), np.array([row[metric] for row in rows], float)

    @functools.cached_property
    def restarts(self) -> list[Restart]:
        """The clock ran on while the run was down, starting, or redoing uncommitted work; training time did not."""
        return [
            Restart(
                after["step"],
                after["time/seconds"],
                max(0, after["time/unix"] - before["time/unix"] - (after["time/seconds"] - before["time/seconds"])),
            )
            for before, after in itertools.pairwise(self.rows)
            if after["time/restarts"] > before["time/restarts"]
        ]

    @property
    def seconds(self) -> float:
        return self.rows[-1]["time/seconds"] if self.rows else 0

    @property
    def lost(self) -> float:
        return sum(restart.lost for restart in self.restarts)

    @property
    def untimed(self) -> bool:
        """Whether a restart came before the first row or after the last, where its cost cannot be measured."""
        timed = self.rows[-1]["time/restarts"] - self.rows[0]["time/restarts"] if self.rows else 0
        return self.status["restarts"] > timed

    @property
    def state(self) -> str:
        return "diverged" if self.status["diverged"] else "finished" if self.status["finished"] else "unfinished"


def read(locations: Sequence[str | os.PathLike[str]]) -> list[Member]:
    """Each location is a run, a sweep, or a folder of runs."""
    found: dict[str, str] = {}
    for location in [os.fspath(one) for one in locations]:
        if os.path.isfile(location) and len(locations) > 1:  # as in runs/*
            logging.getLogger("lfd").info("Passing over the file %s.", location)
            continue
        for one in list(_expand(location)) or [location]:
            found.setdefault(one.rstrip("/") if "://" in one else os.path.realpath(os.path.expanduser(one)), one)
    if not 0 < len(found) <= MOST_RUNS:
        raise BadInput(f"A report takes from 1 to {MOST_RUNS} runs, not {len(found)}.")
    shared = os.path.commonprefix([os.path.dirname(place) + "/" for place in found]).rpartition("/")[0]
    members = []
    for place, location in found.items():
        run = Run(location)
        members.append(Member(run, place[len(shared) + 1 :], run.settings, run.status(), run.metrics))
    return members


def _expand(location: str, depth: int = 2) -> Iterator[str]:
    store = open_store(location, READ_PATIENCE)
    entries = store.entries()
    if records.FOLDER in entries and records.numbers(store):
        yield location
    elif (names := root.members(location)) is not None:
        if not names:
            raise BadInput(f"No run of the sweep {location} has a checkpoint yet.")
        yield from names
    elif depth:
        for entry in entries:
            if entry.endswith("/") and entry[0] not in "._":
                yield from _expand(root.location_of(location, entry[:-1]), depth - 1)
