"""The `lfd` command: finds the subcommand, and turns errors into exit statuses."""

import contextlib
import importlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import lfd
from lfd import errors
from lfd.preemption import signals

COMMANDS = {
    "train": "start a run, resume it, or find it finished",
    "status": "show a run's progress, restarts and exactness",
    "eval": "score a run's policy",
    "verify": "prove that a killed run ends like an unbroken one",
    "diff": "compare two runs",
    "check": "read every stored byte against its checksum",
    "dataset": "show what a dataset holds, and what looks wrong",
    "collect": "record demonstrations or a dataset",
    "sweep": "run a grid of runs, locally or on Ray",
    "export": "write a policy for use without lfd",
    "report": "make a page of learning curves, and tables for a paper",
    "label": "label pairs of clips in a browser",
}
_EXAMPLE = "lfd train --algo=td3 --env=Hopper-v5 --save_dir=runs/hopper"


def _dispatch(argv: Sequence[str]) -> None:
    if argv[:1] == ["help"]:
        argv = [*argv[1:], "--help"]
    if not argv or argv[0] in ("-h", "--help"):
        listed = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: lfd COMMAND [flags]\n\n{listed}\n\nExample:\n  {_EXAMPLE}\n\nMore: lfd COMMAND --help")
    elif argv[0] == "--version":
        print(lfd.__version__)
    elif argv[0] in COMMANDS:
        importlib.import_module(f"lfd.cli.{argv[0]}").COMMAND(argv[1:])
    else:
        raise importlib.import_module("lfd.fields").unknown("command", argv[0], COMMANDS)


def run(program: Callable[[Sequence[str]], None]) -> NoReturn:
    """Runs `program(arguments)` as the whole process, and exits with the status that a scheduler should see."""
    signals.exit_on_signal()
    if directory := os.environ.pop("BUILD_WORKING_DIRECTORY", None):  # `bazel run` starts elsewhere
        os.chdir(directory)
    logger = logging.getLogger("lfd")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    status = 0
    try:
        program(sys.argv[1:])
    except errors.Error as error:
        status = error.status
        with contextlib.suppress(OSError):
            print(f"lfd: {error}", file=sys.stderr)
    except BrokenPipeError:  # as in `lfd status RUN | head -1`
        os._exit(141)
    if "tensorflow" not in sys.modules:
        sys.exit(status)
    # Unloading TensorFlow takes a second, and would wait for a compile that a signal has abandoned.
    with contextlib.suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def main() -> NoReturn:
    run(_dispatch)
