"""Builds everything that a run works with from its settings. Nothing here writes to the run."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lfd import tree
from lfd.agents.agent import Agent, Spec
from lfd.checkpoint import log
from lfd.datasets import d4rl
from lfd.datasets.corruption import CorruptionSettings
from lfd.envs import settings as envs
from lfd.envs.environment import Environment, EnvSpec
from lfd.envs.make import make
from lfd.errors import BadInput
from lfd.nn import backend
from lfd.replay import demonstrations
from lfd.replay.buffer import ReplayBuffer
from lfd.replay.sampler import Sampler
from lfd.run import compiled, data, header
from lfd.run.actor import Actor
from lfd.run.collector import Collector
from lfd.run.evaluation import Evaluator
from lfd.run.learner import Learner, first_state, policy_of
from lfd.run.settings import Settings

MOST_UPDATES_A_CALL = 250
MOST_BYTES_A_CALL = 8 << 20


class Job:
    """`inputs` names what the run depends on beyond its settings; a resume must find the same.

    `references` are scales for returns, each the pair of returns that it calls 0 and 1. `check` is called during
    long work, and raises to stop it.
    """

    def __init__(
        self, settings: Settings, check: Callable[[], None], closing: contextlib.ExitStack, record: log.Record | None
    ) -> None:
        self.check, self._closing, self._record = check, closing, record
        self.inputs: dict[str, str] = {}
        self.references: dict[str, tuple[float, float]] = {}
        self.expert_return: float | None = None
        self.unit_actions = False
        episodes = None
        if settings.mode != "online":
            episodes = data.read(settings)
            self.unit_actions = episodes.unit_actions
            settings = data.task_from(settings, episodes)
            if named := d4rl.lookup(settings.dataset):
                worst, best = named.scores
                self.references["normalized_score"] = (worst, worst + (best - worst) / 100)
        env_settings = envs.with_defaults(settings.group(envs.EnvSettings))
        self.settings = settings = settings.derive(
            action_repeat=env_settings.action_repeat,
            image_size=env_settings.image_size,
            random_actions=settings.agent_class.implied(settings.values).get("random_actions", 0),
            schedule_steps=max(1, settings.last_step),
            **settings.group(CorruptionSettings).in_effect(),
        )
        self.offline_steps = settings.training_steps if settings.offline else 0
        self.collects = not settings.offline or settings.online_steps > 0
        backend.load()  # before any environment, so that TensorFlow's global generators are seeded too
        self.device = compiled.select_device(settings.device, settings.threads)
        self.env = self._make_env() if settings.env is not None or self.collects else None
        self.spec = self.env.spec if self.env else data.spec_from(episodes)  # type: ignore[arg-type]
        self.agent = build_agent(settings, self.spec)
        self.buffer = self._make_buffer() if self.collects else None
        self.sampler = Sampler(
            settings.seed,
            settings.values["batch_size"],
            self.agent.rows // settings.values["batch_size"],
            self.buffer,
            reward_scale=settings.reward_scale,
            reward_shift=settings.reward_shift,
        )
        if episodes is not None:
            self._add_dataset(episodes)

    def _make_env(self) -> Environment:
        return self._closing.enter_context(contextlib.closing(make(self.settings.group(envs.EnvSettings))))

    def _make_buffer(self) -> ReplayBuffer:
        steps = self.settings.last_step - self.offline_steps
        return ReplayBuffer(
            self.spec.observation_size,
            self.agent.spec.action_size,
            self.settings.replay_buffer_size,
            (2 + self.agent.absorbing) * steps + 1,
            self.spec.frame_shape,
            self.agent.frame_stack,
        )

    def _depend_on(self, name: str, fingerprint: str) -> None:
        """Notes an input. If the run to resume had another, it is refused before any long work with this one."""
        self.inputs[name] = fingerprint
        header.require_same(self.settings, self.inputs, self._record)

    def _add_dataset(self, episodes: Any) -> None:
        settings, spec = self.settings, self.spec
        data.check_fit(settings, episodes, spec)
        self._depend_on("dataset", episodes.fingerprint)
        actions = data.unit_actions(episodes, spec)
        episodes = data.with_task_rewards(settings, episodes, actions, self.check)
        episodes = data.with_time_limit(episodes, spec)
        step_limit = spec.max_episode_steps or int(episodes.lengths.max())
        if settings.mode == "reward":
            from lfd.run import preferring

            self.agent, self.sampler = preferring.prepare(settings, self.agent, episodes, spec, self._depend_on)
            return
        if settings.reward_model:
            from lfd.run import relabelling

            episodes = relabelling.with_learned_rewards(settings, episodes, spec, self.check, self._depend_on)
        table = data.table(settings, episodes, actions, spec, self.agent.frame_stack)
        if settings.mode == "imitation":
            chosen = settings.group(demonstrations.DemonstrationSettings)
            expert = demonstrations.choose(
                table, episodes.lengths, step_limit, chosen, self.agent.absorbing, settings.seed
            )
            self.sampler = dataclasses.replace(self.sampler, expert=expert)
            self.expert_return = None if episodes.returns is None else float(episodes.returns.mean())
            return
        if settings.corruption != "none":
            from lfd.run import corrupting

            table = corrupting.corrupt(settings, table, spec, self.check, self._depend_on)
        self.sampler = dataclasses.replace(
            self.sampler,
            dataset=table,
            offline_ratio=settings.offline_ratio,
            offline_updates=self.offline_steps + settings.pretrain_steps,
            reward_scale=data.reward_scale(settings, episodes, step_limit),
        )

    def stored_spec(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self.spec).items()}

    @property
    def updates_per_step(self) -> float:
        return self.agent.settings.utd_ratio / self.agent.critic_steps

    @functools.cached_property
    def learner(self) -> Learner:
        settings, example = self.settings, self.sampler.example()
        wanted = math.ceil(settings.update_every * self.updates_per_step) if self.collects else MOST_UPDATES_A_CALL
        fits = MOST_BYTES_A_CALL // sum(leaf.nbytes for leaf in tree.leaves(example))
        dataset = self.sampler.dataset if settings.normalize_observations else None
        moments = dataset.moments() if dataset else None
        state = first_state(self.agent, settings.seed, moments)
        return Learner(self.agent, state, example, max(1, min(wanted, fits, MOST_UPDATES_A_CALL)), self.device)

    @functools.cached_property
    def actor(self) -> Actor:
        return Actor(self.agent, policy_of(self.learner.first), self.device)

    @functools.cached_property
    def collector(self) -> Collector | None:
        return Collector(self.env, self.buffer, self.actor, self.settings.seed) if self.env and self.buffer else None

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        env = self.env if self.env and not self.collects else self._make_env()
        env.adopt(env.carried())  # until a collector offers more: evaluation must build up no state of its own
        return Evaluator(env, self.agent.frame_stack, self.settings.seed, self.settings.eval_step_limit, self.check)


def build_agent(settings: Settings, spec: EnvSpec) -> Agent:
    if spec.frame_shape and not settings.agent_class.takes_pixels:
        raise BadInput(f"{settings.algo} does not learn from pixels.")
    sizes = Spec(spec.observation_size, spec.action_low.size, spec.frame_shape)
    return settings.agent_class(settings.group(settings.agent_class.Settings), sizes)


def read_spec(stored: dict[str, Any]) -> EnvSpec:
    bounds: dict[str, Any] = {name: np.array(stored[name]) for name in ("action_low", "action_high")}
    bounds["frame_shape"] = tuple(stored["frame_shape"] or ()) or None
    return EnvSpec(**stored | bounds)
