"""Kills one run 200 times with SIGKILL and compares it with an unbroken one: `python -m benchmarks.soak [KILLS]`.

The run commits every 5 steps, so a commit is nearly always under way. A quarter of the kills are timed from the start
of the claim, and the rest from the first step.
"""

import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import lfd
from lfd.checkpoint.writer import Writer
from lfd.run import compare, session

SETTINGS = {"algo": "td3", "env": "Hopper-v5", "hidden_dims": (32, 32), "batch_size": 32, "random_actions": 200}
SETTINGS |= {"update_every": 7, "replay_buffer_size": 20_000, "log_interval": 50, "eval_interval": 500}
SETTINGS |= {"eval_episodes": 2, "threads": 1, "progress": False}


def doomed(folder: str, at_claim: bool, delay: float) -> None:
    timer, claim = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)), Writer.claim

    def start(*arguments: Any) -> Any:
        session.observers.clear()
        timer.start()
        return claim(*arguments) if at_claim else None

    if at_claim:
        Writer.claim = start  # type: ignore[method-assign]
    else:
        session.observers.append(start)
    lfd.train(**SETTINGS, save_dir=folder, save_interval=5)


def main(kills: int = 200) -> None:
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["lfd.run.session", "tensorflow"])
    with tempfile.TemporaryDirectory() as folder:
        killed, most_files = Path(folder, "killed"), 0
        for number in range(kills):
            at_claim = number % 4 == 0
            process = context.Process(target=doomed, args=(killed, at_claim, rng.uniform(0, 0.03 if at_claim else 0.4)))
            process.start()
            process.join()
            if process.exitcode != -signal.SIGKILL:
                raise SystemExit(f"Start {number} ended with {process.exitcode}.")
            most_files = max(most_files, len(list(killed.glob("*/*"))))
        end = lfd.Run(killed).status()["step"] + 100
        runs = [lfd.train(**SETTINGS, training_steps=end, save_dir=path) for path in (killed, Path(folder, "unbroken"))]
        result, status = lfd.diff(*runs), runs[0].status()
        print(f"{kills} SIGKILLs, {status['restarts']} restarts recorded. {compare.describe(result)}")
        print(
            f"Damage: {runs[0].check() or 'none'}. At most {most_files} files for {len(status['snapshots'])} snapshots."
        )
        if not result["identical"]:
            raise SystemExit(1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
