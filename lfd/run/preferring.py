"""Gives a reward model's run its labelled pairs."""

import dataclasses
from collections.abc import Callable
from typing import Any

from lfd.agents.agent import Agent
from lfd.checkpoint import encoding
from lfd.datasets import memory
from lfd.datasets.episodes import Episodes
from lfd.envs.environment import EnvSpec
from lfd.errors import BadInput
from lfd.preferences import labels, queries
from lfd.preferences.model import RewardModel
from lfd.preferences.settings import LabelSettings
from lfd.run import data
from lfd.run.settings import Settings


def prepare(
    settings: Settings, agent: Agent, episodes: Episodes, spec: EnvSpec, depend_on: Callable[[str, str], None]
) -> tuple[RewardModel, Any]:
    """The reward model with its held-out pairs, and the sampler of its training pairs."""
    if not isinstance(agent, RewardModel):
        raise BadInput(f"{type(agent).__name__} learns from labels, so it must be a subclass of RewardModel.")
    chosen = settings.group(LabelSettings)
    pairs = labels.load(chosen, episodes, settings.dataset)
    depend_on("labels", encoding.digest(dataclasses.asdict(pairs)))
    training, held_out = labels.split(chosen, pairs)
    actions, batch_size = data.unit_actions(episodes, spec), min(agent.settings.batch_size, len(training))
    sampler = queries.PairSampler(episodes, actions, training, batch_size, settings.seed)
    pair_bytes = 2 * pairs.length * (episodes.observations[0].nbytes + actions[0].nbytes)
    if len(held_out) * pair_bytes > 1 << 30:  # they become constants of the compiled update, whose limit is 2 GB
        size = memory.in_words(len(held_out) * pair_bytes)
        raise BadInput(f"The held-out pairs take {size}, and the limit is 1 GB. Lower validation_share.")
    validation = queries.segments(episodes, actions, held_out) if len(held_out) else None
    model = type(agent)(agent.settings, agent.spec, pairs.length, validation, len(training) / batch_size)
    return model, sampler
