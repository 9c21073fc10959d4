"""A stored policy, as a function from observations to actions."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lfd import fields, tree
from lfd.agents import registry
from lfd.agents.actor_critic import ActorCriticSettings
from lfd.agents.agent import Agent
from lfd.checkpoint import log
from lfd.envs import settings as envs
from lfd.envs.environment import Environment, EnvSpec, from_unit, to_unit
from lfd.envs.make import make
from lfd.errors import BadInput
from lfd.nn.backend import tf
from lfd.run import job
from lfd.run import settings as run_settings
from lfd.run.actor import Actor
from lfd.run.episodes import Choose
from lfd.run.stored import Run

_ENV = fields.declared(envs.EnvSettings)


def agent_settings(run: Run, header: Mapping[str, Any]) -> run_settings.Settings:
    """A stored run's settings, without its environment's code: enough to rebuild its agent."""
    stored = header["settings"]
    agent = registry.find(run.code["algo"]) if envs.imports_code(run.code.get("algo")) else Agent
    own = fields.declared(ActorCriticSettings) | fields.declared(agent.Settings)
    given = {name: value for name, value in run.code.items() if name == "algo" or (name in own and own[name].code)}
    return run_settings.resolve(given | {name: stored[name] for name in ("env", "env_wrappers")}, header)


def rebuild(run: Run, header: Mapping[str, Any]) -> tuple[run_settings.Settings, EnvSpec, Agent]:
    """A stored run's agent, with the settings and the task that it was built for."""
    settings, spec = agent_settings(run, header), job.read_spec(header["spec"])
    return settings, spec, job.build_agent(settings, spec)


def require_known(settings: Mapping[str, Any], others: Iterable[str], environment: Iterable[str] = _ENV) -> None:
    """Beside a stored run, settings may only choose another `environment` or repeat the user's own code."""
    known = [*environment, "algo", "actor_network", "critic_network"]
    for name in sorted(settings.keys() - set(known)):
        if not ("algo" in settings and envs.imports_code(settings[name])):
            raise fields.unknown("setting", name, [*known, *others])


class Policy:
    """`policy(observation) -> action`: the best guess, with normalisation and action scaling built in.

    An observation is a flat vector (D,), a batch (B, D), or a dict of arrays, joined in the order of its space. From
    pixels, pass `frames`: the last `frame_stack` images (frame_stack, H, W, C), oldest first.
    """

    def __init__(self, run: Run) -> None:
        self.run, self._header = run, run.header
        self.settings, self.spec, self.agent = rebuild(run, self._header)
        self.load(run)
        self.actor = Actor(self.agent, self.parameters, "/CPU:0")

    def load(self, run: Run) -> None:
        """Takes the weights of another checkpoint of the same run."""

        def read(record: log.Record) -> None:
            checkpoint = run.checkpoint(record)
            contents = log.contents(run.store, checkpoint)
            self.step, self.parameters = checkpoint.step, contents.read("policy")
            if checkpoint.kind == "snapshot":
                self.carried = self.parameters.pop("carried")
            else:
                collector = contents.read("loop")["collector"]
                self.carried = collector and collector["environment"]["carried"]

        log.read(run.store, read)
        with tf.device("/CPU:0"):
            self.leaves = [tf.constant(leaf) for leaf in tree.leaves(self.parameters)]

    def __call__(self, observation: Any = (), frames: Any = None) -> np.ndarray:
        if isinstance(observation, Mapping):
            observation = self._flatten(observation)
        vector, size = np.array(observation, np.float32), self.spec.observation_size
        if vector.ndim == 2 and vector.shape[1] == size:
            return np.array([self(row, None if frames is None else frames[i]) for i, row in enumerate(vector)])
        if vector.size != size:
            raise BadInput(f"This policy takes observations of {size} values, not of shape {vector.shape}.")
        wanted = self.spec.frame_shape and (self.agent.frame_stack, *self.spec.frame_shape)
        if (None if frames is None else np.shape(frames)) != wanted:
            raise BadInput(
                f"This policy takes frames of shape {wanted}, not {None if frames is None else np.shape(frames)}."
            )
        action = self.actor(self.leaves, vector.reshape(-1), None if frames is None else np.array(frames, np.uint8))
        return from_unit(action, self.spec.action_low, self.spec.action_high).astype(np.float32)

    @functools.cached_property
    def _flatten(self) -> Any:
        from lfd.envs import spaces

        with self.environment() as env:
            return spaces.flattener(env.gymnasium.observation_space, env.name)[1]

    @contextlib.contextmanager
    def environment(self) -> Iterator[Environment]:
        """The run's environment, or another of the same sizes that its `code` names."""
        stored = self._header["settings"] | self._header["derived"]
        given = {name: value for name, value in self.run.code.items() if name in _ENV}
        chosen = {name: stored[name] for name in _ENV if name in stored}
        if run_settings.plain("env", given.get("env", stored["env"])) != stored["env"]:
            chosen |= {"env_kwargs": {}, "env_wrappers": (), "cameras": ()}
        run_settings.require_retyped({name: chosen[name] for name in ("env", "env_wrappers")}, given)
        with contextlib.closing(make(fields.build(envs.EnvSettings, chosen | given))) as env:
            ours = (self.spec.observation_size, self.spec.action_low.size, self.spec.frame_shape)
            theirs = (env.spec.observation_size, env.spec.action_low.size, env.spec.frame_shape)
            if not self.spec.frame_shape:  # it acts on the state, even where frames are being recorded
                theirs = (env.state_size, env.spec.action_low.size, None)
            if theirs != ours:
                raise BadInput(
                    f"{env.name} has (observation, action, frame) sizes {theirs}, but the policy has {ours}."
                )
            self.hand_over(env)
            yield env

    def hand_over(self, env: Environment) -> None:
        """From now on `env` starts each episode with what training's environment had carried across episodes."""
        same = self.carried is not None and env.name == self.settings.env
        env.adopt(self.carried if same else env.carried())

    def chooser(self, env: Environment) -> Choose:
        """Acts in `env`."""
        # A run without an environment took its bounds from its data, and those may be narrower.
        ours, theirs = ((one.action_low, one.action_high) for one in (self.spec, env.spec))
        rescale = self.settings.env is None and not self._header["unit_actions"] and not np.array_equal(ours, theirs)

        def choose(vector: np.ndarray, frames: np.ndarray | None, taken: int) -> np.ndarray:
            action = self.actor(self.leaves, *((vector, frames) if self.spec.frame_shape else (env.state, None)))
            return to_unit(from_unit(action, *ours), *theirs).clip(-1, 1) if rescale else action

        return choose
