"""Whether prior data helps as it should: `python -m benchmarks.learning [PART...]`. Resumable."""

from typing import Any

import lfd
from benchmarks import harness, recorded
from benchmarks.harness import WORK, by_seed, remembered, spread
from lfd.datasets import load
from lfd.run import compiled

EPISODES = 50


def train(name: str, **settings: Any) -> Any:
    return lfd.train(**{"eval_interval": 0} | settings, save_dir=WORK / "learning" / name)


def final_return(name: str, episodes: int = EPISODES, **settings: Any) -> float:
    return remembered(name, lambda: lfd.evaluate(train(name, **settings), episodes)["mean_return"])


def offline() -> None:
    """Random actions hold no policy to clone, but enough to find one."""
    dataset = recorded.pendulum_random()
    updates, seeds, peer = 10_000, range(3), harness.Peer()
    # d3rlpy's default is a constant rate for the actor, and PyTorch's initial weights.
    like_theirs = {"algo": "iql", "schedule_steps": 10**9, "weight_init": "fan_in"}
    forms = {"bc": {"algo": "bc"}, "iql": {"algo": "iql"}, "iql-constant-rate": like_theirs}

    def ours(form: str, seed: int) -> float:
        return final_return(f"random-{form}-{seed}", **forms[form], dataset=dataset, training_steps=updates, seed=seed)

    def theirs(seed: int) -> float:
        work = {"algo": "iql", "dataset": dataset, "env": "Pendulum-v1", "training_steps": updates, "seed": seed}
        return remembered(f"random-d3rlpy-{seed}", lambda: peer("d3rlpy_return", **work, eval_episodes=EPISODES))

    rows = [[form, spread([ours(form, seed) for seed in seeds])] for form in forms]
    harness.table(["Random Pendulum data", "Return"], [*rows, ["d3rlpy's IQL", spread(list(map(theirs, seeds)))]])


def rlpd() -> None:
    """Steps until an evaluation of 20 episodes first passes -250."""
    common = {"env": "Pendulum-v1", "random_actions": 200, "update_every": 1, "eval_interval": 100, "eval_episodes": 20}
    prior = {"dataset": harness.real_data() / "demos/imitation_pendulum/final.npz"}

    def steps_needed(algo: str, seed: int) -> float:
        settings = common | (prior if algo == "rlpd" else {}) | {"algo": algo, "seed": seed, "training_steps": 10_000}
        for stop_at in range(0, 10_000, 200 if algo == "rlpd" else 1000):
            rows = train(f"pendulum-{algo}-{seed}", **settings, stop_at=stop_at + 200).metrics
            if passed := [row["step"] for row in rows if row.get("eval/return", -1e9) > -250]:
                return passed[0]
        return float("inf")

    rows = [[algo, ", ".join(str(steps_needed(algo, seed)) for seed in range(2))] for algo in ("rlpd", "sac")]
    harness.table(["Pendulum-v1", "Steps to -250, by seed"], rows)


def pixels() -> None:
    """Demonstrations are recorded as frames from a policy that was trained on states."""
    task = {"env": "finger_spin", "action_repeat": 4}
    short = {
        "batch_size": 64,
        "actor_lr": 1e-3,
        "critic_lr": 1e-3,
        "tau": 0.02,
        "discount": 0.96,
        "random_actions": 250,
    }
    teaching = {"initial_temperature": 0.1, "training_steps": 20_000, "eval_interval": 2000, "eval_episodes": 3}
    teacher = lfd.load_policy(f"{train('finger_spin-expert', algo='sac', **task, **short, **teaching)}@best")
    camera = task | {"pixels": True, "image_size": 48}
    dataset = recorded.dataset("finger_spin-frames", teacher, **camera, episodes=12, noise=0.2)
    common = camera | short | {"cnn_channels": (16, 32, 32), "shift_pad": 2, "update_every": 1}
    common |= {"training_steps": 3000, "log_interval": 250, "episodes": 10}

    def row(algo: str, **own: Any) -> list[str]:
        returns = [final_return(f"finger_spin-{algo}-{n}", algo=algo, seed=n, **common, **own) for n in range(3)]
        return [algo, by_seed(returns)]

    rows = [
        ["random actions", spread(lfd.collect("random", **task, episodes=10).returns)],
        ["the demonstrations", spread(load.load(str(dataset)).returns)],
        row("drq"),
        row("rlpd", dataset=dataset),
    ]
    harness.table(["finger_spin from pixels", "Return"], rows)


if __name__ == "__main__":
    compiled.select_device("cpu", threads=1)
    harness.run_parts([offline, rlpd, pixels])
