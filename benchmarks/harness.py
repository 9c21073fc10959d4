"""What the benchmarks share: a work folder, lfd's rate, the peers' processes, and tables."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import lfd
from lfd.run import session

WORK = Path(os.environ.get("LFD_BENCH_DIR", "runs/benchmarks")).resolve()


def real_data() -> Path:
    folder = os.environ.get("LFD_TEST_DATA")
    if not folder:
        raise SystemExit("This needs the real data files: set LFD_TEST_DATA to their folder.")
    return Path(folder).resolve()


def rates(seconds: float = 3, **given: Any) -> tuple[float, float]:
    """(steps, updates) a second through `lfd.train`, with default checkpointing, once the first updates are done."""
    marks: list[tuple[float, int, int]] = []
    enough = threading.Event()

    def observe(loop: Any) -> None:
        if loop.settled and loop.updates > (marks[-1][2] if marks else 0):
            marks.append((time.perf_counter(), loop.step, loop.updates))
            if len(marks) > 2 and marks[-1][0] - marks[1][0] >= seconds:
                enough.set()

    session.observers.append(observe)
    try:
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"progress": False} | ({} if str(given["algo"]).startswith("reward") else {"eval_interval": 0})
            lfd.train(**quiet | {"training_steps": 10**8} | given, save_dir=folder, stop=enough)
    except lfd.Preempted:
        pass
    finally:
        session.observers.remove(observe)
    elapsed, steps, updates = np.subtract(marks[-1], marks[1])
    return steps / elapsed, updates / elapsed


def updates_per_second(seconds: float = 3, **given: Any) -> float:
    return rates(seconds, **given)[1]


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints a Markdown table, each row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = [(f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}") if isinstance(x, float) else str(x) for x in row]
        print(f"| {' | '.join(cells)} |", flush=True)


class Peer:
    """A process of `benchmarks/peers.py`, in the environment that `make peers` builds."""

    PYTHONS = {"LFD_PEERS_PYTHON": ".venv-peers/bin/python", "LFD_TF_AGENTS_PYTHON": ".venv-tf-agents/bin/python"}

    def __init__(self, variable: str = "LFD_PEERS_PYTHON", cores: Sequence[int] = ()) -> None:
        """It works in the work folder, on `cores` if any are given."""
        python = os.path.abspath(os.environ.get(variable, self.PYTHONS[variable]))
        if not Path(python).exists():
            raise SystemExit(f"There is no {python}. Run `make peers`, or set {variable}.")
        WORK.mkdir(parents=True, exist_ok=True)
        # A peer is not held to the settings that make lfd's arithmetic portable.
        own = (
            "XLA_FLAGS",
            "TF_ENABLE_ONEDNN_OPTS",
            "TF_CPU_ALLOCATOR_USE_BFC",
            "NPY_DISABLE_CPU_FEATURES",
            "OPENBLAS_CORETYPE",
            "OPENBLAS_L2_SIZE",
        )
        with (WORK / "peers.log").open("a") as log:
            self._process = subprocess.Popen(
                [python, "-P", Path(__file__).resolve().with_name("peers.py"), *map(str, cores)],
                cwd=WORK,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={name: value for name, value in os.environ.items() if name not in own},
            )

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *error: object) -> None:
        with self._process:
            self._process.kill()

    def __call__(self, function: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps({"function": function} | arguments, default=str), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise SystemExit(f"The peer failed at {function}; see {WORK / 'peers.log'}.")
        return json.loads(answer)


def remembered(name: str, compute: Callable[[], Any]) -> Any:
    """A result that takes long, kept in the work folder so that a benchmark can be resumed."""
    path = WORK / "results" / f"{name}.json"
    if not path.exists():
        text = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return json.loads(path.read_text())


def spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):,.0f} ± {np.std(values):,.0f}" if len(values) > 1 else f"{values[0]:,.0f}"


def by_seed(values: Sequence[float]) -> str:
    return f"{spread(values)} ({'; '.join(f'{value:,.0f}' for value in values)})"


def run_parts(parts: Sequence[Callable[[], None]], on_request: Sequence[Callable[[], None]] = ()) -> None:
    """Runs those that the command line names, or else all of `parts`. `on_request` are run only if named."""
    named = {part.__name__: part for part in [*parts, *on_request]}
    if not named.keys() >= set(sys.argv[1:]):
        raise SystemExit(f"The parts are: {', '.join(named)}.")
    for name in sys.argv[1:] or [part.__name__ for part in parts]:
        named[name]()
        print()
