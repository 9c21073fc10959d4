"""The settings that choose an environment, and what can be read from them without making it."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from lfd import imports
from lfd.errors import BadInput
from lfd.fields import setting

DEFAULT_IMAGE_SIZE = 64

_DOMAINS = (
    "acrobot|ball_in_cup|cartpole|cheetah|cup|dog|finger|fish|hopper|humanoid_CMU|humanoid|jaco|lqr|manipulator|"
    "pendulum|point_mass_maze|point_mass|quadruped|reacher|stacker|swimmer|walker"
)
_CONTROL_NAME = re.compile(rf"(?:dm_control/)?({_DOMAINS})[_-]([a-z]\w*?)(?<![_-]v\d)(?:-v0)?")
_PIXEL_REPEATS = {
    ("cartpole", "swingup"): 8,
    ("reacher", "easy"): 4,
    ("cheetah", "run"): 4,
    ("ball_in_cup", "catch"): 4,
}


@dataclasses.dataclass(frozen=True)
class EnvSettings:
    """Which environment, and what the agent sees of it."""

    env: str | None = setting(None, "A Gymnasium id, a dm_control task (walker_walk) or module:callable.", code=True)
    env_kwargs: dict[str, Any] = setting({}, "Arguments for the environment, such as '{g: 9.8}'.")
    env_wrappers: tuple[Any, ...] = setting(
        (), "Gymnasium wrappers, innermost first: module:name, or '[{module:name: {argument: value}}]'.", code=True
    )
    pixels: bool = setting(False, "Observe rendered frames in place of the state.")
    image_size: int | None = setting(None, "A frame's side in pixels. Default: the dataset's, or 64.", low=8, high=1024)
    action_repeat: int | None = setting(
        None, "Simulator steps per action. Default: the dataset's, or 1 (dm_control from pixels: 2 to 8).", low=1
    )
    cameras: tuple[str, ...] = setting((), "MuJoCo cameras by name or number. Default: the task's usual one.")
    pixel_state: bool = setting(False, "With pixels, observe the state vector too.")


def control_task(name: Any) -> tuple[str, str] | None:
    """(domain, task) if `name` has the form of a dm_control task: `walker_walk` or `walker-walk-v0`."""
    match = _CONTROL_NAME.fullmatch(name) if isinstance(name, str) else None
    if match is None or re.fullmatch(r"v\d+", match[2]):
        return None
    return "ball_in_cup" if match[1] == "cup" else match[1], match[2]


def default_action_repeat(settings: EnvSettings) -> int:
    """The action repeat when neither the user nor a dataset gives one."""
    task = control_task(settings.env)
    return _PIXEL_REPEATS.get(task, 2) if settings.pixels and task else 1


def with_defaults(settings: EnvSettings) -> EnvSettings:
    """`settings` with `action_repeat`, and for pixels `image_size`, filled in where they are None."""
    return dataclasses.replace(
        settings,
        action_repeat=settings.action_repeat or default_action_repeat(settings),
        image_size=settings.image_size or (DEFAULT_IMAGE_SIZE if settings.pixels else None),
    )


def wrapper_parts(entry: Any) -> tuple[Any, dict[str, Any]]:
    """(`module:name` or callable, arguments) from an `env_wrappers` entry: a name, {name: arguments} or a pair."""
    pair = next(iter(entry.items())) if isinstance(entry, Mapping) and len(entry) == 1 else entry
    wrapper, arguments = pair if isinstance(pair, list | tuple) and len(pair) == 2 else (pair, None)
    if not (callable(wrapper) or imports.is_reference(wrapper)) or not isinstance(arguments, Mapping | None):
        raise BadInput(f"Each of env_wrappers must be module:name or {{module:name: {{argument: value}}}}: {entry!r}.")
    return wrapper, dict(arguments or {})


def imports_code(value: Any) -> bool:
    """Whether using this value of `env` or `env_wrappers` imports or calls code that the user named."""
    if isinstance(value, list | tuple):
        return bool(value)
    return callable(value) or (isinstance(value, str) and ":" in value)


def storable(value: Any) -> Any:
    """A value of `env` or `env_wrappers` with callables replaced by their names. It imports nothing."""
    if isinstance(value, list | tuple):
        parts = [wrapper_parts(entry) for entry in value]
        return [{storable(wrapper): arguments} if arguments else storable(wrapper) for wrapper, arguments in parts]
    return imports.name_of(value) if callable(value) else value


def code_hashes(settings: EnvSettings) -> dict[str, str]:
    """Name -> source hash of all the code that the settings name. It imports that code."""
    hashes = {}
    if isinstance(settings.env, str) and ":" in settings.env:  # also Gymnasium's module:Id-v0, where Id is no attribute
        hashes[settings.env] = imports.source_hash(imports.load_module(settings.env.rpartition(":")[0]))
    named = [wrapper_parts(entry)[0] for entry in settings.env_wrappers]
    for found in map(imports.resolve, [settings.env, *named] if callable(settings.env) else named):
        hashes[found.name] = hashes.get(found.name, "") + found.source_hash  # two lambdas can share a name
    return hashes
