"""The gradient attack: moves observations or actions to where a trained run's critics value them least."""

import dataclasses
import functools
import logging
from collections.abc import Callable

import numpy as np

from lfd import numerics, seeds, tree
from lfd.agents.agent import Agent
from lfd.checkpoint import cache, encoding, log
from lfd.envs.environment import EnvSpec, from_unit, to_unit
from lfd.errors import BadInput
from lfd.nn import layers, random
from lfd.nn.backend import Tensor, tf
from lfd.run import learner, policy
from lfd.run.compiled import Compiled
from lfd.run.loop import interruptibly
from lfd.run.stored import Run
from lfd.tree import Tree

logger = logging.getLogger("lfd")

STEPS = 100
STEP_SIZE = 0.01
"""As a share of the scale."""

ROWS = 256
"""Rows that are searched together."""

BLOCK_FLOP = 1e12
"""About how much work a cached block holds, and so how much a kill can lose: some ten seconds of one core."""

MOST_BATCHES_A_BLOCK = 16
_STEPS_A_CALL = 10


@dataclasses.dataclass(frozen=True)
class Attacker:
    """A frozen agent. `gain` and `shift` (A,) turn the dataset's unit actions into the agent's."""

    agent: Agent
    state: Tree
    fingerprint: str
    gain: np.ndarray
    shift: np.ndarray

    def value(self, state: Tree, observation: Tensor, action: Tensor | None, key: Tensor) -> Tensor:
        """The critics' mean (B,) for unnormalised observations; without an action, at one that the policy draws."""
        observation = learner.normalize(state["normalizer"], observation)
        if action is None:
            action = self.agent.act(state["agent"]["policy"], observation, key)
        else:
            action = action * self.gain + self.shift
        return tf.reduce_mean(self.agent.q_values(state["agent"], observation, action), 0)

    @property
    def batches_a_block(self) -> int:
        """Reckoned from the critics' size, at two products of two operations for each weight, row and step."""
        weights = sum(leaf.size for leaf in tree.leaves(self.state["agent"].get("critic", self.state["agent"])))
        passes = getattr(self.agent.settings, "num_quantiles", 1)
        return int(np.clip(BLOCK_FLOP / (4 * weights * passes * ROWS * STEPS), 1, MOST_BATCHES_A_BLOCK))


def load(location: str, spec: EnvSpec) -> Attacker:
    """The run at `location` (RUN or RUN@STEP), if it can attack data of these sizes."""
    try:
        run = Run(location)

        def read(record: log.Record) -> tuple[dict, Tree, str]:
            contents, parts = log.contents(run.store, run.full_checkpoint(run.checked(record))), ("policy", "learner")
            state = learner.join(*(contents.read(part) for part in parts))
            return record.header, state, encoding.digest([contents.digests[part] for part in parts])

        header, state, fingerprint = log.read(run.store, read)
        settings, theirs, agent = policy.rebuild(run, header)
    except BadInput as error:
        raise BadInput(f"attacker {location} cannot be used. {error}") from None
    if type(agent).q_values is Agent.q_values:
        raise BadInput(f"attacker {location} is a {settings.algo} run, which has no critics. Train one with edac.")
    if theirs.frame_shape:
        raise BadInput(f"attacker {location} learned from pixels. It must have learned from state vectors.")
    found, wanted = ((one.observation_size, one.action_low.size) for one in (theirs, spec))
    if found != wanted:
        raise BadInput(f"attacker {location} has (observation, action) sizes {found}, but the dataset has {wanted}.")
    ends = np.array([np.zeros(wanted[1]), np.ones(wanted[1])])
    # A run without an environment took its bounds from its data, so the two may differ.
    bounds = [(one.action_low, one.action_high) for one in (spec, theirs)]
    if not header["unit_actions"] and not np.array_equal(bounds[0], bounds[1]):
        ends = to_unit(from_unit(ends, *bounds[0]), *bounds[1])
    return Attacker(agent, state, fingerprint, (ends[1] - ends[0]).astype(np.float32), ends[0].astype(np.float32))


@dataclasses.dataclass(frozen=True)
class Attack:
    """Always computed on the CPU, so that the damage does not depend on the device that trains."""

    attacker: Attacker
    scale: float
    seed: int
    cache_dir: str
    check: Callable[[], None]

    def search(self, column: str, rows: dict[str, np.ndarray], spread: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Offsets z (rows, n) within ±scale for which `column` + z * spread has a low value."""
        attacker, used = self.attacker, [column] if column == "next_observation" else ["observation", "action"]
        given = {name: rows[name] for name in used} | {"offset": start}
        size = ROWS * attacker.batches_a_block
        count = -(-len(start) // size)
        depends = [given, spread, self.scale, self.seed, attacker.fingerprint, attacker.gain, attacker.shift]
        key = f"attack-{column}-{encoding.digest([*depends, size, numerics.VERSION])}"
        stepper = functools.cache(lambda: self.stepper(column, spread, given))  # not traced if all is cached

        def block(index: int) -> np.ndarray:
            if index % max(1, count // 20) == 0:
                logger.info("Attacking each chosen %s: %d of %d.", column.replace("_", " "), index * size, len(start))
            firsts = range(index * size, min((index + 1) * size, len(start)), ROWS)
            return np.concatenate([stepper()(first) for first in firsts])[: len(start) - firsts[0]]

        offsets = np.empty_like(start)
        for index, found in enumerate(cache.blocks(self.cache_dir, key, count, block)):
            offsets[index * size : (index + 1) * size] = found
            self.check()
        return offsets

    def stepper(self, column: str, spread: np.ndarray, given: Tree) -> Callable[[int], np.ndarray]:
        """A function from a row's number to the final offsets of the `ROWS` rows of `given` that start there."""
        examples = [self.attacker.state, _batch(given, 0), np.zeros(2, np.int32), np.int32(0)]
        function = Compiled(functools.partial(self._descend, column, spread), examples, "/CPU:0")
        state = [function.tensor(np.asarray(leaf)) for leaf in tree.leaves(self.attacker.state)]

        def descend(first: int) -> np.ndarray:
            batch, key = _batch(given, first), learner.keys(seeds.derive(self.seed, "attack", column), first, 1)[0]
            for step in range(0, STEPS, _STEPS_A_CALL):
                self.check()
                arguments = [function.tensor(leaf) for leaf in tree.leaves([batch, key, np.array(step, np.int32)])]
                batch["offset"] = interruptibly(functools.partial(function, state + arguments), self.check)[0].numpy()
            if not np.isfinite(batch["offset"]).all():
                raise BadInput("attacker has critics whose gradient is not finite on this dataset. Use another run.")
            return batch["offset"]

        return descend

    def _descend(self, column: str, spread: np.ndarray, state: Tree, batch: Tree, key: Tensor, first: Tensor) -> Tensor:
        """A few steps of z <- clip(z - 0.01 ε g / (|g| + 1e-8)), where g is the gradient of the row's own value."""

        def step(index: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
            def value(offset: Tensor) -> tuple[Tensor, None]:
                moved = batch | {column: batch[column] + offset * spread}
                observation = moved.get("observation", moved[column])
                values = self.attacker.value(state, observation, moved.get("action"), random.fold(key, "step", index))
                return layers.total(values), None

            slope, _ = layers.gradient(value, offset)
            offset -= STEP_SIZE * self.scale * slope / (tf.abs(slope) + 1e-8)
            return index + 1, tf.clip_by_value(offset, -self.scale, self.scale)

        return tf.while_loop(lambda index, _: index < first + _STEPS_A_CALL, step, (first, batch["offset"]))[1]


def _batch(columns: dict[str, np.ndarray], first: int) -> dict[str, np.ndarray]:
    """`ROWS` rows from `first` on. The last row is repeated to fill the last batch."""
    return {name: column.take(np.arange(first, first + ROWS), 0, mode="clip") for name, column in columns.items()}
