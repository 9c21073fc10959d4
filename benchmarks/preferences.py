"""Learning from scripted preferences, and what it costs.

python -m benchmarks.preferences halfcheetah | metaworld | speed
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lfd
from benchmarks import harness, recorded
from lfd.datasets import load
from lfd.nn.backend import tf
from lfd.preemption.stop import Stop
from lfd.preferences import queries
from lfd.run import preferring, session, settings
from lfd.run.stored import Run

FOLDER = harness.WORK / "preferences"
MODELS = ("reward_mr", "reward_nmr", "reward_pt")
LABELS = {"labels": "scripted", "num_query": 500, "query_len": 25, "batch_size": 64}
IQL_UPDATES = 15_000
FRESH_PAIRS = 1000
METAWORLD_TASK = "metaworld_drawer-open-v3"


def clumsy(policy: Callable[[np.ndarray], np.ndarray], share: float) -> Callable[[np.ndarray], np.ndarray]:
    """The policy, with this share of its actions replaced by uniformly random ones."""
    rng = np.random.default_rng(0)

    def act(observation: np.ndarray) -> np.ndarray:
        action = policy(observation)
        return rng.uniform(-1, 1, action.shape) if rng.random() < share else action

    return act


def halfcheetah_mixed() -> Path:
    """100,000 transitions, in equal shares from a middling policy with 100%, 75%, 50%, 25% and 0% random actions."""
    sources = [clumsy(recorded.policy("cs285_HalfCheetah"), share) for share in (1, 0.75, 0.5, 0.25, 0)]
    return recorded.dataset("halfcheetah-clumsy.hdf5", sources, env="HalfCheetah-v5", steps=100_000, noise=0.1)


def train(name: str, dataset: Path, **given: Any) -> Run:
    return lfd.train(save_dir=FOLDER / dataset.stem / name, dataset=dataset, threads=1, **given)


def fresh_accuracy(run: Run, dataset: Path) -> float:
    """The share of new pairs, used neither to train nor to choose the best model, that are ranked as by the teacher."""
    stored, episodes = preferring.StoredModel(str(run)), load.load(dataset)
    pairs = queries.scripted(episodes, stored.length, FRESH_PAIRS, seed=1, ties="equal", skip_ties=1)
    actions = stored.actions(episodes, stored.spec)
    stored.model.held_out = queries.segments(episodes, actions, pairs)
    validate = tf.function(stored.model.validate, jit_compile=True, autograph=False)
    return float(validate(stored.weights)[1])


def learning(dataset: Path, models: tuple[str, ...], measure: str, episodes: int) -> Iterator[list[Any]]:
    def iql(name: str, **given: Any) -> float:
        schedule = {"training_steps": IQL_UPDATES, "eval_interval": IQL_UPDATES, "eval_episodes": episodes}
        run = train(f"iql-{name}", dataset, algo="iql", cache_dir=FOLDER / "cache", **schedule, **given)
        return run.metrics[-1][measure]

    true, constant = iql("true", normalize_rewards=True), iql("constant", reward_scale=0, reward_shift=1)
    yield ["true", "", "", true, "100%"]
    yield ["constant", "", "", constant, "0%"]
    for algo in models:
        run = train(algo, dataset, algo=algo, training_steps=2000, early_stop=True, **LABELS)
        score = iql(algo, reward_model=run)
        closed = f"{(score - constant) / (true - constant):.0%}" if true != constant else ""
        yield [algo, run.status()["step"], f"{fresh_accuracy(run, dataset):.1%}", score, closed]


def halfcheetah() -> None:
    header = ["Reward", "Updates", "Accuracy on new pairs", "IQL's return", "Distance closed"]
    harness.table(header, learning(halfcheetah_mixed(), MODELS, "eval/return", 10))


def metaworld() -> None:
    """Needs the metaworld extra."""
    sources = ["scripted", "random", "random", "random"]
    dataset = recorded.dataset("drawer-open-mixed.hdf5", sources, env=METAWORLD_TASK, episodes=80, noise=0.3)
    header = ["Reward", "Updates", "Accuracy on new pairs", "IQL's success rate", "Distance closed"]
    harness.table(header, learning(dataset, MODELS[:1], "eval/success_rate", 20))


def relabelling(run: Run, dataset: Path) -> tuple[float, float]:
    """Rows a second, the best of a few blocks, and the GFLOP of matrix products in a row."""
    stored, episodes = preferring.StoredModel(str(run)), load.load(dataset)
    chosen = settings.resolve({"algo": "iql", "dataset": dataset})
    relabeller = preferring.Relabeller(stored, episodes, stored.actions(episodes, stored.spec), chosen)
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        relabeller.block(0)
        seconds.append(time.perf_counter() - started)
    rows = relabeller.block_rows
    loops = [rows // stored.model.windows_a_call, stored.length]
    return rows / min(seconds), harness.program_gflop(relabeller.compiled.program(), loops) / rows


def update_gflop(given: dict[str, Any]) -> float:
    with session.open_job(settings.resolve(given), Stop()) as job:
        model: Any = job.agent
        return harness.program_gflop(job.learner.program(), [1, model.parts(given["batch_size"]), model.length])


def speed(*models: str) -> None:
    dataset, peak = halfcheetah_mixed(), harness.peak_gflops()

    def row(algo: str) -> list[Any]:
        given = {"algo": algo, "dataset": dataset, **LABELS, "validation_share": 0}
        updates, work = harness.updates_per_second(2, **given), update_gflop(given)
        run = lfd.train(**given, training_steps=1, save_dir=FOLDER / "speed" / algo, progress=False)
        rows, row_work = relabelling(run, dataset)
        return [algo, updates, f"{updates * work / peak:.0%}", rows, row_work * 1000, f"{rows * row_work / peak:.0%}"]

    print(f"Peak: {peak:.0f} GFLOPS\n")
    header = ["Model", "Updates/s", "Of peak", "Rows relabelled/s", "MFLOP a row", "Of peak"]
    harness.table(header, map(row, models or MODELS))


if __name__ == "__main__":
    parts: dict[str, Callable[..., None]] = {"halfcheetah": halfcheetah, "metaworld": metaworld, "speed": speed}
    if not sys.argv[1:] or sys.argv[1] not in parts:
        raise SystemExit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
