"""What is measured about a run: logging windows, evaluations, and the rows that they become."""

import dataclasses
import time
from collections.abc import Callable

import numpy as np

from lfd.checkpoint import encoding
from lfd.checkpoint.log import Contents, Part
from lfd.run import episodes, learner, metrics
from lfd.run.episodes import Score
from lfd.run.job import Job
from lfd.run.metrics import Row
from lfd.tree import Tree

FRAMES_A_SECOND = 30


class Logbook:
    """`step` is the last step whose evaluation and row are done. `snapshots` are policies not yet committed."""

    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings
        self._eval_interval = job.settings.eval_interval if job.env and job.settings.mode != "reward" else 0
        self._log_interval = job.settings.log_interval
        self.step = 0
        self.rows: list[Row] = []
        self.episodes: list[Score] = []
        self.snapshots: dict[int, Tree] = {}
        self.restarts = 0
        self.on_row: Callable[[Row], None] = lambda row: None
        self.on_file: Callable[[str, bytes], None] = lambda name, content: None
        self._evaluated: list[Score] = []
        self._random_return: float | None = None
        self._origin = time.monotonic()

    def next_row(self, step: int) -> int:
        return min(
            step - step % interval + interval for interval in (self._log_interval, self._eval_interval) if interval
        )

    def settle(self, step: int, updates: int, carried: learner.Carried) -> bool:
        """Plays one episode of an evaluation that is due, or else writes any row. Returns whether a window closed."""
        evaluating = self._eval_interval and step % self._eval_interval == 0
        logging = step % self._log_interval == 0
        if evaluating and len(self._evaluated) < self._settings.eval_episodes:
            self._evaluate(step, carried)
            return False
        if evaluating or logging:
            row = self._row(step, updates, carried, bool(evaluating), logging)
            self.rows.append(row)
            self.episodes = [] if logging else self.episodes
        self.step, self._evaluated = step, []
        if evaluating or logging:
            self.on_row(row)
        return logging

    def _evaluate(self, step: int, carried: learner.Carried) -> None:
        job = self._job
        if job.collector:
            job.evaluator.env.adopt(job.collector.env.carried())
        film: list[np.ndarray] | None = [] if self._settings.save_video and not self._evaluated else None
        policy = job.learner.policy(carried)
        score = job.evaluator.episode(lambda *seen: job.actor(policy, *seen[:2]), step, len(self._evaluated), film)
        if film:
            from lfd.envs import video

            self.on_file(f"videos/{step:010d}.mp4", video.encode(film, FRAMES_A_SECOND))
        self._evaluated.append(score)

    def references(self) -> dict[str, tuple[float, float]]:
        if self._job.expert_return is None:
            return self._job.references
        if self._random_return is None:
            self._random_return = self._job.evaluator.random_return()
        return self._job.references | {"scaled_return": (self._random_return, self._job.expert_return)}

    def _row(self, step: int, updates: int, carried: learner.Carried, evaluating: bool, logging: bool) -> Row:
        job, references = self._job, self.references()
        state = job.learner.state(carried)
        # A spreadsheet would turn bare hex such as 12e345 into a number.
        row: Row = {"step": step, metrics.HASH: "h" + encoding.digest(state)[:12], "updates": updates}
        if logging:
            for name, (total, weight) in job.learner.window(carried).items():
                if weight:
                    row[name if "/" in name else f"train/{name}"] = float(total / weight)
        for prefix, scores in (("episode", self.episodes if logging else []), ("eval", self._evaluated)):
            if scores:
                row |= {f"{prefix}/{name}": value for name, value in episodes.summarize(scores, references).items()}
        if evaluating:
            self.snapshots[step] = self.snapshot(state)
        seconds = time.monotonic() - self._origin
        before = self.rows[-1] if self.rows else {"step": 0, "time/seconds": 0}
        return row | {
            "time/seconds": round(seconds, 3),
            "time/steps_per_second": round((step - before["step"]) / max(seconds - before["time/seconds"], 1e-6), 1),
            "time/unix": round(time.time(), 3),
            "time/restarts": self.restarts,
        }

    def snapshot(self, state: Tree) -> Tree:
        """A policy, with what its environment carries across episodes, such as a wrapper's statistics."""
        collector = self._job.collector
        return learner.policy_of(state) | {"carried": collector.env.carried() if collector else None}

    def parts(self, carried: learner.Carried) -> dict[str, Part]:
        finished = list(self.episodes), list(self._evaluated)
        state = {"step": self.step, "random_return": self._random_return, "seconds": time.monotonic() - self._origin}

        def load() -> Tree:
            lists = [[dataclasses.asdict(score) for score in scores] for scores in finished]
            return state | {"episodes": lists[0], "evaluated": lists[1], "sums": self._job.learner.window(carried)}

        return {"logbook": Part(load), **metrics.parts(self.rows)}

    def load(self, contents: Contents) -> Tree:
        """Takes a checkpoint's rows and open windows. Returns the learner's sums."""
        state, self.rows = contents.read("logbook"), metrics.read(contents)
        self.step, self._random_return = state["step"], state["random_return"]
        self.episodes, self._evaluated = ([Score(**x) for x in state[name]] for name in ("episodes", "evaluated"))
        self._origin = time.monotonic() - state["seconds"]
        return state["sums"]
