"""`lfd train`"""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

from lfd.agents import registry
from lfd.cli.command import Command, Reporting, describe, show
from lfd.preemption import signals
from lfd.preemption.stop import Stop
from lfd.run import settings as run_settings
from lfd.run.stored import Run
from lfd.run.train import train_with

_FIRST = ("algo", "env", "dataset", "save_dir", "training_steps", "seed", "preset", "config", "save_interval")


def train(settings: Mapping[str, Any]) -> Run:
    """Trains as a command does: until there is state to lose, a signal ends the process at once."""
    stop = Stop()
    with contextlib.redirect_stdout(sys.stderr):  # an environment may print
        return train_with(settings, stop, signals.listen(stop))


def _run(options: Reporting, settings: dict[str, str]) -> None:
    status = train(settings).status()
    verb = "Finished" if status["finished"] else "Stopped"
    show(options, status, f"{verb} at step {status['step']} with digest {status['digest']}")


def settings_help(given: dict[str, str]) -> str:
    if "algo" not in given:
        declared = run_settings.any_mode()
        return (
            describe("Main settings", [declared[name] for name in _FIRST])
            + f"\n\nAlgorithms: {', '.join(registry.ALGORITHMS)}.\nAll settings of one: lfd train --algo=NAME --help"
        )
    agent = registry.find(registry.spelled(str(given["algo"])))
    sections = run_settings.sections(agent, run_settings.mode_of(agent, "dataset" in given))
    presets = [f"Presets: {', '.join(agent.presets)}."] if agent.presets else []
    return "\n\n".join([*(describe(title, section) for title, section in sections.items()), *presets])


COMMAND = Command(
    usage="lfd train --algo=NAME --save_dir=RUN [settings]",
    description="Starts a run, resumes it, or finds it finished. After a kill, type the same command again.",
    example="lfd train --algo=td3 --env=Hopper-v5 --save_dir=runs/hopper",
    options=Reporting,
    run=_run,
    positional=(0, 0),
    more_help=settings_help,
)
