"""Prints docs/settings.md from the settings' declarations: `make docs`."""

from collections.abc import Iterable

from lfd import fields
from lfd.agents import registry
from lfd.cli.command import as_text
from lfd.run import settings

INTRODUCTION = """# Settings

Written by `make docs`. `lfd train --algo=NAME --help` lists those of one algorithm, with its defaults. Each is a
flag, a key of a `--config` file and an argument of `lfd.train`. Those marked ↻ may change on resume, though
an input such as `dataset` or `init_from` may only move, and a `preset` may change no other fixed setting."""


def _table(declared: Iterable[fields.Field]) -> str:
    rows = [
        f"| `{field.name}`{' ↻' * field.free} | {_value(field.default)} | {field.help.replace('|', '&#124;')} |"
        for field in declared
    ]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])


def _value(value: object) -> str:
    return "" if as_text(value) in ("", "null", "{}") else f"`{as_text(value)}`"


def page() -> str:
    parts = [INTRODUCTION]
    for group, title in (
        settings.ALWAYS | {g: t for mode in settings.BY_MODE.values() for g, t in mode.items()}
    ).items():
        parts += [f"## {title}", _table(fields.declared(group).values())]
    described: dict[type, str] = {}
    for algo in registry.ALGORITHMS:
        agent = registry.find(algo)
        kinds = [kind for kind in reversed(agent.Settings.__mro__) if "__dataclass_fields__" in vars(kind)]
        shared = [kind for kind in kinds if kind in described]
        declared = fields.declared(agent.Settings)
        known = [name for name in declared if any(fields.declared(kind).get(name) == declared[name] for kind in shared)]
        parts.append(f"## {algo}")
        if shared:
            sources = ", ".join(dict.fromkeys(f"[{described[kind]}](#{described[kind]})" for kind in shared))
            parts.append(f"Described under {sources}: {', '.join(f'`{name}`' for name in known)}.")
        if own := [field for name, field in declared.items() if name not in known]:
            parts.append(_table(own))
        if agent.defaults:
            listed = ", ".join(f"`{name}={as_text(value)}`" for name, value in agent.defaults.items())
            parts.append(f"In place of the defaults shown: {listed}.")
        described |= {kind: algo for kind in kinds if kind not in described}
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
