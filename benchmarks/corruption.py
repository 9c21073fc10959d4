"""IQL, RIQL and TRACER on corrupted Hopper data: `python -m benchmarks.corruption [learn|table|speed|variants]`.

`learn` trains whatever is unfinished and prints the table; `table` prints it for the runs that have finished.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lfd
from benchmarks import flops, harness
from lfd import tree
from lfd.agents.tracer import TRACER
from lfd.datasets import corruption, d4rl, load
from lfd.nn import robust
from lfd.nn.backend import Tensor, tf
from lfd.run import attack, compiled, job, learner

FOLDER = harness.WORK / "corruption"
SOURCE = harness.WORK / "hopper-sac"
FINAL_EPISODES = 20

AGENTS: dict[str, dict[str, Any]] = {
    "iql": {"preset": "robust", "training_steps": 100_000},
    "riql": {"preset": "paper", "training_steps": 100_000},
    "tracer": {"preset": "paper", "training_steps": 20_000},
}
DAMAGE: dict[str, dict[str, Any]] = {
    "dynamics": {"corruption": "random", "corrupt": "dynamics"},
    "clean": {},
    "mixed": {"corruption": "random"},
}
PUBLISHED = {"dynamics": "1.3 / 51.5 / 49.8", "clean": "97.4 / - / -", "mixed": "25.3 / 22.5 / 28.8"}
"""IQL / RIQL / TRACER on D4RL's hopper-medium-replay-v2: TRACER's paper and README, and CORL's for clean data."""


def dataset() -> Path:
    """The whole replay buffer of a short SAC run, from its random start on."""
    path = FOLDER / "hopper-medium-replay.hdf5"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        run = lfd.train(
            algo="sac", env="Hopper-v5", save_dir=SOURCE, training_steps=150_000, random_actions=5000, eval_episodes=3
        )
        lfd.collect(run, path, replay=True)
    return path


def settings(algo: str, damage: str) -> dict[str, Any]:
    return {"algo": algo, "dataset": dataset(), "env": "Hopper-v5"} | AGENTS[algo] | DAMAGE[damage]


def learn() -> None:
    compiled.select_device("cpu", threads=1)
    for damage in DAMAGE:
        for algo, own in AGENTS.items():
            if not (result := FOLDER / f"{algo}-{damage}.json").exists():
                evaluations = {"eval_interval": own["training_steps"] // 5, "eval_episodes": 3}
                run = lfd.train(**settings(algo, damage) | evaluations, save_dir=result.with_suffix(""))
                partial = result.with_suffix(".partial")
                partial.write_text(json.dumps(lfd.evaluate(run, FINAL_EPISODES)["returns"]))
                partial.replace(result)
    table()


def table() -> None:
    hopper = d4rl.lookup("hopper-medium-replay-v2")
    assert hopper

    def cell(result: Path) -> str:
        if not result.exists():
            return "not finished"
        returns = np.array(json.loads(result.read_text()))
        scores = np.array([hopper.normalized_score(one) for one in returns])
        return f"{scores.mean():.1f} ± {scores.std():.1f} ({returns.mean():.0f} ± {returns.std():.0f})"

    harness.table(
        ["Data", *(algo.upper() for algo in AGENTS), "Published, at 3M updates"],
        ([name, *(cell(FOLDER / f"{algo}-{name}.json") for algo in AGENTS), PUBLISHED[name]] for name in DAMAGE),
    )


def attack_on(source: Any, rows: int) -> tuple[attack.Attacker, dict[str, np.ndarray]]:
    """A run as attacker, and evenly spaced transitions of the dataset."""
    episodes = load.load(str(dataset()))
    index = np.linspace(0, len(episodes.actions) - 1, rows).astype(int)
    columns = {"observation": episodes.observations[episodes.rows[index]], "action": episodes.actions[index]}
    return attack.load(str(source), job.read_spec(lfd.Run(source).header["spec"])), columns


def attack_speed() -> tuple[float, float]:
    """Rows a second, and GFLOP a row, for an attack on observations by an EDAC of the default size."""
    with tempfile.TemporaryDirectory() as folder:
        given = {"algo": "edac", "dataset": dataset(), "training_steps": 1, "eval_interval": 0, "progress": False}
        attacker, columns = attack_on(lfd.train(**given, save_dir=f"{folder}/edac"), attack.ROWS)
        spread, marks = corruption.deviation(columns["observation"]), []
        search = attack.Attack(attacker, 1.0, 0, f"{folder}/cache", lambda: None)
        descend = search.stepper("observation", spread, columns | {"offset": 0 * columns["observation"]})
        for _ in range(2):  # the first compiles
            descend(0)
            marks.append(time.perf_counter())
    kernels = sum(leaf.size for name, leaf in tree.items(attacker.state["agent"]["critic"]) if name.endswith("w"))
    return attack.ROWS / (marks[1] - marks[0]), 4 * kernels * attack.STEPS / 1e9  # a product forward and one back


def speed() -> None:
    cases: dict[str, dict[str, Any]] = {
        "iql": {"algo": "iql", "preset": "robust"},
        "riql": {"algo": "riql"},
        "tracer": {"algo": "tracer", "batch_size": 16},
        "tracer-256": {"algo": "tracer"},
        "edac": {"algo": "edac"},
    }
    data: dict[str, Any] = {"dataset": dataset(), "corruption": "random"}
    peak = flops.peak_gflops()

    def row(name: str) -> list[Any]:
        if name == "attack":
            rate, work = attack_speed()
        else:
            rate, work = harness.updates_per_second(**cases[name] | data), flops.update_gflop(**cases[name] | data)
        return [name, float(rate), work, f"{rate * work / peak:.0%}"]

    header = ["", "Updates (or rows) a second", "GFLOP each", f"Share of {peak:.0f} GFLOPS"]
    harness.table(header, map(row, [*cases, "attack"]))


class MultipliedResidual(TRACER):
    """The reconstruction loss of TRACER's repository, in which the residual is multiplied by the deviation."""

    def misfit(self, error: Tensor, log_std: Tensor) -> Tensor:
        return robust.huber(error * tf.exp(log_std), self.settings.model_huber_sigma) + 2 * log_std


def variants() -> None:
    """Short comparisons with three choices made in the papers' repositories."""
    compiled.select_device("cpu", threads=1)
    harness.table(["Variant", "Measure", "Result"], [*_starts(), *_clips(), *_residuals()])


def _short(name: str, given: dict[str, Any]) -> Any:
    return lfd.train(**given, save_dir=FOLDER / f"variant-{name}", eval_interval=0, progress=False)


def _starts() -> Iterator[list[Any]]:
    attacker, columns = attack_on(SOURCE, 2048)
    state, key = tree.map(tf.constant, [attacker.state, learner.keys(0, 0, 1)[0]])
    for name, column in columns.items():
        spread = corruption.deviation(column)
        start = np.random.default_rng(0).uniform(-1, 1, column.shape).astype(np.float32)
        for label, first in (("uniform", start), ("scaled twice", start * spread)):
            offsets = attack.Attack(attacker, 1.0, 0, str(FOLDER), lambda: None).search(name, columns, spread, first)
            moved = columns | {name: column + offsets * spread}
            both = tree.map(tf.constant, [columns, moved])
            before, after = (attacker.value(state, x["observation"], x["action"], key) for x in both)
            yield [f"{name} attack, start {label}", "fall in the attacker's value", float(np.mean(before - after))]


def _clips() -> Iterator[list[Any]]:
    for label, bounds in (("none", ()), ("-100,1000", (-100, 1000))):
        given = settings("riql", "mixed") | {"training_steps": 5000, "target_clip": bounds}
        yield [f"RIQL, target_clip {label}", "digest after 5,000 updates", _short(f"clip-{len(bounds)}", given).digest]


def _residuals() -> Iterator[list[Any]]:
    for label, algo in (("divided", "tracer"), ("multiplied", MultipliedResidual)):
        run = _short(label, settings("tracer", "dynamics") | {"algo": algo, "training_steps": 2000})
        returns = lfd.evaluate(run, FINAL_EPISODES)["returns"]
        last = run.metrics[-1]
        loss = sum(value for name, value in last.items() if name.endswith("_model_loss"))
        result = f"{np.mean(returns):.0f} ± {np.std(returns):.0f}; {loss:.2f}"
        yield [f"TRACER, residual {label}", "return; reconstruction loss, after 2,000 updates", result]


if __name__ == "__main__":
    harness.run_parts([learn], on_request=[table, speed, variants])
