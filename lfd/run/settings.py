"""A run's settings: which apply to an algorithm, where each value comes from, and what may change on resume."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping
from typing import Any, TypeVar

from lfd import fields, imports, yamltext
from lfd.agents import registry
from lfd.agents.agent import Agent
from lfd.datasets.corruption import CorruptionSettings
from lfd.datasets.load import DatasetSettings
from lfd.envs import settings as envs
from lfd.errors import BadInput
from lfd.preemption.notices import NoticeSettings
from lfd.preferences.settings import LabelSettings, RelabelSettings
from lfd.replay.demonstrations import DemonstrationSettings
from lfd.run import groups

T = TypeVar("T")

ALWAYS: dict[type, str] = {
    groups.RunSettings: "The run",
    envs.EnvSettings: "Environment",
    groups.SaveSettings: "Saving and exactness",
    NoticeSettings: "Cloud notices",
    groups.ReportSettings: "Evaluation and logging",
}
_ONLINE: dict[type, str] = {groups.OnlineSettings: "Collecting"}
_REWARDS: dict[type, str] = {groups.RewardSettings: "Rewards"}
_DATA: dict[type, str] = {DatasetSettings: "Dataset"}
_OFFLINE: dict[type, str] = _DATA | {groups.OfflineSettings: "Learning from the dataset"} | _REWARDS
BY_MODE = {
    "online": _ONLINE | _REWARDS,
    "imitation": _DATA | {DemonstrationSettings: "Demonstrations"} | _ONLINE,
    "mixed": _OFFLINE | _ONLINE,
    "offline": _OFFLINE | {CorruptionSettings: "Corruption", RelabelSettings: "Learned rewards"} | _ONLINE,
    "reward": _DATA | {LabelSettings: "Labels"},
}
_NOT_IN_MODE = {
    "mixed": {"online_steps"},
    "offline": {"pretrain_steps", "random_actions"},
    "reward": {"utd_ratio", "eval_interval", "eval_episodes", "eval_step_limit", "save_video"},
}
_INPUTS = ("dataset", "attacker", "reward_model", "labels", "init_from")
_PIXELS = {"image_size", "cameras", "pixel_state", "frame_stack", "cnn_channels", "latent_dim", "shift_pad"}
_TASK = {"env", "env_kwargs", "pixels", "action_repeat", "image_size"}
_FINE_TUNING = {*fields.declared(groups.OnlineSettings), "utd_ratio", "offline_ratio"}
_REWARDING = {*fields.declared(groups.RewardSettings), "normalize_rewards", "reward_model"}
_BUILT_IN_NETWORKS = {
    "actor_dropout": "actor_network",
    "critic_dropout": "critic_network",
    "critic_layer_norm": "critic_network",
}

NOT_STORED = {
    *("save_dir", "config", "stop_at", "cache_dir", "allow_code_change", "expect_digest", "threads", "progress"),
    *("callbacks", "download", "download_url", *fields.declared(NoticeSettings)),
}
"""They belong to one start on one machine."""

FROM_PYTHON = "<arrays>"
"""What is stored for a dataset that was handed over in memory."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """`chosen` has a value for every setting that applies. `derived` has those fixed at the first start in place of
    a default of None: the environment that a dataset names, the length of a schedule."""

    agent_class: type[Agent]
    mode: str
    chosen: dict[str, Any]
    derived: dict[str, Any]

    @functools.cached_property
    def values(self) -> dict[str, Any]:
        return self.chosen | self.derived

    def __getattr__(self, name: str) -> Any:
        """A setting by name. One that does not apply to this run reads as its default."""
        if name in any_mode():
            return self.values.get(name, any_mode()[name].default)
        raise AttributeError(name)

    def group(self, group: type[T]) -> T:
        return group(**{name: self.values[name] for name in fields.declared(group) if name in self.values})

    def derive(self, **values: Any) -> "Settings":
        """With these values for any settings that apply and are still None."""
        missing = {name: value for name, value in values.items() if self.values.get(name, "") is None}
        return dataclasses.replace(self, derived=self.derived | missing)

    @property
    def declared(self) -> dict[str, fields.Field]:
        return applicable(self.agent_class, self.mode)

    @property
    def offline(self) -> bool:
        """Whether `training_steps` counts updates."""
        return self.mode in ("offline", "reward")

    @property
    def last_step(self) -> int:
        return self.training_steps + self.online_steps

    @property
    def end_step(self) -> int:
        """Where this start stops."""
        return self.last_step if self.stop_at is None else min(self.stop_at, self.last_step)

    def stored(self) -> dict[str, Any]:
        """The entries of a run's header that hold settings."""
        chosen = {name: plain(name, value) for name, value in self.chosen.items() if name not in NOT_STORED}
        return {"settings": chosen, "derived": {name: plain(name, value) for name, value in self.derived.items()}}

    def code_hashes(self) -> dict[str, str]:
        """Name -> source hash for all of the user's code that shapes training."""
        hashes = envs.code_hashes(self.group(envs.EnvSettings))
        for name, field in self.declared.items():
            value = self.values[name]
            if field.code and not field.free and not name.startswith("env") and envs.imports_code(value):
                hashes[name] = imports.resolve(value).source_hash
        return hashes


@functools.cache
def any_mode() -> dict[str, fields.Field]:
    every = [*ALWAYS, *(group for of_mode in BY_MODE.values() for group in of_mode)]
    return {name: field for group in every for name, field in fields.declared(group).items()}


def mode_of(agent: type[Agent], has_dataset: bool) -> str:
    return "offline" if agent.also_offline and has_dataset else agent.kind


def sections(agent: type[Agent], mode: str) -> dict[str, list[fields.Field]]:
    """The settings that apply, under titles, with this algorithm's defaults."""
    excluded = _NOT_IN_MODE.get(mode, set()) | (set() if agent.takes_pixels else _PIXELS | {"pixels"})
    return {
        title: [
            dataclasses.replace(field, default=field.parse(agent.defaults[name])) if name in agent.defaults else field
            for name, field in fields.declared(group).items()
            if name not in excluded
        ]
        for group, title in ({agent.Settings: "Algorithm"} | BY_MODE[mode] | ALWAYS).items()
    }


def applicable(agent: type[Agent], mode: str) -> dict[str, fields.Field]:
    return {field.name: field for section in sections(agent, mode).values() for field in section}


def with_config(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, over the settings in its `config` file."""
    path = any_mode()["config"].parse(given.get("config"))
    in_file = {
        str(name).strip().lower().replace("-", "_"): value
        for name, value in (yamltext.load(path) if path else {}).items()
    }
    return {name: value for name, value in (in_file | dict(given)).items() if name != "config"}


def resolve(given: Mapping[str, Any], header: Mapping[str, Any] | None = None, branch: bool = False) -> Settings:
    """Defaults, then the settings in a stored run's `header`, then the preset, the config file and `given`.

    A `branch` takes from the header only what still applies, and none of it with another algorithm but the task.
    """
    given = with_config(given)
    stored, derived = (dict(header["settings"]), dict(header["derived"])) if header else ({}, {})
    if "algo" in given:
        given["algo"] = registry.spelled(any_mode()["algo"].parse(given["algo"]))
    if stored and plain("algo", given.get("algo", stored["algo"])) != stored["algo"]:
        if not branch:
            raise _changed({"algo": (stored["algo"], plain("algo", given["algo"]))})
        task = stored | derived
        stored, derived = {name: task[name] for name in fields.declared(envs.EnvSettings) if name in task}, {}
    require_retyped({"algo": stored.get("algo")}, given)
    if not (algo := given.get("algo", stored.get("algo"))):
        absent = f" There is no run to resume in {given['save_dir']}." if given.get("save_dir") else ""
        raise BadInput(f"Give --algo: one of {', '.join(registry.ALGORITHMS)}.{absent}")
    agent = registry.find(algo)
    mode = mode_of(agent, given.get("dataset", stored.get("dataset")) is not None)
    if stored and not branch and mode != mode_of(agent, stored.get("dataset") is not None):
        raise _changed({"dataset": (stored.get("dataset"), plain("dataset", given["dataset"]))})
    declared = applicable(agent, mode)
    for name in sorted(given.keys() - declared.keys()):
        switch = declared.get(fields.negated(name))
        if not (switch and given[name] is True and switch.type in (bool, bool | None)):
            raise _inapplicable(name, agent, algo, declared)
        given[switch.name] = not given.pop(name)
    given = {name: declared[name].parse(value) for name, value in given.items()}
    stored = {name: value for name, value in stored.items() if name in declared}
    require_retyped({name: value for name, value in stored.items() if declared[name].code}, given)
    if not branch and stored and "init_from" in given:
        _require_same_parent(stored["init_from"], given.pop("init_from"))

    known = stored | derived
    news = {name: value for name, value in given.items() if name not in known or plain(name, value) != known[name]}
    implied = [agent.implied(given), stored, agent.implied(news) if branch else {}]
    chosen = {name: field.default for name, field in declared.items()}
    for layer in (*implied, _preset(agent, algo, stored | given, given.get("preset"))):
        chosen |= {name: declared[name].parse(value) for name, value in layer.items() if name in declared}
    chosen |= given
    if branch and news.keys() & {"dataset", *_TASK}:  # what the parent took from its task is taken afresh
        derived = {name: value for name, value in derived.items() if name not in _TASK}
    length = chosen["training_steps"] + chosen.get("online_steps", 0)
    if branch and news.keys() & {"training_steps", "online_steps"} and length > derived.get("schedule_steps", length):
        del derived["schedule_steps"]  # past the parent's schedule, the learning rate would be 0
    for name, value in list(derived.items()):
        if name not in declared or (branch and name in news):
            del derived[name]
        elif plain(name, chosen[name]) == value:  # typing what was derived is no change
            chosen[name] = declared[name].parse(stored[name])
    settings = Settings(agent, mode, chosen, {name: declared[name].parse(value) for name, value in derived.items()})
    _check(settings, news)
    return settings


def _require_same_parent(stored: str | None, given: str | None) -> None:
    """The parent may have gone, or be at another path on this machine, so only its name is compared."""
    if given is not None and os.path.basename((stored or "").rstrip("/")) != os.path.basename(given.rstrip("/")):
        raise _changed({"init_from": (stored, given)})


def in_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings and those derived from them. The user's own algorithm is not loaded to complete them."""
    stored = header["settings"] | header["derived"]
    if stored["algo"] not in registry.ALGORITHMS:
        return stored
    agent = registry.find(stored["algo"])
    return _completed(stored, applicable(agent, mode_of(agent, stored.get("dataset") is not None)))


def _completed(stored: Mapping[str, Any], declared: Mapping[str, fields.Field]) -> dict[str, Any]:
    """A setting that shapes training and is newer than the run had, in effect, its default."""
    newer = [field for name, field in declared.items() if name not in stored and not field.free]
    return {**stored, **{field.name: plain(field.name, field.default) for field in newer}}


def changes(settings: Settings, header: Mapping[str, Any], step: int) -> dict[str, tuple[Any, Any]]:
    """Name -> (old, new) for each change that would make the stored run, now at `step`, another run."""
    declared, now = settings.declared, settings.stored()["settings"]
    before = _completed(header["settings"], declared)
    fixed = {name for name, field in declared.items() if not field.free}
    if settings.mode == "offline":
        if step <= before["training_steps"]:
            fixed -= _FINE_TUNING  # they have had no effect yet
        if step > before["training_steps"] or (settings.online_steps and step > settings.training_steps):
            fixed.add("training_steps")  # it marks where the online steps begin
    differing = [name for name in sorted(fixed) if before[name] != now[name]]
    return {name: (header["derived"].get(name, before[name]), now[name]) for name in differing}


def require_unchanged(settings: Settings, header: Mapping[str, Any], step: int) -> None:
    if found := changes(settings, header, step):
        raise _changed(found)


def plain(name: str, value: Any) -> Any:
    """A value as it is stored: JSON data, with code by its name and files by their full paths."""
    if name in _INPUTS and isinstance(value, str):
        return os.path.abspath(value) if os.path.exists(value) or os.path.isdir(value.rpartition("@")[0]) else value
    if name == "dataset" and value is not None:
        return FROM_PYTHON
    if name == "env_wrappers" or callable(value):
        value = envs.storable(value)
    try:
        return json.loads(json.dumps(value, default=lambda other: other.tolist()))
    except (AttributeError, TypeError, ValueError):
        raise BadInput(
            f"{name} is stored with the run, so it may hold only numbers, text, lists and mappings."
        ) from None


def _changed(changes: Mapping[str, tuple[Any, Any]]) -> BadInput:
    listed = "; ".join(f"{name} was {json.dumps(old)}, not {json.dumps(new)}" for name, (old, new) in changes.items())
    return BadInput(
        f"This run was started with other settings: {listed}. Use another save_dir, or branch with --init_from."
    )


def require_retyped(stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    for name, value in stored.items():
        if name not in given and envs.imports_code(value):
            raise BadInput(
                f"This run's {name} is your own code, {value}, which is never loaded unasked: give {name} again."
            )


def _preset(agent: type[Agent], algo: Any, known: Mapping[str, Any], name: str | None) -> Mapping[str, Any]:
    if name is None:
        return {}
    if name.lower() not in agent.presets:
        raise BadInput(f"{algo} has no preset '{name}'. Its presets: {', '.join(agent.presets) or 'none'}.")
    preset = agent.presets[name.lower()]
    return preset(known) if callable(preset) else preset


def _inapplicable(name: str, agent: type[Agent], algo: Any, declared: Mapping[str, fields.Field]) -> BadInput:
    if agent.also_offline and name in applicable(agent, "offline"):
        return BadInput(f"{name} applies to {algo} only with a dataset.")
    if name in ("lr", "learning_rate") and (rates := [other for other in declared if other.endswith("_lr")]):
        return BadInput(f"{name} does not apply to {plain('algo', algo)}. Its learning rates: {', '.join(rates)}.")
    agents = {other: registry.find(other) for other in registry.ALGORITHMS}
    if users := [other for other, one in agents.items() if name in _with_or_without_dataset(one)]:
        return BadInput(f"{name} does not apply to {plain('algo', algo)}. It is a setting of {', '.join(users)}.")
    return fields.unknown("setting", name, declared)


def _with_or_without_dataset(agent: type[Agent]) -> set[str]:
    return {name for has_dataset in (False, True) for name in applicable(agent, mode_of(agent, has_dataset))}


def _check(settings: Settings, news: Mapping[str, Any]) -> None:
    """`news` are the given settings that the stored run, if there is one, does not hold already."""
    for group in (settings.agent_class.Settings, *BY_MODE[settings.mode], *ALWAYS):
        settings.group(group)
    settings.stored()
    changed = {name for name, value in news.items() if name != "dataset" and value != settings.declared[name].default}
    if settings.mode == "offline" and not settings.online_steps:
        for name in sorted(changed & _FINE_TUNING):
            hint = " To use less of the dataset, give dataset_size." if name == "replay_buffer_size" else ""
            raise BadInput(f"{name} applies to an offline run only with online_steps.{hint}")
    if not settings.pixels:
        for name in sorted(changed & _PIXELS):
            raise BadInput(f"{name} applies only with pixels.")
    algo = plain("algo", settings.algo)
    if not settings.agent_class.needs_rewards:
        for name in sorted(changed & _REWARDING):
            raise BadInput(f"{name} does not apply to {algo}, which uses no rewards.")
    for name, own in _BUILT_IN_NETWORKS.items():
        if name in changed and settings.values[name] and settings.values.get(own):
            raise BadInput(f"{name} applies only to the built-in network. Make it part of your {own}.")
    if settings.mode == "online" and settings.env is None:
        raise BadInput(f"{algo} needs an environment, such as --env=Pendulum-v1.")
    if settings.mode != "online" and settings.dataset is None:
        raise BadInput(f"{algo} needs a dataset: give --dataset a file, a folder or a name.")
