"""Child processes that run one of lfd's modules."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any


def start(module: str, *arguments: str, variables: Mapping[str, str] = {}, **options: Any) -> subprocess.Popen:
    """`python -m module`, with its input and output piped. It finds the same modules as this process."""
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **path, **variables},
        **options,
    )


def when_orphaned(act: Callable[[], object]) -> None:
    """In a child that has read all its input: calls `act`, on a thread, once the parent ends."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        act()

    threading.Thread(target=watch, daemon=True).start()


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))
