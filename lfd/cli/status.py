"""`lfd status`"""

import dataclasses
import json
from typing import Any

from lfd.cli.command import Command, Reporting, show
from lfd.fields import setting
from lfd.run.stored import Run
from lfd.sweep import root


@dataclasses.dataclass(frozen=True)
class Options(Reporting):
    config: bool = setting(False, "Print the run's settings, as a file for --config.")
    requirements: bool = setting(False, "Print the library versions that it ran with, as a requirements file.")


def _steps(steps: list[int]) -> str:
    shown = steps if len(steps) <= 8 else [*steps[:2], "...", *steps[-4:]]
    return (", ".join(map(str, shown)) or "none") + (f" ({len(steps)} in all)" if len(steps) > 8 else "")


def _describe(status: dict[str, Any]) -> str:
    state = "diverged" if status["diverged"] else "finished" if status["finished"] else "unfinished"
    inexact, score = status["inexact"], status["eval_return"]
    lines = {
        "run": status["algo"] + (f" on {status['env']}" if status["env"] else ""),
        "step": f"{status['step']} of {status['training_steps']}, {state}",
        "divergence": status["divergence"],
        "eval return": None if score is None else f"{score:.1f}",
        "restarts": status["restarts"],
        "exact": f"no, from step {inexact['step']}: {inexact['reason']}" if inexact else "yes",
        "code changed": ", ".join(f"{one['name']} at step {one['step']}" for one in status["code_changes"]) or None,
        "digest": status["digest"],
        "last commit": status["last_commit_time"],
        "checkpoints": _steps(status["checkpoints"]),
        "snapshots": _steps(status["snapshots"]),
    }
    return "\n".join(f"{label:<13}{text}" for label, text in lines.items() if text is not None)


def _run(options: Options, location: str) -> None:
    run = Run(location)
    if (members := root.statuses(location)) is not None:
        show(options, {"runs": members}, root.table(members))
    elif options.config or options.requirements:
        facts: dict[str, Any] = {}
        lines = []
        if options.config:
            facts["config"] = run.settings
            lines += [f"{name}: {json.dumps(value)}" for name, value in facts["config"].items()]
        if options.requirements:
            facts["requirements"] = run.requirements()
            lines += facts["requirements"]
        show(options, run.status() | facts, "\n".join(lines))
    else:
        status = run.status()
        show(options, status, _describe(status))


COMMAND = Command(
    usage="lfd status RUN",
    description="Shows a run's progress, restarts, exactness and kept checkpoints.",
    example="lfd status runs/hopper",
    options=Options,
    run=_run,
)
