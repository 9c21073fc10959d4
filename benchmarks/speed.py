"""Training speed against peers and against the machine: `python -m benchmarks.speed [ROW...]`, on an idle machine.

Each rate is the best of several turns, taken in alternation with the peer's. lfd's go through `lfd.train` with default
checkpointing.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import harness, recorded
from benchmarks.harness import Peer

TURNS, SECONDS = 2, 2.0

Rival = Callable[[], float]
Row = tuple[dict[str, Any], dict[str, Rival]]


@functools.cache
def _peer(variable: str = "LFD_PEERS_PYTHON") -> Peer:
    return Peer(variable)


def _tf_agents(algo: str, observations: int, actions: int) -> Rival:
    sizes = {"observations": observations, "actions": actions, "units": 256, "batch": 256}
    return lambda: _peer("LFD_TF_AGENTS_PYTHON")("tf_agents_updates", algo=algo, **sizes, seconds=SECONDS)


def online(
    algo: str, env: str = "Hopper-v5", units: int = 256, batch: int = 256, libraries: Any = ("SBX", "SB3")
) -> Row:
    def rival(library: str) -> Rival:
        work = {"algo": algo, "env": env, "units": units, "batch": batch}
        return lambda: _peer()("stable_baselines", library=library, **work, seconds=SECONDS)

    rivals = {"SBX": rival("sbx"), "SB3": rival("stable_baselines3"), "TF-Agents": _tf_agents(algo, 11, 3)}
    settings = {"algo": algo, "env": env, "hidden_dims": (units, units), "batch_size": batch, "random_actions": 100}
    return settings, {name: rivals[name] for name in libraries}


def offline(algo: str, units: int = 256, batch: int = 256) -> Row:
    work = {"algo": algo, "dataset": recorded.halfcheetah_medium()}
    rivals: dict[str, Rival] = {
        "d3rlpy": lambda: _peer()("d3rlpy_updates", **work, units=units, batch=batch, seconds=SECONDS)
    }
    if algo in ("bc", "cql") and units == 256:
        rivals["TF-Agents"] = _tf_agents(algo, 17, 6)
    return work | {"hidden_dims": (units, units), "batch_size": batch}, rivals


def rlpd() -> Row:
    settings, rivals = online("rlpd", "HalfCheetah-v5", libraries=["SBX"])
    return settings | {"dataset": recorded.halfcheetah_medium()}, rivals


def alone(algo: str, **settings: Any) -> Row:
    return {"algo": algo, "dataset": recorded.halfcheetah_medium()} | settings, {}


ROWS: dict[str, Callable[[], Row]] = {
    **{algo: functools.partial(online, algo, libraries=("SBX", "SB3", "TF-Agents")) for algo in ("td3", "ddpg", "sac")},
    "rlpd": rlpd,
    **{algo: functools.partial(offline, algo) for algo in ("bc", "td3_bc", "iql", "crr", "cql")},
    "dac": lambda: alone("dac", random_actions=100, min_samples_to_start=100, policy_updates_delay=0),
    "drq": lambda: ({"algo": "drq", "env": "walker_walk", "random_actions": 20, "update_every": 1}, {}),
    "td3-pendulum-64-32": lambda: online("td3", "Pendulum-v1", 64, 32),
    "sac-pendulum-64-256": lambda: online("sac", "Pendulum-v1", 64, 256),
    "td3-humanoid-1024-1024": lambda: online("td3", "Humanoid-v5", 1024, 1024, ["SBX"]),
    "iql-64-32": lambda: offline("iql", 64, 32),
}


def measure(name: str) -> list[Any]:
    settings, rivals = ROWS[name]()
    ours, peak, theirs = 0.0, 0.0, dict.fromkeys(rivals, 0.0)
    for _ in range(TURNS):
        peak = max(peak, harness.peak_gflops())
        ours = max(ours, harness.updates_per_second(SECONDS, **settings))
        theirs = {peer: max(rate, rivals[peer]()) for peer, rate in theirs.items()}
    against = ", ".join(f"{peer} {rate:,.{int(rate < 100)}f} ({ours / rate:.1f}×)" for peer, rate in theirs.items())
    return [name, float(ours), against, f"{ours * harness.update_gflop(**settings) / peak:.0%} of {peak:.0f} GFLOPS"]


def rows() -> Iterator[list[Any]]:
    return map(measure, sys.argv[1:] or ROWS)


if __name__ == "__main__":
    harness.table(["Work", "lfd, a second", "Peers (lfd's ratio)", "Share of the peak"], rows())
