"""Batches as a function of the seed and the update's number."""

import dataclasses

import numpy as np

from lfd import seeds
from lfd.replay.buffer import ReplayBuffer
from lfd.replay.table import Table
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class Sampler:
    """An update gets `slices` runs of `batch_size` rows, each with the same share of rows from the dataset.

    The first `offline_updates` use the dataset alone. `expert` rows come beside the batch, not in it.
    """

    seed: int
    batch_size: int
    slices: int
    buffer: ReplayBuffer | None = None
    dataset: Table | None = None
    expert: Table | None = None
    offline_ratio: float = 0.0
    offline_updates: int = 0
    reward_scale: float = 1.0
    reward_shift: float = 0.0

    def _words(self, purpose: str, first: int, count: int, slices: int, rows: int) -> np.ndarray:
        return seeds.bits(seeds.derive(self.seed, purpose), first, count, slices * rows).reshape(count, slices, rows)

    def uniform_until(self, first: int) -> float:
        """The end of the run of updates, from `first` on, that one call of `batches` may cover."""
        return self.offline_updates if self.buffer and first < self.offline_updates else float("inf")

    def batches(self, first: int, count: int) -> Tree:
        """The batches of updates first, ..., first + count - 1, stacked."""
        offline = round(self.offline_ratio * self.batch_size) if self.dataset else 0
        if self.buffer is None or first < self.offline_updates:
            offline = self.batch_size
        sources = [("dataset", self.dataset, offline), ("replay", self.buffer, self.batch_size - offline)]
        parts = [
            source.sample(self._words(purpose, first, count, self.slices, rows))
            for purpose, source, rows in sources
            if source is not None and rows
        ]
        return self._assemble(parts, first, count)

    def example(self) -> Tree:
        """The batch of one update, stacked, that can be had before anything is collected."""
        shape = (1, self.slices, self.batch_size)
        return self._assemble([self.buffer.blank(shape)], 0, 1) if self.buffer else self.batches(0, 1)

    def _assemble(self, parts: list[Tree], first: int, count: int) -> Tree:
        if self.dataset:
            for name in self.dataset.columns.keys() - parts[-1].keys():  # flags that only a dataset's rows have
                parts[-1][name] = np.zeros_like(parts[-1]["mask"])
        batch = {}
        for name in parts[0]:
            joined = parts[0][name] if len(parts) == 1 else np.concatenate([part[name] for part in parts], 2)
            batch[name] = joined.reshape(count, self.slices * self.batch_size, *joined.shape[3:])
        if (self.reward_scale, self.reward_shift) != (1, 0):
            batch["reward"] = batch["reward"] * np.float32(self.reward_scale) + np.float32(self.reward_shift)
        if self.expert:
            batch["expert"] = self.expert.sample(self._words("expert", first, count, 1, self.batch_size)[:, 0])
        return batch
