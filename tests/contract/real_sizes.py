"""`python -m tests.contract.real_sizes FOLDER THREADS [NAME...]`: a few updates of each agent at its default sizes.

Prints each one's digest. The datasets in FOLDER are made at first use, so that several machines can share them.
"""

import sys
import tempfile
from pathlib import Path

import lfd
from tests.running import Data

ONLINE = {"env": "Hopper-v5", "training_steps": 44, "random_actions": 40, "update_every": 2, "eval_interval": 0}
OFFLINE = {"training_steps": 4, "eval_interval": 0}
REWARD = {"training_steps": 2, "labels": "scripted"}


def cases(data):
    cheetah = {"dataset": data.recorded("cheetah.hdf5", env="HalfCheetah-v5", episodes=3)}
    frames = {"env": "tests.contract.environments:Painted", "pixels": True, "training_steps": 42, "update_every": 1}
    return {
        **{algo: ONLINE | {"algo": algo} for algo in ("td3", "ddpg", "sac")},
        "dac": ONLINE | {"algo": "dac", "dataset": data.hopper, "min_samples_to_start": 40, "policy_updates_delay": 0},
        "rlpd": ONLINE | {"algo": "rlpd", "dataset": data.hopper, "training_steps": 42},
        "drq": ONLINE | frames | {"algo": "drq"},
        **{algo: OFFLINE | cheetah | {"algo": algo} for algo in ("bc", "td3_bc", "crr", "cql", "iql", "riql", "edac")},
        "tracer": OFFLINE | cheetah | {"algo": "tracer", "training_steps": 1},
        "td3-exorl": OFFLINE | cheetah | {"algo": "td3", "preset": "exorl", "training_steps": 2},
        **{algo: REWARD | cheetah | {"algo": algo} for algo in ("reward_mr", "reward_nmr", "reward_pt")},
    }


if __name__ == "__main__":
    folder, threads, *names = sys.argv[1:]
    every = cases(Data(Path(folder)))
    for name in names or every:
        with tempfile.TemporaryDirectory() as run:
            print(name, lfd.train(**every[name], threads=int(threads), save_dir=run).digest, flush=True)
