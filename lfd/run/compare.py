"""`diff`: whether two runs hold the same bytes, and if not where they part."""

import json
from typing import Any

from lfd.checkpoint import log
from lfd.run import metrics
from lfd.run.metrics import TRAINING_PARTS
from lfd.run.stored import Run


def diff(first: Any, second: Any) -> dict[str, Any]:
    """Compares the digests, and the metrics without their `time/` columns.

    `step` is the first logged step that differs and `columns` what differs there; `parts` are the parts of the two
    checkpoints that differ; `settings` are those that the runs do not share.
    """
    runs = Run(first), Run(second)
    (one, one_parts), (other, other_parts) = map(_state, runs)
    names = {name for name in one_parts.keys() | other_parts.keys() if one_parts.get(name) != other_parts.get(name)}
    step, columns = first_difference(runs[0].metrics, runs[1].metrics)
    settings = [run.settings for run in runs]
    return {
        "identical": not names and step is None,
        "digests": [one.info["digest"], other.info["digest"]],
        "steps": [one.step, other.step],
        "step": step,
        "columns": columns,
        "parts": sorted({name.partition("/")[0] for name in names}),
        "settings": sorted(
            name for name in settings[0] | settings[1] if settings[0].get(name) != settings[1].get(name)
        ),
    }


def _state(run: Run) -> tuple[log.Checkpoint, dict[str, str]]:
    def read(record: log.Record) -> tuple[log.Checkpoint, dict[str, str]]:
        checkpoint = run.full_checkpoint(run.checked(record))
        digests = log.contents(run.store, checkpoint).digests
        return checkpoint, {name: digest for name, digest in digests.items() if name.startswith(TRAINING_PARTS)}

    return log.read(run.store, read)


def first_difference(first: list[metrics.Row], second: list[metrics.Row]) -> tuple[int | None, list[str]]:
    """The first step that both logged and that differs, and its differing columns.

    Runs that log or evaluate at other intervals have other windows, so then only what both measure is compared.
    """
    others = {row["step"]: row for row in second}
    end = min((rows[-1]["step"] if rows else 0) for rows in (first, second))
    layouts = [
        [(row["step"], sorted(metrics.timeless(row))) for row in rows if row["step"] <= end] for rows in (first, second)
    ]
    for row in map(metrics.timeless, first):
        other = others.get(row["step"], row)
        names = row if layouts[0] == layouts[1] else [metrics.HASH, "updates"]
        if columns := [name for name in names if json.dumps(row[name]) != json.dumps(other.get(name))]:  # NaN is NaN
            return row["step"], sorted(columns)
    return None, []


def describe(result: dict[str, Any]) -> str:
    """A `diff` in a line or two."""
    steps = result["steps"]
    if result["identical"]:
        return f"Identical at step {steps[0]}: {result['digests'][0]}"
    lines = []
    if result["step"] is not None:
        lines.append(f"They first differ at logged step {result['step']}, in {', '.join(result['columns'])}.")
    if steps[0] != steps[1]:
        agree = " They agree on every row that both have logged." if result["step"] is None else ""
        lines.append(f"One is at step {steps[0]} and the other at {steps[1]}.{agree}")
    elif result["parts"]:
        lines.append(f"At step {steps[0]} these parts differ: {', '.join(result['parts'])}.")
    if result["settings"]:
        lines.append(f"Settings that differ: {', '.join(result['settings'])}.")
    return "\n".join(lines)
