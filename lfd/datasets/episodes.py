"""`Episodes`, the one form every dataset takes in memory."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xxhash

from lfd.datasets import memory
from lfd.errors import BadInput

# Each array's dtype and number of axes.
_ARRAYS = {
    "observations": (np.float32, 2),
    "frames": (np.uint8, 4),
    "physics": (np.float64, 2),
    "actions": (np.float32, 2),
    "rewards": (np.float32, 1),
    "terminals": (np.bool_, 1),
    "lengths": (np.int64, 1),
    "returns": (np.float64, 1),
}
STATES = ("observations", "frames", "physics")
STEPS = ("actions", "rewards", "terminals")


@dataclasses.dataclass(frozen=True)
class EnvHint:
    """The environment that a dataset came from: a registered name, and plain keyword arguments."""

    name: str
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)


class FileRows(NamedTuple):
    """How the rows of a D4RL-like file became transitions. Both arrays hold ascending row numbers."""

    total: int
    read: int  # rows from here on lay beyond a size cap
    dropped: np.ndarray  # gave no transition
    skipped: np.ndarray  # left out by D4RL's own transition view


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Episodes:
    """E episodes with N transitions in all. Episode e has lengths[e] transitions and lengths[e] + 1 states.

    A terminal is nearly always the last transition of its episode. The exception is D4RL's AntMaze, which flags
    every step spent at the goal and runs on.
    """

    observations: np.ndarray  # (N + E, D) float32; D is 0 for data that has only frames
    actions: np.ndarray  # (N, A) float32, unclipped
    terminals: np.ndarray  # (N,) bool: a true ending, never a time limit
    lengths: np.ndarray  # (E,) int64
    rewards: np.ndarray | None = None  # (N,) float32
    frames: np.ndarray | None = None  # (N + E, H, W, 3 * cameras) uint8
    physics: np.ndarray | None = None  # (N + E, P) float64
    returns: np.ndarray | None = None  # (E,) float64 as recorded; by default the sums of `rewards`
    format: str = "arrays"
    warnings: tuple[str, ...] = ()
    env: EnvHint | None = None
    action_repeat: int | None = None
    unit_actions: bool = False  # actions are in [-1, 1] units rather than the environment's own
    file_rows: FileRows | None = None

    def __post_init__(self) -> None:
        for name, (dtype, axes) in _ARRAYS.items():
            if (given := getattr(self, name)) is not None:
                array: np.ndarray = np.ascontiguousarray(given, dtype)
                if array.ndim != axes:
                    raise BadInput(f"Episodes: '{name}' has shape {array.shape}, but must have {axes} axes.")
                object.__setattr__(self, name, array)
        if not len(self.lengths) or self.lengths.min() < 1:
            raise BadInput("Episodes: there must be at least one episode, and a transition in each.")
        steps, count = int(self.lengths.sum()), len(self.lengths)
        expected = dict.fromkeys(STATES, steps + count) | dict.fromkeys(STEPS, steps) | {"returns": count}
        for name, rows in expected.items():
            if (array := getattr(self, name)) is not None and len(array) != rows:
                raise BadInput(f"Episodes: '{name}' has {len(array):,} rows, but 'lengths' implies {rows:,}.")
        if self.returns is None and self.rewards is not None:
            object.__setattr__(self, "returns", sums(self.rewards, self.lengths))

    def __repr__(self) -> str:
        return f"Episodes({self.format}: {len(self.lengths):,} episodes, {len(self.actions):,} transitions)"

    @property
    def starts(self) -> np.ndarray:
        """(E,) the number of each episode's first transition. Its first state is row starts[e] + e."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def ends(self) -> np.ndarray:
        """(E,) the number of each episode's last transition."""
        return np.cumsum(self.lengths) - 1

    @property
    def rows(self) -> np.ndarray:
        """(N,) the row of each transition's state, made anew on each use. Its successor is the row after."""
        rows = np.ones(len(self.actions), np.int64)
        rows[self.starts] = 2
        rows[0] = 0
        return np.cumsum(rows, out=rows)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that are present, by name."""
        return {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the transitions, whichever file, format or name they came from."""
        hasher = xxhash.xxh3_128(b"unit" if self.unit_actions else b"own")
        for name, array in self.arrays.items():
            if name != "returns":
                hasher.update(f"{name}{array.shape}".encode())
                hasher.update(array.reshape(-1).view(np.uint8).data)
        return hasher.hexdigest()

    def replace(self, **changes: Any) -> "Episodes":
        """A copy that shares every array not named. `returns` stay as recorded unless set to None."""
        return dataclasses.replace(self, **changes)

    def warn(self, *warnings: str) -> "Episodes":
        """A copy with these warnings too."""
        return self.replace(warnings=tuple(dict.fromkeys([*self.warnings, *warnings])))

    def with_time_limit(self, limit: int | None) -> "Episodes":
        """A copy in which a terminal on step `limit` of an episode is a truncation."""
        timed_out = self.ends[self.lengths == limit]
        if not self.terminals[timed_out].any():
            return self
        terminals = self.terminals.copy()
        terminals[timed_out] = False
        return self.replace(terminals=terminals)

    def head(self, transitions: int) -> "Episodes":
        """The first `transitions`, as views. An episode that is cut short ends as if by a time limit."""
        if transitions >= len(self.actions):
            return self
        count = int(np.searchsorted(self.starts, transitions))
        lengths = np.diff(self.starts[:count], append=transitions)
        sizes = dict.fromkeys(STATES, transitions + count) | dict.fromkeys(STEPS, transitions) | {"returns": count}
        kept = {name: array[: sizes[name]] for name, array in self.arrays.items() if name in sizes}
        if "rewards" in kept and lengths[-1] < self.lengths[count - 1]:
            kept["returns"] = np.append(kept["returns"][:-1], kept["rewards"][-lengths[-1] :].sum(dtype=np.float64))
        return self.replace(**kept, lengths=lengths)


def sums(rewards: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """(E,) float64 sums of consecutive runs of `rewards`, with no float64 copy of the whole."""
    ends = np.cumsum(lengths)
    starts, totals, first = ends - lengths, np.empty(len(lengths)), 0
    while first < len(lengths):
        stop = max(first + 1, int(np.searchsorted(ends, starts[first] + 2**20)))
        block = rewards[starts[first] : ends[stop - 1]]
        totals[first:stop] = np.add.reduceat(block, starts[first:stop] - starts[first], dtype=np.float64)
        first = stop
    return totals


def join(where: str, parts: Iterable[tuple[str, dict[str, np.ndarray]]], limit: int | None = None) -> Episodes:
    """Lays parts end to end as they come, until more than `limit` transitions are held.

    A part is the place it came from, and arrays named as in `Episodes`.
    """
    arrays: dict[str, np.ndarray] = {}
    filled: dict[str, int] = {}
    for place, part in parts:
        if not arrays:
            arrays = {name: np.empty((0, *array.shape[1:]), array.dtype) for name, array in part.items()}
            filled = dict.fromkeys(part, 0)
        for name in sorted(arrays.keys() ^ part.keys()):
            raise BadInput(f"{place}: only some of the episodes up to this one have '{name}'.")
        for name, array in part.items():
            whole, stop = arrays[name], filled[name] + len(array)
            if array.shape[1:] != whole.shape[1:]:
                raise BadInput(
                    f"{place}: '{name}' has rows of shape {array.shape[1:]}, not {whole.shape[1:]} as before."
                )
            if stop > len(whole):
                memory.require(sum(held.nbytes for held in arrays.values()) * 9 // 8, where)
                whole.resize((stop + stop // 8, *whole.shape[1:]), refcheck=False)  # remaps pages, with no copy
            whole[filled[name] : stop] = array
            filled[name] = stop
        if limit is not None and filled["actions"] > limit:
            break
    if not arrays:
        raise BadInput(f"{where} holds no transitions.")
    for name, whole in arrays.items():
        whole.resize((filled[name], *whole.shape[1:]), refcheck=False)
    return Episodes(**arrays)  # type: ignore[arg-type]
