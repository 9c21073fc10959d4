"""Final scores, task by algorithm."""

import csv
import io
import math
from typing import Any

from lfd.report.study import Group, Study

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
)


def score(group: Group) -> dict[str, Any]:
    """The curve's last point. One seed has no interval."""
    curve = group.curve
    low, high = (float(curve.low[-1]), float(curve.high[-1])) if curve.seeds > 1 else (None, None)
    return {
        "iqm": float(curve.middle[-1]),
        "low": low,
        "high": high,
        "seeds": curve.seeds,
        "step": int(curve.steps[-1]),
    }


def scores(study: Study) -> list[dict[str, Any]]:
    """One entry for each task and algorithm."""
    return [
        {"task": task.name, "metric": task.metric, "algorithm": group.label, **score(group)}
        for task in study.tasks
        for group in task.groups
    ]


def grid(study: Study) -> list[list[dict[str, Any] | None]]:
    """A row for each task and a cell for each of `study.labels`, with the numbers as text of one precision a row."""
    rows = []
    for task in study.tasks:
        cells = {group.label: score(group) for group in task.groups}
        largest = max(abs(cell["iqm"]) for cell in cells.values())
        decimals = min(6, max(1, 2 - math.floor(math.log10(largest or 1))))
        for cell in cells.values():
            cell |= {name: f"{cell[name]:.{decimals}f}" for name in ("iqm", "low", "high") if cell[name] is not None}
        rows.append([cells.get(label) for label in study.labels])
    return rows


def as_csv(study: Study) -> bytes:
    """A row for each task, and five columns for each algorithm, at full precision."""
    text, parts = io.StringIO(), ("iqm", "low", "high", "seeds", "step")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["task", "metric", *(_inert(f"{label} {part}") for label in study.labels for part in parts)])
    for task in study.tasks:
        cells = {group.label: score(group) for group in task.groups}
        numbers = [cells.get(label, {}).get(part) for label in study.labels for part in parts]
        writer.writerow([_inert(task.name), _inert(task.metric), *numbers])
    return text.getvalue().encode(errors="replace")


def _inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_latex(study: Study) -> bytes:
    """A tabular for booktabs."""

    def cell(one: dict[str, Any] | None) -> str:
        if one is None:
            return "--"
        interval = f"$[{one['low']}, {one['high']}]$ " if one["low"] else ""
        return f"${one['iqm']}$ {{\\scriptsize {interval}({one['seeds']})}}"

    metrics = sorted({task.metric for task in study.tasks})
    lines = [
        " ".join(f"% {', '.join(metrics)}: interquartile mean [95% bootstrap interval] (seeds).".split()),
        f"\\begin{{tabular}}{{l{'r' * len(study.labels)}}}",
        r"\toprule",
        " & ".join(["Task", *(label.translate(_LATEX) for label in study.labels)]) + r" \\",
        r"\midrule",
    ]
    for task, row in zip(study.tasks, grid(study), strict=True):
        name = task.name + (f" ({task.metric})" if len(metrics) > 1 else "")
        lines.append(" & ".join([name.translate(_LATEX), *map(cell, row)]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode(errors="replace")
