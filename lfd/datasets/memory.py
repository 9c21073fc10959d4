"""Keeps loading within memory: refuses what cannot fit, and edits large arrays in place."""

import functools
import os
from pathlib import Path

import numpy as np

from lfd.errors import BadInput

BLOCK_BYTES = 4 << 20


@functools.cache
def capacity() -> int:
    """Bytes of memory in this machine, or in this container if that is less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in map(Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require(size: int, what: str) -> None:
    """Raises unless `size` bytes would fit."""
    if size > capacity():
        raise BadInput(
            f"{what} needs {in_words(size)} of memory, and this machine has {in_words(capacity())}. "
            "If that size is right, load a part of it with --dataset_size."
        )


def in_words(size: int) -> str:
    """A number of bytes, as people write it."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size // scale:,}.{size * 10 // scale % 10} {unit}"
    return f"{size} bytes"


def flags_at(rows: np.ndarray, total: int) -> np.ndarray:
    """(total,) flags, true at `rows`."""
    flags = np.zeros(total, bool)
    flags[rows] = True
    return flags


def block_rows(array: np.ndarray) -> int:
    """How many rows of `array` to work on at a time."""
    return max(1, BLOCK_BYTES // max(array[:1].nbytes, 8))


def remove_rows(array: np.ndarray, rows: np.ndarray) -> None:
    """Deletes ascending `rows` in place."""
    if not len(rows):
        return
    keep, filled, size = ~flags_at(rows, len(array)), 0, block_rows(array)
    for at in range(0, len(array), size):
        block = array[at : at + size].compress(keep[at : at + size], axis=0)
        array[filled : filled + len(block)] = block
        filled += len(block)
    array.resize((filled, *array.shape[1:]), refcheck=False)


def insert_rows(array: np.ndarray, after: np.ndarray, values: np.ndarray) -> None:
    """Puts `values` after the ascending rows `after`, in place. No view of `array` may be alive."""
    count, size = len(array), block_rows(array)
    array.resize((count + len(after), *array.shape[1:]), refcheck=False)
    for at in reversed(range(0, count, size)):
        stop = min(at + size, count)
        first, beyond = np.searchsorted(after, [at, stop])
        repeats = 1 + flags_at(after[first:beyond] - at, stop - at)
        array[at + first : stop + beyond] = array[at:stop].repeat(repeats, axis=0)
    array[after + np.arange(1, len(after) + 1)] = values
