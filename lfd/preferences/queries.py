"""Pairs of segments: drawing them, the scripted teacher, and the arrays that a reward model reads."""

import dataclasses

import numpy as np
import xxhash

from lfd import seeds
from lfd.datasets.episodes import Episodes
from lfd.errors import BadInput

FIRST, TIE, SECOND = 0.0, 0.5, 1.0

_MOST_REDRAWS = 1000


@dataclasses.dataclass(frozen=True)
class Pairs:
    """Labelled pairs of segments, each `length` consecutive transitions of one episode."""

    starts: np.ndarray  # (n, 2) int64: the number of each segment's first transition
    preference: np.ndarray  # (n,) float32: FIRST, TIE or SECOND
    length: int

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Pairs":
        return Pairs(self.starts[chosen], self.preference[chosen], self.length)


def fingerprint(episodes: Episodes) -> str:
    """Names a dataset's behaviour, whatever its rewards. The letter keeps a spreadsheet from reading it as a number."""
    hasher = xxhash.xxh3_64()
    for array in (episodes.lengths, episodes.observations, episodes.actions):
        hasher.update(array.reshape(-1).view(np.uint8).data)
    return "h" + hasher.hexdigest()


def place(episodes: Episodes, transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The episode of each of these transitions, and its step there, both counted from 0."""
    starts = episodes.starts
    episode = np.searchsorted(starts, transitions, "right") - 1
    return episode, transitions - starts[episode]


def draw(episodes: Episodes, length: int, count: int, seed: int, attempt: int = 0) -> np.ndarray:
    """Starts (count, 2): for each, a uniform episode among those long enough, then a uniform place in it.

    A larger count gives the same pairs and then more.
    """
    eligible = np.flatnonzero(episodes.lengths >= length)
    if not len(eligible):
        raise BadInput(f"query_len is {length}, but the longest episode has {episodes.lengths.max()} steps.")
    words = seeds.bits(seeds.derive(seed, "queries", attempt), 0, count, 4)
    chosen = eligible[seeds.below(words[:, :2], len(eligible))]
    room = episodes.lengths[chosen] - length + 1
    return episodes.starts[chosen] + (words[:, 2:] % room.astype(np.uint64)).astype(np.int64)


def teach(episodes: Episodes, starts: np.ndarray, length: int, ties: str = "equal") -> Pairs:
    """The scripted teacher: the segment with the larger sum of true rewards is preferred."""
    if episodes.rewards is None:
        raise BadInput("The scripted teacher needs a dataset with rewards. Label this one with `lfd label`.")
    windows = np.lib.stride_tricks.sliding_window_view(episodes.rewards, length)
    blocks = np.array_split(starts, 1 + len(starts) * length // 2**20)
    first, second = np.concatenate([windows[block].sum(-1, dtype=np.float64) for block in blocks]).T
    preference = np.select([second > first, second < first], [SECOND, FIRST], TIE if ties == "equal" else FIRST)
    return Pairs(starts, preference.astype(np.float32), length)


def scripted(episodes: Episodes, length: int, count: int, seed: int, ties: str, skip_ties: float) -> Pairs:
    """Drawn and taught. Among the first `skip_ties` of the pairs, a tie's second segment is drawn again."""
    starts = draw(episodes, length, count, seed)
    tied = np.arange(round(skip_ties * count))
    for attempt in range(1, _MOST_REDRAWS + 1):
        tied = tied[teach(episodes, starts[tied], length).preference == TIE]
        if not len(tied):
            return teach(episodes, starts, length, ties)
        starts[tied, 1] = draw(episodes, length, int(tied[-1]) + 1, seed, attempt)[tied, 1]
    raise BadInput(f"skip_ties: {len(tied)} pairs are still tied after {_MOST_REDRAWS} draws. The rewards hardly vary.")


def balanced(pairs: Pairs, seed: int) -> Pairs:
    """Every pair that is not a tie, and as many ties, drawn with replacement."""
    ties, decided = np.flatnonzero(pairs.preference == TIE), np.flatnonzero(pairs.preference != TIE)
    if not len(ties):
        return pairs
    drawn = seeds.below(seeds.bits(seeds.derive(seed, "balance"), 0, len(decided), 1)[:, 0], len(ties))
    return pairs[np.concatenate([decided, ties[drawn]])]


def segments(episodes: Episodes, actions: np.ndarray, pairs: Pairs) -> dict[str, np.ndarray]:
    """`observation` (n, 2, L, D), `action` (n, 2, L, A) taken from `actions`, and `preference` (n,)."""
    steps = pairs.starts[..., None] + np.arange(pairs.length)
    rows = steps + place(episodes, pairs.starts)[0][..., None]
    return {
        "observation": episodes.observations.take(rows, 0),
        "action": actions.take(steps, 0),
        "preference": pairs.preference,
    }


@dataclasses.dataclass(frozen=True)
class PairSampler:
    """Batches cut from an endless run of shuffled passes over the pairs, as a function of the update's number."""

    episodes: Episodes
    actions: np.ndarray
    pairs: Pairs
    batch_size: int
    seed: int

    def uniform_until(self, first: int) -> float:
        return float("inf")

    def batches(self, first: int, count: int) -> dict[str, np.ndarray]:
        size, begin, end = len(self.pairs), first * self.batch_size, (first + count) * self.batch_size
        epoch, offset = divmod(begin, size)
        words = seeds.bits(seeds.derive(self.seed, "pairs"), epoch, (end - 1) // size - epoch + 1, size)
        order = words.argsort(1, kind="stable").reshape(-1)[offset : offset + end - begin]
        arrays = segments(self.episodes, self.actions, self.pairs[order])
        return {name: array.reshape(count, self.batch_size, *array.shape[1:]) for name, array in arrays.items()}

    def example(self) -> dict[str, np.ndarray]:
        return self.batches(0, 1)
