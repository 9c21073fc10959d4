"""The one training loop. It moves in small pieces, and its whole state can be saved after any of them."""

import concurrent.futures
import dataclasses
import fractions
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lfd import tree
from lfd.checkpoint.log import Contents, Part
from lfd.errors import Damaged, Diverged
from lfd.run import learner as learners
from lfd.run.job import Job
from lfd.run.logbook import Logbook
from lfd.tree import Tree

T = TypeVar("T")

SECONDS_A_CALL = 0.2


def interruptibly(work: Callable[[], T], check: Callable[[], None]) -> T:
    """`work()` on another thread, abandoned if `check` raises meanwhile. It must change nothing that is saved."""
    pool = concurrent.futures.ThreadPoolExecutor(1, "lfd-call")
    future = pool.submit(work)
    pool.shutdown(wait=False)
    while not concurrent.futures.wait([future], timeout=0.05).done:
        check()
    return future.result()


class Loop:
    """At each step: the updates owed, then evaluation and logging, then the next step."""

    def __init__(self, job: Job) -> None:
        self.job, self.settings, self.learner = job, job.settings, job.learner
        self.carried = self.learner.carry(self.learner.first)
        self.step = 0
        self.updates = 0
        self.owed = job.settings.pretrain_steps
        self.logbook = Logbook(job)
        self._rate = fractions.Fraction(job.updates_per_step).limit_denominator(10**6)
        self._random_steps = 0 if job.offline_steps else job.settings.random_actions
        start = job.settings.min_samples_to_start
        self._learning_starts = self._random_steps if start is None else start
        self._update_every = job.settings.update_every
        self._seconds_an_update = float("inf")
        self._policy = self.learner.policy(self.carried)

    @property
    def settled(self) -> bool:
        """Whether nothing remains to be done at this step."""
        return not self.owed and self.logbook.step == self.step

    @property
    def stopped_early(self) -> bool:
        period = self.job.agent.stop_interval
        return bool(
            period and self.step % period == 0 and self.job.agent.stopped(self.learner.state(self.carried)["agent"])
        )

    def advance(self, boundary: int, most_updates: float = float("inf")) -> None:
        """Does the next piece of work, going no further than step `boundary` or `most_updates` updates in all."""
        if self.owed:
            self.owed -= self._learn(min(self.owed, most_updates - self.updates), offline=False)
        elif self.logbook.step < self.step:
            if self.logbook.settle(self.step, self.updates, self.carried):
                self.carried = dataclasses.replace(self.carried, sums=self.learner.no_sums)
        elif self.step < self.job.offline_steps:
            end = min(boundary, self.job.offline_steps, self.logbook.next_row(self.step), most_updates)
            if period := self.job.agent.stop_interval:
                end = min(end, self.step - self.step % period + period)
            self.step += self._learn(end - self.step, offline=True)
        else:
            self._collect()

    def _collect(self) -> None:
        assert self.job.collector
        taken = self.step - self.job.offline_steps
        if score := self.job.collector.step(self.step, None if taken < self._random_steps else self._policy):
            self.logbook.episodes.append(score)
        self.step += 1
        if (taken + 1) % self._update_every == 0:
            self.owed += self._due(taken + 1) - self._due(taken + 1 - self._update_every)

    def _due(self, steps: int) -> int:
        return max(0, steps - self._learning_starts) * self._rate.numerator // self._rate.denominator

    def _learn(self, most: float, offline: bool) -> int:
        """Up to `most` updates in one call, sized so that a signal is heard soon. Returns how many."""
        timely = max(1, int(SECONDS_A_CALL / self._seconds_an_update))
        count = int(
            min(most, timely, self.learner.capacity, self.job.sampler.uniform_until(self.updates) - self.updates)
        )
        started = time.perf_counter()
        batches, keys = (
            self.job.sampler.batches(self.updates, count),
            learners.keys(self.settings.seed, self.updates, count),
        )

        def call() -> tuple[learners.Carried, bool]:
            return self.learner.update(self.carried, batches, keys, self.step, offline)

        carried, finite = call() if self._seconds_an_update < SECONDS_A_CALL else interruptibly(call, self.job.check)
        if not finite:
            raise self._divergence(batches, keys, offline)
        self._seconds_an_update = (time.perf_counter() - started) / count
        self._accept(carried)
        self.updates += count
        return count

    def _accept(self, carried: learners.Carried) -> None:
        self.carried, self._policy = carried, self.learner.policy(carried)

    def _divergence(self, batches: Tree, keys: np.ndarray, offline: bool) -> Diverged:
        """Goes through a failed call again one update at a time, and stays on the last good one."""
        for index in range(len(keys)):
            batch, key = tree.map(lambda x: x[index : index + 1], [batches, keys])  # noqa: B023
            carried, finite = self.learner.update(self.carried, batch, key, self.step, offline)
            if not finite:
                break
            self._accept(carried)
            self.updates += 1
            self.step, self.owed = self.step + offline, self.owed - (not offline)
        bad = _not_finite(self.learner.state(carried)["agent"])
        first = min(bad, key=lambda name: (not name.startswith(("discriminator", "value", "critic")), "_" in name))
        cause = "".join(f" Its batch has one in '{name}'." for name in _not_finite(batch)[:1])
        return Diverged(f"Update {self.updates} (step {self.step}) left a NaN or infinity in '{first}'.{cause}")

    def parts(self) -> dict[str, Part]:
        """The whole state as of now. Nothing large is copied or computed until a part is loaded."""
        carried, collector = self.carried, self.job.collector
        episode, generators = collector.state() if collector and collector.buffer.rows else (None, None)
        counters = {"step": self.step, "updates": self.updates, "owed": self.owed, "collector": episode}
        return {
            "policy": Part(lambda: learners.split(self.learner.state(carried))["policy"]),
            "learner": Part(lambda: learners.split(self.learner.state(carried))["learner"]),
            "loop": Part(lambda: counters),
            "generators": Part(lambda: generators),
            **(collector.buffer.parts() if collector else {}),
            **self.logbook.parts(carried),
        }

    def load_learner(self, state: Tree, sums: Tree = None) -> None:
        wanted, found = learners.layout(self.learner.first), learners.layout(state)
        for name in sorted(name for name in wanted.keys() | found.keys() if wanted.get(name) != found.get(name)):
            raise Damaged(f"The stored learner has {found.get(name, 'nothing')} for '{name}', not {wanted.get(name)}.")
        self._accept(self.learner.carry(state, sums))

    def load(self, contents: Contents, same_episode: bool = True) -> str | None:
        """Takes a checkpoint's state. Returns why the episode could not be restored exactly, if so."""
        policy, learner, counters, generators = contents.read_many(["policy", "learner", "loop", "generators"])
        self.load_learner(learners.join(policy, learner), self.logbook.load(contents))
        self.step, self.updates, self.owed = counters["step"], counters["updates"], counters["owed"]
        if self.job.buffer:
            self.job.buffer.clear()  # a newer checkpoint may have been loaded in part
        if not (self.job.collector and counters["collector"]):
            return None
        self.job.collector.buffer.load(counters["collector"]["replay"], contents)
        return self.job.collector.load(counters["collector"], generators if same_episode else None)


def _not_finite(arrays: Tree) -> list[str]:
    return [name for name, leaf in tree.items(arrays) if not np.isfinite(leaf).all()]
