"""Reads a sweep file, and expands it into checked runs with stable names."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lfd import fields, yamltext
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.run import settings as run_settings
from lfd.run import train
from lfd.sweep import root

MAX_RUNS = 10_000
MAX_NAME = 120
_SECTIONS = ("base", "grid", "variants")


@dataclasses.dataclass(frozen=True)
class Placement:
    """The keys of a sweep file that are flags too."""

    root: str | None = setting(None, "The folder or bucket address that holds the runs.")
    cpus: int | None = setting(None, "Cores for each run. Default: an equal share; 1 on Ray.", low=1, high=1024)
    gpus: float | None = setting(None, "Share of a GPU for each run whose device is gpu. Default: 1.", low=0.01, high=1)


@dataclasses.dataclass(frozen=True)
class Member:
    """One run. `settings` are the arguments of `lfd.train`, parsed, with `save_dir`."""

    name: str
    settings: dict[str, Any]

    @property
    def location(self) -> str:
        return self.settings["save_dir"]

    @property
    def needs_gpu(self) -> bool:
        return self.settings.get("device") == "gpu"


@dataclasses.dataclass(frozen=True)
class Sweep:
    root: str
    cpus: int | None
    gpus: float
    members: tuple[Member, ...]

    def pick(self, name: str | None, index: int | None) -> Member:
        """The member with this name, or else at this place in the list."""
        if index is not None:
            if index >= len(self.members):
                raise BadInput(f"index must be from 0 to {len(self.members) - 1} in this sweep, not {index}.")
            return self.members[index]
        by_name = {member.name: member for member in self.members}
        if name not in by_name:
            raise fields.unknown("member", str(name), by_name)
        return by_name[name]


def load(path: str, placement: Mapping[str, Any] | None = None, overrides: Mapping[str, Any] | None = None) -> Sweep:
    """Each variant at each point of the grid, the last key varying fastest. Any mistake refuses the whole file.

    `placement` replaces the file's keys of those names, and `overrides` are settings for every run.
    """
    content = yamltext.load(path)
    with blaming(path):
        top = _mapping(content, "The file")
        for key in top:
            if key in run_settings.any_mode():
                raise BadInput(f"{key} is a run's setting: put it under base.")
            if key not in (valid := [*_SECTIONS, *fields.declared(Placement)]):
                raise BadInput(f"{fields.unknown('key', key, valid)} The keys: {', '.join(valid)}.")
        where = fields.build(Placement, {key: top[key] for key in top if key not in _SECTIONS} | dict(placement or {}))
        if where.root is None:
            raise BadInput("root is missing: give the folder or bucket address that will hold the runs.")
        base, grid, variants = (
            _settings(top.get("base"), "base"),
            _grid(top.get("grid")),
            _variants(top.get("variants")),
        )
        for section, settings in [("a flag", overrides or {}), *(("a variant", one) for _, one in variants)]:
            for key in settings.keys() & grid.keys():
                raise BadInput(f"{key} is set by both the grid and {section}. Keep one of them.")
        if (count := len(variants) * math.prod(map(len, grid.values()))) > MAX_RUNS:
            raise BadInput(f"grid and variants make {count:,} runs, and the limit is {MAX_RUNS:,}.")
        place = where.root if "://" in where.root else os.path.expanduser(where.root)
        shared = _settings(overrides, "The flags")
        members = [
            _member(place, label, [base, variant, shared], variant, dict(zip(grid, point, strict=True)))
            for label, variant in variants
            for point in itertools.product(*grid.values())
        ]
        seen: set[str] = set()
        for member in members:
            if member.name.lower() in seen:  # some file systems ignore case
                raise BadInput(f"Two runs would be named {member.name}: a grid value or a variant is repeated.")
            seen.add(member.name.lower())
    return Sweep(place, where.cpus, where.gpus or 1.0, tuple(members))


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """Puts `place` before the message of any BadInput."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise BadInput(f"{what} must hold 'name: value' lines.")
    tidy: dict[str, Any] = {}
    for key, item in (value or {}).items():
        name = str(key).strip().lower().replace("-", "_")
        if name == "save_dir":
            raise BadInput(f"{what} may not set save_dir: each run gets its own, under root.")
        if name in tidy:
            raise BadInput(f"{what} has {name} twice.")
        tidy[name] = item
    return tidy


def _settings(value: Any, what: str) -> dict[str, Any]:
    settings = _mapping(value, what)
    with blaming(what):
        return run_settings.with_config(settings)


def _grid(value: Any) -> dict[str, list[Any]]:
    grid = _mapping(value, "grid")
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise BadInput(f"grid: {key} must be a list of one or more values, such as [1, 2].")
    return grid


def _variants(listed: Any) -> list[tuple[str | None, dict[str, Any]]]:
    """(name, settings) of each. A variant with no name is named by its settings."""
    if listed in (None, [], {}):
        return [(None, {})]
    if isinstance(listed, Mapping):
        return [(str(name), _settings(one, f"variants: {name}")) for name, one in listed.items()]
    if not isinstance(listed, list):
        raise BadInput("variants must be a list of settings, or map names to settings.")
    variants = [_settings(one, f"variants: entry {number}") for number, one in enumerate(listed, 1)]
    return [(str(one.pop("name")) if "name" in one else None, one) for one in variants]


def _member(
    place: str, label: str | None, layers: list[dict[str, Any]], variant: dict[str, Any], point: dict[str, Any]
) -> Member:
    naming = (variant if label is None else {}) | point
    with blaming(f"run {_name(label, naming)}") if label or naming else contextlib.nullcontext():
        given = {key: value for layer in [*layers, run_settings.with_config(point)] for key, value in layer.items()}
        declared = train.resolve(given, None).declared
        given = {key: declared[key].parse(value) for key, value in given.items()}
    # Parsed values, so that 1e-3 and 0.001 name the same run.
    name = _name(label, {key: declared[key].parse(value) for key, value in naming.items()})
    return Member(name, given | {"save_dir": root.location_of(place, name)})


def _name(label: str | None, values: Mapping[str, Any]) -> str:
    """One safe word for a shell, a file system or a bucket. A hash stands for whatever had to be left out."""
    words = [f"{key}={_word(values[key])}" for key in sorted(values)]
    full = ",".join([label, *words] if label else words) or "base"
    safe = re.sub(r"[^A-Za-z0-9=,._+-]+", "-", full).strip("._-")
    if safe == full and len(full) <= MAX_NAME and full.lower() != root.MANIFEST:
        return full
    digest = hashlib.sha256(full.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{safe[: MAX_NAME - 9]}-{digest}".lstrip("-")


def _word(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ("x" if all(isinstance(item, int) for item in value) else "+").join(map(_word, value)) or "none"
    if isinstance(value, dict):
        return "+".join(sorted(f"{key}={_word(item)}" for key, item in value.items())) or "none"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, default=str)
