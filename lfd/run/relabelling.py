"""Gives a dataset the rewards of a stored reward model."""

import concurrent.futures
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lfd import children, numerics, tree
from lfd.checkpoint import cache, encoding, log
from lfd.datasets import d4rl
from lfd.datasets.episodes import Episodes
from lfd.envs.environment import EnvSpec
from lfd.errors import BadInput
from lfd.nn.backend import Tensor, tf
from lfd.preferences import relabel
from lfd.preferences.model import RewardModel
from lfd.run import data, policy
from lfd.run.compiled import Compiled, select_device
from lfd.run.loop import interruptibly
from lfd.run.settings import Settings
from lfd.run.stored import Run
from lfd.tree import Tree

logger = logging.getLogger("lfd")

BLOCK_ROWS = 8192
"""Rows of relabelling that a kill can lose. A Markovian model is so much faster that its blocks are 8 times this."""

_PIECES = 8
_SECONDS_BETWEEN_REPORTS = 10


class StoredModel:
    """The best weights of a reward model's run. `digest` names them and the settings that they are used with."""

    def __init__(self, location: str) -> None:
        self.run = run = Run(location)

        def read(record: log.Record) -> tuple[dict[str, Any], Tree]:
            checkpoint = run.checkpoint(run.checked(record))
            return record.header, log.contents(run.store, checkpoint).read("policy")["policy"]

        self.header, best = log.read(run.store, read)
        settings, self.spec, model = policy.rebuild(run, self.header)
        if not isinstance(model, RewardModel):
            raise BadInput(f"{run} is a run of {settings.algo}, not of reward_mr, reward_nmr or reward_pt.")
        self.weights, self.length = best["weights"], int(best["length"])
        self.model = type(model)(model.settings, model.spec, self.length)
        self.digest = encoding.digest([best, self.header["settings"]["algo"], dataclasses.asdict(model.settings)])

    def actions(self, episodes: Episodes, spec: EnvSpec) -> np.ndarray:
        """The dataset's actions on the scale that the model was trained with."""
        theirs, ours = ((one.observation_size, one.action_low.size) for one in (self.spec, spec))
        if theirs != ours:
            raise BadInput(f"{self.run} takes (observation, action) sizes {theirs}, but the dataset has {ours}.")
        return data.unit_actions(episodes, spec if self.header["unit_actions"] else self.spec)


class Relabeller:
    """Computes a dataset's learned rewards in fixed blocks, so that no bit depends on where a start was killed."""

    def __init__(self, stored: StoredModel, episodes: Episodes, actions: np.ndarray, settings: Settings) -> None:
        self.stored, model = stored, stored.model
        self.mode = ("last", False) if model.markovian else (settings.label_mode, settings.use_diff)
        self.windows = relabel.Windows(episodes, actions, 1 if model.markovian else stored.length)
        self.rows = len(actions)
        self.block_rows = min(BLOCK_ROWS * (8 if model.markovian else 1), self.rows)
        self.blocks = math.ceil(self.rows / self.block_rows)
        self._device = select_device(settings.device)
        self.calls = math.ceil(self.block_rows / (_PIECES * model.windows_a_call))
        self.piece_rows = self.calls * model.windows_a_call
        self._threads = settings.threads or len(children.usable_cores())

    def _arguments(self, first: int) -> Tree:
        return [self.stored.weights, self.windows.take(first, self.calls, self.stored.model.windows_a_call)]

    def _rewards(self, weights: Tree, stacked: list[Tensor]) -> Tensor:
        def call(arrays: list[Tensor]) -> Tensor:
            return relabel.rewards(self.stored.model, weights, *arrays, *self.mode)

        return tf.reshape(tf.map_fn(call, stacked, fn_output_signature=tf.float32), [-1])

    @functools.cached_property
    def compiled(self) -> Compiled:
        return Compiled(self._rewards, self._arguments(0), self._device)

    def block(self, index: int) -> np.ndarray:
        """The rewards of one block. Its pieces run side by side: their products are too small to share cores well."""
        compiled, start, end = self.compiled, index * self.block_rows, min((index + 1) * self.block_rows, self.rows)

        def piece(first: int) -> np.ndarray:
            return compiled([compiled.tensor(leaf) for leaf in tree.leaves(self._arguments(first))])[0].numpy()

        with concurrent.futures.ThreadPoolExecutor(self._threads) as pool:
            return np.concatenate(list(pool.map(piece, range(start, end, self.piece_rows))))[: end - start]

    def all_blocks(self, cache_dir: str, check: Callable[[], None]) -> Iterator[np.ndarray]:
        windows, reported = self.windows, time.monotonic()
        inputs = [windows.observations, windows.actions, windows.known, self.stored.digest, self.mode]
        key = encoding.digest([*inputs, self.block_rows, self._device, numerics.VERSION, tf.version.VERSION])

        def compute(index: int) -> np.ndarray:
            nonlocal reported
            check()
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                logger.info("Relabelled %s of %s rows.", f"{index * self.block_rows:,}", f"{self.rows:,}")
                reported = time.monotonic()
            return interruptibly(lambda: self.block(index), check)

        return cache.blocks(cache_dir, f"rewards-{key}", self.blocks, compute)


def with_learned_rewards(
    settings: Settings,
    episodes: Episodes,
    spec: EnvSpec,
    check: Callable[[], None],
    depend_on: Callable[[str, str], None],
) -> Episodes:
    """The episodes with the reward model's rewards, rescaled."""
    if settings.online_steps:
        raise BadInput("reward_model cannot be used with online_steps: the environment's rewards are on another scale.")
    stored = StoredModel(settings.reward_model)
    if stored.model.markovian and (settings.label_mode != "last" or settings.use_diff):
        raise BadInput(f"label_mode and use_diff apply to windows of steps, and {stored.run} is Markovian.")
    if not stored.run.at and not stored.run.status()["finished"]:
        logger.warning("%s is not finished. If it trains on, this run cannot be resumed with it.", stored.run)
    relabeller = Relabeller(stored, episodes, stored.actions(episodes, spec), settings)
    depend_on("reward_model", stored.digest)
    learned = np.concatenate(list(relabeller.all_blocks(data.cache_dir(settings), check)))
    for row in np.flatnonzero(~np.isfinite(learned))[:1]:
        raise BadInput(f"{stored.run} gives transition {row:,} the reward {learned[row]}.")

    named, how = d4rl.lookup(settings.dataset), settings.reward_normalization
    if how == "auto":
        how = relabel.normalization_for(named.family if named else settings.env)
    step_limit = spec.max_episode_steps or (named.step_limit if named else int(episodes.lengths.max()))
    rewards = relabel.normalize(learned, relabel.trajectory_lengths(episodes), step_limit, how)
    logger.info("Learned rewards, rescaled by '%s': mean %.3g, deviation %.3g.", how, rewards.mean(), rewards.std())
    depend_on("reward_normalization", f"{how} {step_limit}")
    return episodes.replace(rewards=rewards, returns=None)
