"""Whether lfd learns while it is being killed: `python -m benchmarks.results [PART...]`. Resumable.

Each part runs files of `benchmarks/sweeps/` with `lfd sweep`, trains the peers, and prints a table. Curves go to
`PART.png` in the work folder.
"""

import concurrent.futures
import contextlib
import queue
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import lfd
from benchmarks import harness, recorded
from benchmarks.harness import WORK, by_seed
from lfd import children
from lfd.datasets import load, write
from lfd.preemption.stop import Stop
from lfd.report.writing import report
from lfd.run import session, settings

SECONDS_BETWEEN_KILLS = 120


def sweep(name: str) -> dict[str, list[lfd.Run]]:
    """Finishes a sweep, sending SIGKILL to its runs every so often. Gives each algorithm's runs."""
    command = [sys.executable, "-m", "lfd", "sweep", str(Path(__file__).resolve().parent / f"sweeps/{name}.yaml")]
    with subprocess.Popen(command, cwd=WORK) as process:
        while process.poll() is None:
            try:
                process.wait(SECONDS_BETWEEN_KILLS)
            except subprocess.TimeoutExpired:
                for run in psutil.Process(process.pid).children():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        run.kill()
    if process.returncode:
        raise SystemExit(process.returncode)
    runs: dict[str, list[lfd.Run]] = {}
    for folder in sorted((WORK / "sweeps" / name).glob("*seed=*")):
        run = lfd.Run(folder)
        runs.setdefault(run.settings["algo"], []).append(run)
    return runs


def curves(name: str) -> None:
    report(str(WORK / "sweeps" / name), out=str(WORK / f"{name}.png"), metric="eval/return")


def returns(run: lfd.Run) -> dict[int, float]:
    return {row["step"]: row["eval/return"] for row in run.metrics if "eval/return" in row}


def final(runs: list[lfd.Run]) -> str:
    return by_seed([returns(run)[run.settings["training_steps"]] for run in runs])


def kills(runs: list[lfd.Run]) -> str:
    statuses = [run.status() for run in runs]
    exact = sum(status["exact"] for status in statuses)
    return f"{sum(status['restarts'] for status in statuses)}; {exact} of {len(runs)} exact"


def by_peer(function: str, runs: Iterable[lfd.Run], *passed: str) -> list[Any]:
    """What a peer gives for each run's algorithm, task, length, seed and `passed` settings. One trains on each core."""
    names = ("algo", "env", "training_steps", "seed", "eval_episodes", *passed)
    requests = [{name: run.settings[name] for name in names} for run in runs]
    cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in children.usable_cores():
        cores.put(core)

    def train(request: dict[str, Any]) -> Any:
        core = cores.get()
        try:
            with harness.Peer(cores=[core]) as peer:
                return peer(function, **request)
        finally:
            cores.put(core)

    def remembered(request: dict[str, Any]) -> Any:
        name = "-".join([function, *(Path(str(value)).stem for value in request.values())])
        return harness.remembered(name, lambda: train(request))

    with concurrent.futures.ThreadPoolExecutor(cores.qsize()) as pool:
        return list(pool.map(remembered, requests))


def compare(name: str, peer: str, function: str, *passed: str) -> None:
    runs = sweep(name)
    curves(name)
    every = [run for group in runs.values() for run in group]
    theirs = dict(zip(every, by_peer(function, every, *passed), strict=True))
    harness.table(
        ["", "lfd", peer, "Restarts"],
        ([algo, final(group), by_seed([theirs[run] for run in group]), kills(group)] for algo, group in runs.items()),
    )


def halfcheetah() -> None:
    compare("halfcheetah", "SBX", "sbx_return")


def flips() -> None:
    """How HalfCheetah's runs fare with more seeds, and with the 10,000 random steps that published runs began with."""
    swept = {name: sweep(name) for name in ("halfcheetah", "more_seeds", "warm_up")}
    rows = [
        [f"{algo}, {name}", final(runs), _upside_down(map(_pitches, runs)), kills(runs)]
        for name, groups in swept.items()
        for algo, runs in groups.items()
    ]
    theirs = by_peer("sbx_cheetah", swept["more_seeds"]["sac"])
    scores, pitches = ([one[name] for one in theirs] for name in ("return", "pitches"))
    rows.append(["SBX's sac, more_seeds", by_seed(scores), _upside_down(pitches), ""])
    harness.table(["", "Return", "Upside down", "Restarts"], rows)


def _pitches(run: lfd.Run) -> np.ndarray:
    return lfd.collect(run, replay=True).observations[:, 1]


def _upside_down(pitches: Iterable[np.ndarray]) -> str:
    """For each run, the share of its last 10,000 states in training."""
    return "; ".join(f"{np.mean(np.cos(pitch[-10_000:]) < 0):.0%}" for pitch in pitches)


def offline() -> None:
    recorded.halfcheetah_medium()
    compare("offline", "d3rlpy", "d3rlpy_return", "dataset")


def _write_pairs(run: lfd.Run) -> None:
    """The demonstrated steps that a DAC run learned from, as a dataset of one-step episodes."""
    path = WORK / f"hopper-pairs-{run.settings['seed']}.hdf5"
    if path.exists():
        return
    given = {name: run.settings[name] for name in ("algo", "env", "seed", "num_expert_trajectories")}
    with session.open_job(settings.resolve(given | {"dataset": WORK / "hopper-expert.hdf5"}), Stop()) as job:
        shown = job.sampler.expert
    assert shown and (shown.columns["mask"] > 0).all(), "The expert never falls."
    count = len(shown.rows)
    steps = {"actions": shown.columns["action"], "rewards": shown.columns["reward"], "terminals": np.zeros(count, bool)}
    write.write(lfd.Episodes(observations=shown.observations, lengths=np.ones(count, int), **steps), path, "d4rl")


def imitation() -> None:
    shown = recorded.dataset("hopper-expert.hdf5", recorded.policy("cs285_Hopper"), env="Hopper-v5", episodes=25)
    goal = 0.8 * np.mean(load.load(str(shown)).returns)
    runs = sweep("imitation")
    for run in runs["dac"]:
        _write_pairs(run)
    runs |= sweep("cloning")
    curves("imitation")

    def row(algo: str, group: list[lfd.Run]) -> list[str]:
        reached = [next((f"{step:,}" for step, x in returns(run).items() if x >= goal), "never") for run in group]
        best = by_seed([max(returns(run).values()) for run in group])
        return [algo, final(group), best, "; ".join(reached), kills(group)]

    header = ["", "Final", "Best evaluation", f"First step above {goal:,.0f}", "Restarts"]
    harness.table(header, (row(*item) for item in runs.items()))


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    harness.run_parts([halfcheetah, flips, imitation, offline])
