"""`lfd report`"""

import dataclasses

from lfd.cli.command import Command, Reporting, show
from lfd.fields import setting


@dataclasses.dataclass(frozen=True)
class Options(Reporting):
    out: str = setting("report.html", "A page (.html), a figure (.png, .pdf, .svg) or a table (.csv, .tex).")
    metric: str | None = setting(None, "A column of metrics.csv. Default: the normalised score, or else the return.")
    title: str | None = setting(None, "The page's heading.")


def _run(options: Options, *runs: str) -> None:
    from lfd.report.writing import report

    result = report(*runs, out=options.out, metric=options.metric, title=options.title)
    count = result["runs"]
    show(options, result, "\n".join([*result["notes"], f"Wrote {result['out']}, from {count} run{'s' * (count > 1)}."]))


COMMAND = Command(
    usage="lfd report RUN_OR_SWEEP...",
    description="Compares runs across seeds: learning curves, final scores, restarts, time lost and exactness.",
    example="lfd report runs/* --out=report.html\nlfd report sweeps/locomotion --out=table.tex",
    options=Options,
    run=_run,
    positional=(1, None),
)
