"""Learning from scripted preferences, and what it costs.

python -m benchmarks.preferences halfcheetah | metaworld | speed
"""

import math
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lfd
from benchmarks import flops, harness, recorded
from lfd.datasets import load
from lfd.envs.metaworld import scripted_policy
from lfd.nn.backend import tf
from lfd.preemption.stop import Stop
from lfd.preferences import queries
from lfd.run import compiled, learner, relabelling, session, settings
from lfd.run.stored import Run

FOLDER = harness.WORK / "preferences"
MODELS = ("reward_mr", "reward_nmr", "reward_pt")
LABELS = {"labels": "scripted", "num_query": 500, "query_len": 25, "batch_size": 64}
IQL_UPDATES = 15_000
FRESH_PAIRS = 1000
RANDOM_SHARES = (1, 0.75, 0.5, 0.25, 0)
METAWORLD_TASK = "metaworld_drawer-open-v3"


def clumsy(policy: Callable[[np.ndarray], np.ndarray], share: float) -> Callable[[np.ndarray], np.ndarray]:
    """The policy, with this share of its actions replaced by uniformly random ones."""
    rng = np.random.default_rng(0)

    def act(observation: np.ndarray) -> np.ndarray:
        action = policy(observation)
        return rng.uniform(-1, 1, action.shape) if rng.random() < share else action

    return act


def halfcheetah_mixed() -> Path:
    """100,000 transitions of a middling policy, a fifth with each share of random actions."""
    sources = [clumsy(recorded.policy("cs285_HalfCheetah"), share) for share in RANDOM_SHARES]
    return recorded.dataset("halfcheetah-clumsy.hdf5", sources, env="HalfCheetah-v5", steps=100_000, noise=0.1)


def train(name: str, dataset: Path, **given: Any) -> Run:
    return lfd.train(save_dir=FOLDER / dataset.stem / name, dataset=dataset, **given)


def fresh_accuracy(run: Run, dataset: Path) -> float:
    """The share of new pairs, used neither to train nor to choose the best model, that are ranked as by the teacher."""
    stored, episodes = relabelling.StoredModel(str(run)), load.load(dataset)
    pairs = queries.scripted(episodes, stored.length, FRESH_PAIRS, seed=1, ties="equal", skip_ties=1)
    actions = stored.actions(episodes, stored.spec)
    stored.model.held_out = queries.segments(episodes, actions, pairs)
    validate = tf.function(stored.model.validate, jit_compile=True, autograph=False)
    return float(validate(stored.weights)[1])


def learning(dataset: Path, models: tuple[str, ...], **common: Any) -> None:
    def iql(name: str, **given: Any) -> tuple[float, str]:
        given |= common | {"training_steps": IQL_UPDATES, "eval_interval": IQL_UPDATES, "cache_dir": FOLDER / "cache"}
        last = train(f"iql-{name}", dataset, algo="iql", **given).metrics[-1]
        success = f", success {last['eval/success_rate']:.0%}" if "eval/success_rate" in last else ""
        return last["eval/return"], f"{last['eval/return']:,.0f}{success}"

    def rows() -> Iterator[list[Any]]:
        true, text = iql("true", normalize_rewards=True)
        yield ["true", "", "", text, ""]
        constant, text = iql("constant", reward_scale=0, reward_shift=1)
        yield ["constant", "", "", text, ""]
        for algo in models:
            run = train(algo, dataset, algo=algo, training_steps=2000, early_stop=True, **LABELS)
            score, text = iql(algo, reward_model=run)
            closed = (score - constant) / (true - constant)
            yield [algo, run.status()["step"], f"{fresh_accuracy(run, dataset):.1%}", text, f"{closed:.0%}"]

    compiled.select_device("cpu", threads=1)
    harness.table(["Reward", "Updates", "Accuracy on new pairs", "IQL's return", "Distance closed"], rows())


def halfcheetah() -> None:
    learning(halfcheetah_mixed(), MODELS)


def metaworld() -> None:
    """Needs the metaworld extra. Its observations vary by centimetres, so IQL standardises them."""
    sources = [clumsy(scripted_policy(METAWORLD_TASK), share) for share in RANDOM_SHARES]
    dataset = recorded.dataset("drawer-open-clumsy.hdf5", sources, env=METAWORLD_TASK, episodes=80, noise=0.1)
    learning(dataset, MODELS[:1], normalize_observations=True, eval_episodes=20)


def fastest(work: Callable[[], Any]) -> float:
    """Seconds, the best of five."""
    return min(timeit.repeat(work, number=1, repeat=5))


def updating(given: dict[str, Any]) -> tuple[float, float]:
    """Updates a second, drawing their batches included, and the GFLOP of matrix products in one."""
    with session.open_job(settings.resolve(given), Stop()) as job:
        model: Any = job.agent
        work = flops.program_gflop(job.learner.program(), [1, model.parts(given["batch_size"]), model.length])
        count, carried = math.ceil(20 / work), job.learner.carry(job.learner.first)
        keys = learner.keys(0, 0, count)
        return count / fastest(lambda: job.learner.update(carried, job.sampler.batches(0, count), keys, 0, True)), work


def relabelling_speed(run: Run, dataset: Path) -> tuple[float, float]:
    """Rows a second, and the GFLOP of matrix products in a row."""
    stored, episodes = relabelling.StoredModel(str(run)), load.load(dataset)
    chosen = settings.resolve({"algo": "iql", "dataset": dataset})
    relabeller = relabelling.Relabeller(stored, episodes, stored.actions(episodes, stored.spec), chosen)
    work = flops.program_gflop(relabeller.compiled.program(), [relabeller.calls, stored.length])
    return relabeller.block_rows / fastest(lambda: relabeller.block(0)), work / relabeller.piece_rows


def speed() -> None:
    dataset, peak = halfcheetah_mixed(), flops.peak_gflops()

    def row(algo: str) -> list[Any]:
        given = {"algo": algo, "dataset": dataset, **LABELS, "validation_share": 0}
        run = lfd.train(**given, training_steps=1, save_dir=FOLDER / "speed" / algo, progress=False)
        (updates, work), (rows, row_work) = updating(given), relabelling_speed(run, dataset)
        return [algo, updates, f"{updates * work / peak:.0%}", rows, row_work * 1000, f"{rows * row_work / peak:.0%}"]

    print(f"Peak: {peak:.0f} GFLOPS\n")
    header = ["Model", "Updates/s", "Of peak", "Rows relabelled/s", "MFLOP a row", "Of peak"]
    harness.table(header, map(row, MODELS))


if __name__ == "__main__":
    harness.run_parts([halfcheetah], on_request=[metaworld, speed])
