"""A fixed set of transitions to sample from: a dataset, as training sees it."""

import dataclasses

import numpy as np

from lfd import seeds
from lfd.replay import frames


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Transition i goes from `observations[rows[i]]` to the row after it.

    `columns` hold one entry a transition: `action` in [-1, 1] units, `reward`, `mask`, and anything else that
    batches should carry. From pixels, `frames` has the rows of `observations`, and `ages` says how many steps into
    its episode each transition ends.
    """

    observations: np.ndarray
    rows: np.ndarray
    columns: dict[str, np.ndarray]
    frames: np.ndarray | None = None
    ages: np.ndarray | None = None
    frame_stack: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: np.ndarray) -> dict[str, np.ndarray]:
        """The transitions with these numbers, with the index's shape in front."""
        rows = self.rows.take(index)
        batch = {name: column.take(index, 0) for name, column in self.columns.items()}
        batch["observation"] = self.observations.take(rows, 0)
        batch["next_observation"] = self.observations.take(rows + 1, 0)
        if self.frames is not None and self.ages is not None:
            stacks = frames.stack_rows(rows + 1, self.ages.take(index), self.frame_stack + 1)
            batch["frames"] = self.frames.take(stacks, 0)
        return batch

    def sample(self, words: np.ndarray) -> dict[str, np.ndarray]:
        """One uniformly drawn transition for each random word."""
        return self.take(seeds.below(words, len(self)))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of each observation component, in float64, without a copy of the whole."""
        blocks = [self.observations[start : start + 2**16] for start in range(0, len(self.observations), 2**16)]
        mean = np.sum([block.sum(0, np.float64) for block in blocks], 0) / len(self.observations)
        return mean, np.sqrt(np.sum([np.square(block - mean).sum(0) for block in blocks], 0) / len(self.observations))
