"""The report as one HTML file that asks for nothing from the network."""

import base64
import collections
from collections.abc import Iterator
from importlib import resources
from typing import Any

import jinja2

from lfd.report import figures, tables
from lfd.report import study as studies
from lfd.report.members import Member
from lfd.report.study import Study

MOST_VIDEO_BYTES = 20 << 20


def render(study: Study, title: str | None) -> bytes:
    members, notes = study.members, list(study.notes)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(duration=duration, count=_count, grouped="{:,}".format)
    template = environment.from_string(resources.files("lfd.report").joinpath("page.html").read_text("utf-8"))
    colours = figures.palette(study)
    last = {
        member.name: (colours[group.label], f"{member.series(task.metric)[1][-1]:.4g}")
        for task in study.tasks
        for group in task.groups
        for member in group.members
    }
    names, settings = _settings(study)
    return template.render(
        title=title or _title(study),
        study=study,
        colours=colours,
        panels=[(task, figures.panel(study, task)) for task in study.tasks],
        scores=list(zip(study.tasks, tables.grid(study), strict=True)),
        members=members,
        last=last,
        states=collections.Counter(member.state for member in members),
        spans={member.name: list(_spans(member)) for member in members},
        longest=max(member.seconds + member.lost for member in members) or 1,
        setting_names=names,
        settings=settings,
        videos=list(_videos(study, notes)),
        notes=notes,
    ).encode(errors="replace")


def duration(seconds: float) -> str:
    whole = round(seconds)
    if whole < 60:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{whole} s"
    return f"{whole // 60} min {whole % 60:02d} s" if whole < 3600 else f"{whole // 3600} h {whole // 60 % 60:02d} min"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _title(study: Study) -> str:
    def listed(names: list[str], noun: str) -> str:
        return (
            " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
            if len(names) <= 3
            else _count(len(names), noun)
        )

    algorithms = listed(sorted({member.settings["algo"] for member in study.members}), "algorithm")
    return algorithms + (f" on {listed([task.name for task in study.tasks], 'task')}" if study.tasks else "")


def _spans(member: Member) -> Iterator[tuple[float, str | None]]:
    """The run's time in order: (seconds, None) for training, and (seconds, what happened) for each loss."""
    done = 0.0
    for restart in member.restarts:
        yield restart.seconds - done, None
        yield restart.lost, f"Restarted before step {restart.step:,}: {duration(restart.lost)} lost"
        done = restart.seconds
    yield member.seconds - done, None


def _settings(study: Study) -> tuple[list[tuple[str, str]], dict[str, list[str]]]:
    """A column for each group of seeds, as (label, task), and for each setting that differs its values there."""
    groups = [(group.label, task.name, group.members) for task in study.tasks for group in task.groups]
    grouped = {member.name for _, _, members in groups for member in members}
    groups += [(member.name, "", [member]) for member in study.members if member.name not in grouped]

    def values(name: str, members: list[Member]) -> str:
        found = {studies.text(member.settings[name]) for member in members if name in member.settings}
        return " | ".join(sorted(found, key=lambda text: (len(text), text))) or "–"

    table = {name: [values(name, members) for _, _, members in groups] for name in studies.differing(study.members)}
    return [(label, task) for label, task, _ in groups], table


def _videos(study: Study, notes: list[str]) -> Iterator[dict[str, Any]]:
    """The newest video of one seed in each group."""
    room = MOST_VIDEO_BYTES
    for task in study.tasks:
        for group in task.groups:
            for member in group.members:
                names = [name.removeprefix("videos/").removesuffix(".mp4") for name in member.run.store.list("videos/")]
                if names := [name for name in names if name.isdecimal() and int(name) <= member.status["step"]]:
                    data = member.run.store.get(f"videos/{names[-1]}.mp4")
                    if len(data) > room:
                        notes.append(
                            f"The video of {member.name} is left out: a page holds {MOST_VIDEO_BYTES >> 20} MiB."
                        )
                    else:
                        room -= len(data)
                        yield {"name": member.name, "step": int(names[-1]), "data": base64.b64encode(data).decode()}
                    break
