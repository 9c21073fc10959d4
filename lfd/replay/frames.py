"""Frame stacks, built when sampled from frames that are stored once."""

import numpy as np

MAX_AGE = 255


def stack_rows(newest: np.ndarray, age: np.ndarray, length: int) -> np.ndarray:
    """(..., length) rows of the frames that end at row `newest`, oldest first.

    `age` is how many steps into its episode the newest one is. Before an episode's start its first frame repeats.
    """
    return newest[..., None] - np.minimum(np.arange(length - 1, -1, -1), age[..., None])
