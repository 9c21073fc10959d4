"""Turns a table of an original program's flags into lfd's settings, and trains with them."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from lfd import fields, yamltext
from lfd.agents import registry
from lfd.cli import command, main, train
from lfd.errors import BadInput
from lfd.run import settings as run_settings

Settings = dict[str, Any]
Translation = Callable[[Any, SimpleNamespace], Settings]
"""(this flag's value, every flag's value) -> settings."""

_CONFIG = "config."
_EVERY_PROGRAM = {
    "save_dir": fields.Field("save_dir", str | None, None, "The run: a folder or a bucket address. Required."),
    **fields.declared(command.Reporting),
}
_CONFIG_FLAG = fields.Field("config", str | None, None, "A preset or a YAML file. --config.NAME= changes one setting.")


@dataclasses.dataclass(frozen=True)
class Flag:
    """One original flag. While its value is None it sets nothing, so lfd's own default holds.

    `to` is the name of its setting (by default its own name), a `Translation`, or None for a flag that only other
    flags' translations read. `type` is by default that of `default`, or text.
    """

    default: Any
    help: str
    to: str | Translation | None = ""
    type: Any = None
    low: float | None = None
    required: bool = False

    def field(self, name: str) -> fields.Field:
        kind = self.type or (str if self.default is None else type(self.default))
        return fields.Field(name, kind, self.default, self.help + " Required." * self.required, self.low)

    def settings(self, name: str, flags: SimpleNamespace) -> Settings:
        value = getattr(flags, name)
        if value is None or self.to is None:
            return {}
        return self.to(value, flags) if callable(self.to) else {self.to or name: value}


def needless(reason: str, type: Any = str) -> Flag:
    """An original flag for an output that lfd always writes, or keeps elsewhere. It prints a line that says where."""

    def note(value: Any, flags: SimpleNamespace) -> Settings:
        logging.getLogger("lfd").info("%s", reason)
        return {}

    return Flag(None, reason, note, type)


def device(value: str, flags: SimpleNamespace) -> Settings:
    """The translation of PyTorch's device names."""
    if value.lower() not in ("cpu", "gpu", "cuda", "cuda:0"):
        raise BadInput(f"device must be cpu or cuda, not '{value}'. Choose a GPU with CUDA_VISIBLE_DEVICES.")
    return {"device": "cpu" if value.lower() == "cpu" else "gpu"}


@dataclasses.dataclass(frozen=True)
class Program:
    """An original program. It also takes `--save_dir`, `--json` and any setting of `lfd train`.

    Later layers win: `fixed(flags)`, the flags' defaults, `--config`, `--config.NAME`, typed flags, lfd's settings.
    `dropped` gives the reason why each refused flag is gone. With `configs` (the original's config files by stem, as
    settings) the program takes `--config`; `config_names` maps the original's names in it to lfd's.
    """

    name: str
    description: str
    example: str
    flags: Mapping[str, Flag]
    fixed: Callable[[SimpleNamespace], Settings] = lambda flags: {}
    dropped: Mapping[str, str] = dataclasses.field(default_factory=dict)
    configs: Mapping[str, Settings] | None = None
    config_names: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def main(self) -> NoReturn:
        main.run(self)

    def __call__(self, argv: Sequence[str]) -> None:
        if "-h" in argv or "--help" in argv:
            print(self.help())
        else:
            self.run(self.settings(argv))

    def run(self, settings: Settings) -> None:
        options = fields.build(command.Reporting, {"json": settings.pop("json", False)})
        train.COMMAND.run(options, settings=settings)

    def declared(self) -> dict[str, fields.Field]:
        own = {name: flag.field(name) for name, flag in self.flags.items()}
        return own | ({} if self.configs is None else {"config": _CONFIG_FLAG}) | _EVERY_PROGRAM

    def help(self) -> str:
        return "\n\n".join(
            [
                f"usage: python -m trainers.{self.name} --save_dir=RUN [flags]",
                self.description,
                command.describe("Flags", self.declared().values()),
                "It takes the settings of `lfd train` too.",
                f"Example:\n  python -m trainers.{self.name} {self.example}",
            ]
        )

    def settings(self, argv: Sequence[str]) -> Settings:
        """The arguments of `lfd.train` that this command line stands for."""
        given = self._given(argv)
        typed = {name: self.flags[name].field(name).parse(given.pop(name)) for name in self.flags if name in given}
        flags = SimpleNamespace(**{name: flag.default for name, flag in self.flags.items()} | typed)
        defaults: Settings = {}
        chosen: Settings = {}
        for name, flag in self.flags.items():
            (chosen if name in typed else defaults).update(flag.settings(name, flags))
        fixed, config = self.fixed(flags), self._config(given)
        algo = (fixed | defaults | config | chosen | given)["algo"]
        agent = registry.find(algo)
        known = {*run_settings.any_mode(), *run_settings.applicable(agent, agent.kind), *self.declared()}
        for name in given.keys() - known:
            if fields.negated(name) not in known:
                raise fields.unknown("flag", name, known)
        if preset := agent.presets.get(str((config | given).get("preset")).lower()):
            # To lfd a flag's default looks typed, and would hide what the preset was chosen for.
            covered = preset(fixed | defaults | chosen) if callable(preset) else preset
            defaults = {name: value for name, value in defaults.items() if name not in covered}
        return fixed | defaults | config | chosen | given

    def _given(self, argv: Sequence[str]) -> Settings:
        given, positional = command.parse(argv, self.declared())
        for word in positional:
            hint = f" Write --{word}." if "=" in word else ""
            raise BadInput(f"Unexpected argument '{word}'.{hint}")
        for name in given:
            if reason := self.dropped.get(name) or self.dropped.get(fields.negated(name)):
                raise BadInput(f"Drop --{name}: {reason}.")
        for name in ["save_dir", *(name for name, flag in self.flags.items() if flag.required)]:
            if not given.get(name):
                raise BadInput(f"Give --{name}. {self.declared()[name].help.removesuffix(' Required.')}")
        return given

    def _config(self, given: Settings) -> Settings:
        """Takes `--config` and its overrides out of `given`."""
        if self.configs is None:
            return run_settings.with_config({"config": given.pop("config", None)})
        path = Path(given.pop("config", ""))
        if not path.name:
            config: Settings = {}
        elif path.suffix in ("", ".py") and path.stem in self.configs:
            config = self.configs[path.stem]
        elif path.suffix == ".py":
            known = ", ".join(f"{stem}.py" for stem in self.configs)
            raise BadInput(f"{path} is code, which is not run. Give a preset, a YAML file or one of {known}.")
        else:
            config = yamltext.load(path) if path.suffix or path.is_file() else {"preset": str(path)}
        changes = {name[len(_CONFIG) :]: given.pop(name) for name in list(given) if name.startswith(_CONFIG)}
        return {self.config_names.get(name, name): value for name, value in [*config.items(), *changes.items()]}
