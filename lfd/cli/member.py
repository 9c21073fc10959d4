"""The process that a sweep starts for one run. Its settings and cores come on standard input."""

import os
import pickle
import signal
import sys
from collections.abc import Sequence

from lfd import children
from lfd.cli import main
from lfd.errors import Preempted


def _stop() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # nobody may be reading it any more
    os.kill(os.getpid(), signal.SIGTERM)


def _train(argv: Sequence[str]) -> None:
    try:
        settings, cores = pickle.load(sys.stdin.buffer)
    except EOFError:
        raise Preempted("The sweep has ended.") from None
    if cores:
        os.sched_setaffinity(0, cores)  # before any thread starts, so that all inherit it
    children.when_orphaned(_stop)
    from lfd.cli.train import train

    train(settings)


if __name__ == "__main__":
    main.run(_train)
