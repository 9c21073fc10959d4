"""Refuses data that cannot fit in memory before any of it is read."""

import functools
import os
from pathlib import Path

from lfd.errors import BadInput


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
