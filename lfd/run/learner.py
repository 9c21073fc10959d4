"""The learner: one immutable tree of tensors, and the compiled loop that updates it many times a call."""

import dataclasses
from typing import Any

import numpy as np

from lfd import seeds, tree
from lfd.agents.agent import Agent, Batch
from lfd.errors import BadInput
from lfd.nn import layers
from lfd.nn.backend import Tensor, tf
from lfd.run.compiled import Compiled, once
from lfd.tree import Tree

MAX_METRICS = 64


def first_state(agent: Agent, seed: int, moments: tuple[np.ndarray, np.ndarray] | None) -> Tree:
    """The agent's own state, and the `normalizer` that observations pass through before it sees them."""
    state = agent.init(seeds.generator(seed, "init"))
    if not isinstance(state, dict) or "policy" not in state:
        raise BadInput(f"{type(agent).__name__}.init must return a dict with the entry 'policy'.")
    size = agent.spec.observation_size
    mean, deviation = (moments[0], moments[1] + 1e-3) if moments else (np.zeros(size), np.ones(size))
    normalizer = {"mean": mean.astype(np.float32), "scale": (1 / deviation).astype(np.float32)}
    return {"agent": tree.map(np.asarray, state), "normalizer": normalizer}


def normalize(normalizer: Tree, observation: Tensor) -> Tensor:
    return (observation - normalizer["mean"]) * normalizer["scale"]


def normalize_batch(normalizer: Tree, batch: Batch) -> Batch:
    return batch | {
        name: normalize(normalizer, batch[name]) for name in batch.keys() & {"observation", "next_observation"}
    }


def policy_of(state: Tree) -> Tree:
    """All that acting needs."""
    return {"policy": state["agent"]["policy"], "normalizer": state["normalizer"]}


def split(state: Tree) -> dict[str, Tree]:
    """The two parts that a learner is stored as."""
    return {"policy": policy_of(state), "learner": {k: v for k, v in state["agent"].items() if k != "policy"}}


def join(policy: Tree, learner: Tree) -> Tree:
    return {"agent": learner | {"policy": policy["policy"]}, "normalizer": policy["normalizer"]}


def layout(state: Tree) -> dict[str, Any]:
    """Each leaf's shape and type, by name."""
    return {name: (np.shape(leaf), np.asarray(leaf).dtype) for name, leaf in tree.items(state)}


def keys(seed: int, first: int, count: int) -> np.ndarray:
    """(count, 2) int32: the keys of updates `first` onwards."""
    return seeds.bits(seeds.derive(seed, "update"), first, count, 1).view(np.int32)


@dataclasses.dataclass(frozen=True)
class Carried:
    """What one call hands to the next: the state's leaves, and (2, MAX_METRICS) sums of metrics and their weights."""

    leaves: list[Tensor]
    sums: Tensor


class Learner:
    """`capacity` is the most updates in a call. The count is an argument, so every update runs the same machine code
    however they are grouped."""

    def __init__(self, agent: Agent, state: Tree, batch: Tree, capacity: int, device: str) -> None:
        self.agent, self.first, self.capacity = agent, state, capacity
        self.metric_names: list[str] = []
        stacked = tree.map(lambda x: np.broadcast_to(x, (capacity, *x.shape[1:])), [batch, keys(0, 0, 1)])
        sums = np.zeros((2, MAX_METRICS))

        def build() -> tuple[Compiled, list[str]]:
            traced = Compiled(self._updates, [state, sums, stacked, np.zeros(3, np.int32)], device)
            return traced, self.metric_names  # tracing has filled them in

        self._compiled, self.metric_names = once(agent, (device, *layout(stacked).items()), build)
        self._policy_leaves = tree.leaves(policy_of(tree.unflatten(state, range(len(tree.leaves(state))))))
        self.program = self._compiled.program
        self.no_sums = self._compiled.tensor(sums)

    def _updates(self, state: Tree, sums: Tensor, stacked: Tree, counts: Tensor) -> Tree:
        count, step, step_per_update = tf.unstack(counts)

        def update(index: Tensor, before: Tree, sums: Tensor) -> tuple[Tensor, Tree, Tensor]:
            batch, key = tree.map(lambda x: tf.gather(x, index), stacked)
            batch = normalize_batch(state["normalizer"], batch) | {"step": step + index * step_per_update}
            after, metrics = self.agent.update(before, batch, key)
            self._check_layout(before, after)
            return index + 1, after, sums + self._weighted(metrics)

        _, learned, sums = tf.while_loop(lambda index, *_: index < count, update, (0, state["agent"], sums))
        floats = [leaf for leaf in tree.leaves(learned) if leaf.dtype.is_floating]
        zero = tf.add_n([tf.cast(layers.total(leaf - leaf), tf.float32) for leaf in floats] or [tf.constant(0.0)])
        return [state | {"agent": learned}, sums, tf.math.is_finite(zero)]

    def _check_layout(self, before: Tree, after: Tree) -> None:
        old, new = ({name: (x.shape, x.dtype) for name, x in tree.items(one)} for one in (before, after))
        for name in sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name)):
            raise BadInput(
                f"{type(self.agent).__name__}.update must return a state shaped like the one it was given, "
                f"but '{name}' went from {old.get(name)} to {new.get(name)}."
            )

    def _weighted(self, metrics: Tree) -> Tensor:
        if len(metrics) > MAX_METRICS:
            raise BadInput(f"An update may report {MAX_METRICS} metrics, not {len(metrics)}.")
        self.metric_names = sorted(metrics)
        pairs = [x if isinstance(x := metrics[name], tuple) else (x, 1.0) for name in self.metric_names]
        values, weights = (tf.cast([tf.cast(pair[i], tf.float32) for pair in pairs], tf.float64) for i in (0, 1))
        return tf.pad(tf.stack([values * weights, weights]), [[0, 0], [0, MAX_METRICS - len(pairs)]])

    def carry(self, state: Tree, sums: dict[str, np.ndarray] | None = None) -> Carried:
        """NumPy state, and sums as `window` gave them, as tensors."""
        table = np.zeros((2, MAX_METRICS))
        for index, name in enumerate(self.metric_names):
            table[:, index] = (sums or {}).get(name, 0)
        return Carried([self._compiled.tensor(leaf) for leaf in tree.leaves(state)], self._compiled.tensor(table))

    def state(self, carried: Carried) -> Tree:
        """The state as read-only NumPy arrays, which on a CPU share the tensors' memory."""
        return tree.unflatten(self.first, (np.asarray(leaf._numpy()) for leaf in carried.leaves))

    def policy(self, carried: Carried) -> list[Tensor]:
        """The leaves of `policy_of` the state."""
        return [carried.leaves[index] for index in self._policy_leaves]

    def window(self, carried: Carried) -> dict[str, np.ndarray]:
        """Each metric's (sum, weight)."""
        return dict(zip(self.metric_names, carried.sums.numpy().T, strict=False))

    def update(
        self, carried: Carried, batches: Tree, keys: np.ndarray, step: int, offline: bool
    ) -> tuple[Carried, bool]:
        """One update for each key, and whether the state is still finite. `offline` updates each count as a step."""
        arrays = [*map(self._padded, tree.leaves([batches, keys])), np.array([len(keys), step, offline], np.int32)]
        *leaves, sums, finite = self._compiled([*carried.leaves, carried.sums, *map(self._compiled.tensor, arrays)])
        return Carried(leaves, sums), bool(finite._numpy())

    def _padded(self, stacked: np.ndarray) -> np.ndarray:
        if len(stacked) == self.capacity:
            return stacked
        padded = np.empty((self.capacity, *stacked.shape[1:]), stacked.dtype)
        padded[: len(stacked)] = stacked
        return padded
