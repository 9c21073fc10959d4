"""Randomness as a function of (seed, purpose, counter): a draw never depends on what was drawn before."""

import hashlib

import numpy as np


def derive(seed: int, *purpose: str | int) -> int:
    """A 63-bit seed for one purpose, such as ("eval", step, episode)."""
    text = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(derive(seed, *purpose)))


def mix(words: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, on uint64."""
    words = words * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(multiplier)
    words ^= words >> np.uint64(31)
    return words


def bits(stream: int, first: int, count: int, width: int) -> np.ndarray:
    """(count, width) random uint64 from a `derive`d stream. Row i depends on `first + i` alone."""
    start = np.uint64(stream + first * width)
    return mix(np.arange(count * width, dtype=np.uint64) + start).reshape(count, width)


def below(words: np.ndarray, limit: int) -> np.ndarray:
    """Uniform int64 in [0, limit), one from each word."""
    return (words % np.uint64(limit)).view(np.int64)


def unit(words: np.ndarray) -> np.ndarray:
    """Uniform float32 in (-1, 1), one from each word."""
    return ((words >> np.uint64(41)).astype(np.float32) + 0.5) * 2.0**-22 - 1
