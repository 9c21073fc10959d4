"""Learning curves, drawn once for the page and for papers."""

import io
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib import colors, ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lfd.report import statistics
from lfd.report.study import Study, Task

_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#555555")  # colour-blind safe
_PANEL = (5.2, 3.3)  # inches
_MOST_THIN_LINES = 40
_STYLE = {
    "text.parse_math": False,  # a dollar sign in a name stays text
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": "#b6bcc6",
    "axes.labelcolor": "#5b6472",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9ecf0",
    "xtick.color": "#b6bcc6",
    "xtick.labelcolor": "#5b6472",
    "ytick.labelcolor": "#5b6472",
    "ytick.major.size": 0,
}
_RESTART: dict[str, Any] = {
    "linestyle": "",
    "marker": "o",
    "markersize": 4.5,
    "markerfacecolor": "white",
    "markeredgewidth": 1.1,
}


def palette(study: Study) -> dict[str, str]:
    """Each label's colour."""
    count = len(study.labels)
    many = [colors.to_hex(matplotlib.colormaps["turbo"](x)) for x in np.linspace(0.05, 0.95, count)]
    return dict(zip(study.labels, _PALETTE if count <= len(_PALETTE) else many, strict=False))


def panel(study: Study, task: Task) -> str:
    """One task's curves as an <svg> element, without a title or legend."""
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": task.name}):
        figure = Figure(_PANEL, layout="constrained")
        _draw(figure.add_subplot(), task, palette(study))
        text = _saved(figure, "svg").decode()
    return text[text.index("<svg") :]


def sheet(study: Study, format: str) -> bytes:
    """Every task, with titles and one legend, as png, pdf or svg."""
    count, colours = len(study.tasks), palette(study)
    columns = 2 if count == 4 else min(count, max(3, round(count**0.5)))
    rows = -(-count // columns)
    handles = [Line2D([], [], color=colour, linewidth=2, label=label) for label, colour in colours.items()]
    if any(member.restarts for member in study.members):
        handles.append(Line2D([], [], color="#5b6472", label="restart", **_RESTART))
    across = max(1, 60 * columns // (8 + max(map(len, colours))))
    with matplotlib.rc_context(_STYLE):
        height = _PANEL[1] * rows + 0.25 * -(-len(handles) // across)
        figure = Figure((_PANEL[0] * columns, height), layout="constrained")
        for index, task in enumerate(study.tasks):
            axes = figure.add_subplot(rows, columns, index + 1)
            axes.set_title(textwrap.fill(task.name, 55), loc="left", fontweight="bold")
            _draw(axes, task, colours)
        figure.legend(handles=handles, loc="outside lower center", ncols=across, frameon=False)
        return _saved(figure, format)


def _saved(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    nothing = {"svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]), "pdf": {"CreationDate": None}}
    figure.savefig(
        file, format=format, dpi=min(200, 6000 / max(figure.get_size_inches())), metadata=nothing.get(format)
    )
    return file.getvalue()


def _draw(axes: Any, task: Task, colours: dict[str, str]) -> None:
    few = sum(len(group.members) for group in task.groups) <= _MOST_THIN_LINES
    for group in task.groups:
        curve, colour = group.curve, colours[group.label]
        axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(
            curve.steps, curve.middle, color=colour, linewidth=2, marker="s" if curve.steps.size == 1 else "", zorder=3
        )
        for member in group.members:
            steps, values = member.series(task.metric)
            shown = statistics.thinned(steps.size)
            line = (steps[shown], values[shown]) if few else (curve.steps, curve.middle)
            if few and curve.seeds > 1:
                axes.plot(*line, color=colour, linewidth=0.6, alpha=0.3)
            at = [restart.step for restart in member.restarts if restart.step <= line[0][-1]]
            axes.plot(at, np.interp(at, *line), color=colour, zorder=4, **_RESTART)
    axes.set(xlabel="step", ylabel=task.metric)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
