"""Makes an environment from its settings."""

import contextlib
import copy
import difflib
import functools
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from lfd import imports
from lfd.envs import adapters, control, generators, metaworld, robotics
from lfd.envs.environment import Environment
from lfd.envs.settings import EnvSettings, control_task, storable, wrapper_parts
from lfd.errors import BadInput, Error

_OLD_MUJOCO = re.compile(
    r"(Ant|HalfCheetah|Hopper|Humanoid|HumanoidStandup|Inverted(Double)?Pendulum|Pusher|Reacher|Swimmer|Walker2d)-v[0-3]"
)


def make(settings: EnvSettings) -> Environment:
    """A new environment. Constructors always see the same global generators, so every copy is built alike."""
    if settings.env is None:
        raise BadInput("This needs an environment: give one, such as --env=Pendulum-v1.")
    name = str(storable(settings.env))
    with generators.preserved():
        generators.seed(0)
        constructor = _constructor(settings.env)
        wrappers = [(imports.resolve(named), given) for named, given in map(wrapper_parts, settings.env_wrappers)]
        generators.seed(0)  # again, because the imports above run only for the first copy
        with _blamed(name, settings.env_kwargs):
            env = adapters.to_gymnasium(constructor(**copy.deepcopy(settings.env_kwargs)), name)
        for wrapper, arguments in wrappers:
            with _blamed(wrapper.name, arguments):
                env = adapters.to_gymnasium(wrapper.object(env, **copy.deepcopy(arguments)), wrapper.name)
        return Environment(env, settings)


@contextlib.contextmanager
def _blamed(name: str, arguments: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        given = f" with {arguments}" if arguments else ""
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise BadInput(f"Cannot make {name}{given}: {type(error).__name__}: {cause}") from error


def _constructor(env: Any) -> Callable[..., Any]:
    if callable(env):
        return env
    name = env.strip()
    if ":" in name:
        where, _, attribute = name.rpartition(":")
        imports.load_module(where)
        if imports.is_reference(name) and attribute not in gymnasium.registry:
            return imports.resolve(name).object
        name = attribute
    if name not in gymnasium.registry:
        if task := control_task(name):
            return control.constructor(*task)
        if name.startswith(metaworld.PREFIX):
            return metaworld.constructor(name)
    return functools.partial(_make_gymnasium, _current_id(name))


def _make_gymnasium(name: str, /, **arguments: Any) -> gymnasium.Env:
    spec = copy.copy(gymnasium.spec(name))
    if str(spec.entry_point).startswith("gymnasium_robotics."):
        robotics.mend_joint_types()
    if any(family in str(spec.entry_point) for family in ("mujoco", "gymnasium_robotics")):
        _log_mujoco_warnings()
    spec.order_enforce, spec.disable_env_checker = False, True  # each costs time at every step
    return gymnasium.make(spec, **arguments)


@functools.cache
def _log_mujoco_warnings() -> None:
    """Left alone, MuJoCo prints each warning and writes MUJOCO_LOG.TXT into the working directory."""
    import mujoco

    @functools.cache  # each once
    def warn(text: str) -> None:
        of_stock_model = "is deprecated" in text  # nothing that a user can act on
        logging.getLogger("lfd").log(logging.DEBUG if of_stock_model else logging.WARNING, "MuJoCo: %s", text)

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(warn)


def _current_id(name: str) -> str:
    """The registered id that `name` stands for today."""
    if _OLD_MUJOCO.fullmatch(name):  # v4 is v3 on the maintained MuJoCo; v5 changes models and rewards
        family = name.partition("-")[0]
        return _renamed(name, f"{family}-v5" if family == "Pusher" else f"{family}-v4")
    if name in gymnasium.registry:
        return name
    try:
        namespace, family, version = parse_env_id(name)
    except gymnasium.error.Error:
        raise _unknown(name) from None
    if find_highest_version(namespace, family) is None:
        robotics.register()
    if name in gymnasium.registry:
        return name
    newest = find_highest_version(namespace, family)
    if newest is None or (version is not None and version > newest):
        raise _unknown(name)
    return _renamed(name, get_env_id(namespace, family, newest))


@functools.cache  # one line, however many copies are made
def _renamed(old: str, new: str) -> str:
    logging.getLogger("lfd").info("Using %s, today's equivalent of %s.", new, old)
    return new


def _unknown(name: str) -> BadInput:
    known = {other.lower(): other for other in [*gymnasium.registry, *control.names()]}
    current = [lower for lower, other in known.items() if not _OLD_MUJOCO.fullmatch(other)]
    nearest = difflib.get_close_matches(name.lower(), current, n=1, cutoff=0.6)
    advice = (
        f"Did you mean '{known[nearest[0]]}'?" if nearest else "Give a Gymnasium id, a dm_control task or module:name."
    )
    return BadInput(f"Unknown environment '{name}'. {advice}")
