"""`lfd dataset`: what a dataset holds, and what looks wrong."""

import dataclasses
from typing import Any

from lfd.cli.command import Command, Reporting, show
from lfd.datasets import d4rl, load, memory
from lfd.datasets.episodes import Episodes


@dataclasses.dataclass(frozen=True)
class Options(Reporting, load.Reading):
    """The settings that change what is read."""


def _run(options: Options, source: str) -> None:
    facts = _facts(load.load(source, options), d4rl.lookup(source))
    show(options, facts, _text(facts))


def _facts(episodes: Episodes, entry: d4rl.Entry | None) -> dict[str, Any]:
    returns = episodes.returns
    mean = None if returns is None else float(returns.mean())
    return {
        "format": episodes.format,
        "episodes": len(episodes.lengths),
        "transitions": len(episodes.actions),
        "terminals": int(episodes.terminals.sum()),
        "length_range": [int(episodes.lengths.min()), int(episodes.lengths.max())],
        "observation_size": episodes.observations.shape[1],
        "frame_shape": None if episodes.frames is None else episodes.frames.shape[1:],
        "physics_size": None if episodes.physics is None else episodes.physics.shape[1],
        "action_size": episodes.actions.shape[1],
        "action_range": [float(episodes.actions.min()), float(episodes.actions.max())],
        "action_repeat": episodes.action_repeat,
        "mean_return": mean,
        "return_std": None if returns is None else float(returns.std()),
        "return_range": None if returns is None else [float(returns.min()), float(returns.max())],
        "normalized_score": entry.normalized_score(mean) if entry and mean is not None else None,
        "env": episodes.env and episodes.env.name,
        "env_kwargs": episodes.env and episodes.env.kwargs,
        "bytes": sum(array.nbytes for array in episodes.arrays.values()),
        "fingerprint": episodes.fingerprint,
        "warnings": list(episodes.warnings),
    }


def _text(facts: dict[str, Any]) -> str:
    def line(template: str, needs: str) -> str | None:
        return None if facts[needs] is None else template.format(**facts)

    arguments = f" {facts['env_kwargs']}" if facts["env_kwargs"] else ""
    shortest, longest = facts["length_range"]
    lengths = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
    rows = {
        "format": facts["format"],
        "episodes": f"{facts['episodes']:,}, of {lengths} steps",
        "transitions": line("{transitions:,}, of which {terminals:,} are terminal", "transitions"),
        "observations": facts["observation_size"] and line("size {observation_size}", "observation_size"),
        "frames": facts["frame_shape"] and " x ".join(map(str, facts["frame_shape"])),
        "physics": line("size {physics_size}", "physics_size"),
        "actions": line("size {action_size}, from {action_range[0]:.3g} to {action_range[1]:.3g}", "action_size"),
        "action repeat": facts["action_repeat"],
        "return": line(
            "mean {mean_return:.2f}, std {return_std:.2f}, from {return_range[0]:.2f} to {return_range[1]:.2f}",
            "mean_return",
        ),
        "D4RL score": line("{normalized_score:.1f}", "normalized_score"),
        "environment": facts["env"] and facts["env"] + arguments,
        "memory": memory.in_words(facts["bytes"]),
        "fingerprint": facts["fingerprint"],
    }
    lines = [f"{name:<15}{value}" for name, value in rows.items() if value]
    return "\n".join(lines + [f"warning: {warning}" for warning in facts["warnings"]])


COMMAND = Command(
    usage="lfd dataset PATH_OR_NAME [--download] [--json]",
    description="Reads a dataset exactly as training would, and shows what it holds and what looks wrong.",
    example="lfd dataset hopper-medium-v2 --download",
    options=Options,
    run=_run,
)
