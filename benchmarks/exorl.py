"""ExORL's claim, and three faults of its program: `python -m benchmarks.exorl [PART...]`. Resumable."""

from pathlib import Path
from typing import Any

import numpy as np

import lfd
from benchmarks import harness, recorded
from benchmarks.harness import WORK, by_seed, remembered
from benchmarks.learning import final_return, train
from lfd.agents.cql import CQL
from lfd.datasets import load, write
from lfd.envs import relabel
from lfd.nn.backend import Tensor, tf
from lfd.run import compiled
from lfd.tree import Tree

SMALL = {"preset": "exorl", "hidden_dims": (256, 256), "batch_size": 128, "actor_lr": 3e-4, "critic_lr": 3e-4}
"""The preset, cut down to fit a CPU."""


def walking() -> Path:
    """Noisy episodes from the early part of learning to walk."""
    source = train(
        "walker-source", algo="sac", env="walker_walk", training_steps=40_000, eval_interval=5000, eval_episodes=1
    )
    sources = ["random", *(f"{source}@{step}" for step in range(5000, 40_001, 5000))]
    return recorded.dataset("walker-walk", sources, episodes=90, noise=0.3)


def transfer() -> None:
    """Data from learning to walk, relabelled to teach standing."""
    task = {"dataset": walking(), "env": "walker_stand", "episodes": 10, "training_steps": 15_000}
    rows = [[algo, final_return(f"walker-stand-{algo}", algo=algo, **task)] for algo in ("bc", "td3")]
    chance = remembered(
        "walker-stand-random", lambda: lfd.collect("random", env="walker_stand", episodes=10).returns.mean()
    )
    harness.table(["walker_stand from walker_walk data", "Return"], [["random actions", chance], *rows])


def compare(env: str, forms: dict[str, dict[str, Any]], **common: Any) -> None:
    common |= SMALL | {"env": env, "training_steps": 10_000, "episodes": 10}

    def returns(form: str) -> list[float]:
        return [final_return(f"{env}-{form}-{seed}", **common | forms[form], seed=seed) for seed in range(3)]

    harness.table([env, "Return"], ([form, by_seed(returns(form))] for form in forms))


class SquashedTwice(CQL):
    def distribution(self, policy: Tree, observation: Any) -> tuple[Tensor, Tensor]:
        mean, log_std = super().distribution(policy, observation)
        return tf.tanh(mean), log_std


def cql() -> None:
    actions = 6
    # Averaging log π over the components divides the entropy's weight, and multiplies its target, by their number.
    averaged = {"initial_temperature": 1 / actions, "target_entropy": -(actions**2)}
    forms: dict[str, Any] = {"corrected": {}, "averaged": averaged, "squashed-twice": {"algo": SquashedTwice}}
    # The run is 50 times shorter than the preset's, so the temperature must move that much faster.
    compare("walker_stand", forms, algo="cql", dataset=walking(), temperature_lr=5e-3)


def controls() -> None:
    """Relabelling with every control at zero, in a task that charges for them."""
    env, free = "cartpole_balance", WORK / "balance-random-free.hdf5"
    dataset = recorded.dataset("balance-random", "random", env=env, episodes=50)
    if not free.exists():
        data = load.load(str(dataset))
        assert data.physics is not None
        idle = np.zeros_like(data.actions)
        rewards = relabel.rewards(
            env, data.physics, idle, data.lengths, f"idle-{data.fingerprint}", str(WORK / "cache")
        )
        write.write(data.replace(rewards=rewards, returns=None, physics=None), free, "d4rl")
    compare(env, {"with-costs": {"dataset": dataset}, "without-costs": {"dataset": free}}, algo="td3")


if __name__ == "__main__":
    compiled.select_device("cpu", threads=1)
    harness.run_parts([transfer, controls, cql])
