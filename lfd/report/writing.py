"""`report`: writes a page, a figure or a table, as the file's ending says."""

import os
from pathlib import Path
from typing import Any

from lfd.checkpoint import records
from lfd.checkpoint.stores import open_store
from lfd.errors import BadInput
from lfd.report import members, tables
from lfd.report.study import Study, arrange

FORMATS = ("html", "png", "pdf", "svg", "csv", "tex")


def report(
    *runs: str | os.PathLike[str],
    out: str | os.PathLike[str] = "report.html",
    metric: str | None = None,
    title: str | None = None,
) -> dict[str, Any]:
    """Reports on runs, sweeps and folders of runs, replacing any earlier `out`. Returns the scores and notes."""
    path = Path(out).expanduser()
    format = path.suffix[1:].lower()
    if format not in FORMATS or "://" in os.fspath(out) or path.is_dir():
        raise BadInput(f"out must be a local file that ends in .{', .'.join(FORMATS)}; not '{out}'.")
    if path.name.lower() == "metrics.csv" and records.numbers(open_store(path.parent)):
        raise BadInput(f"{path} is a run's own file. Give another --out.")
    study = arrange(members.read(runs), metric)
    if not study.tasks and format != "html":
        raise BadInput(f"There is nothing to show yet. {study.notes[0]}")
    content = _render(study, format, title)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
    return {
        "out": str(path),
        "runs": len(study.members),
        "restarts": sum(member.status["restarts"] for member in study.members),
        "seconds_lost": round(sum(member.lost for member in study.members), 3),
        "scores": tables.scores(study),
        "notes": study.notes,
    }


def _render(study: Study, format: str, title: str | None) -> bytes:
    if format in ("csv", "tex"):
        return tables.as_csv(study) if format == "csv" else tables.as_latex(study)
    from lfd.report import figures, page

    return page.render(study, title) if format == "html" else figures.sheet(study, format)
