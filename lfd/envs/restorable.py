"""Finds out at the start of a run whether its environment will resume exactly."""

import contextlib
import dataclasses

import numpy as np

from lfd.envs import generators
from lfd.envs.environment import Environment, same
from lfd.envs.make import make
from lfd.envs.settings import EnvSettings, with_defaults

_STEPS = 8


def check_restorable(settings: EnvSettings) -> str | None:
    """None if a second copy, restored from the first, goes on exactly like it; otherwise the reason.

    The snapshot is taken in a later episode, so state that `reset` leaves behind shows. A few dozen steps are taken
    and nothing is rendered. The global generators are left as they were.
    """
    blind = dataclasses.replace(with_defaults(settings), pixels=False)
    with generators.preserved(), contextlib.closing(make(blind)) as first, contextlib.closing(make(blind)) as second:
        generators.seed(0)
        for seed in (1, 2):
            first.reset(seed)
            _play(first, seed)
        snapshot = first.snapshot()
        expected = _continue(first)
        if second.restore(snapshot) is None and same(expected, _continue(second)):
            return None
        return (
            f"{first.name} does not repeat an episode from its seed and actions. It may use the clock or an unseeded "
            "generator, or keep state across episodes: give it get_state() and set_state(state)"
        )


def _play(env: Environment, seed: int) -> list[object]:
    actions = np.random.default_rng(seed).uniform(-1, 1, (_STEPS, env.spec.action_low.size))
    return [env.step(action) for action in actions if not env.needs_reset]


def _continue(env: Environment) -> list[object]:
    return [_play(env, 3), env.reset(4), _play(env, 4)]
