"""The replay buffer: an append-only log of rows, of which the newest `window` are sampled.

A row holds an observation, and the action, reward and mask of the step that led to it. An episode's first
observation has a row of its own, with age 0. So a transition is a row and the observation before it, and each
observation and frame is stored once.
"""

import functools
import math
from collections.abc import Mapping

import numpy as np

from lfd import seeds
from lfd.checkpoint.log import Contents, Part
from lfd.errors import BadInput, Damaged
from lfd.replay import frames

CHUNK_BYTES = 1 << 21

Columns = dict[str, np.ndarray]


class _Chunk:
    """A fixed run of rows, which a save can still read after the ring has moved on."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    def detach(self) -> None:
        self._columns = {name: column.copy() for name, column in self._columns.items()}

    def read(self, rows: int) -> Columns:
        """The first `rows`. Vectors are transposed, because one component's values compress well together."""
        while True:
            source = self._columns
            copy = {name: (x[:rows].T if x.ndim == 2 else x[:rows]).copy() for name, x in source.items()}
            if source is self._columns:  # else it was detached meanwhile, and may have been overwritten
                return copy


class ReplayBuffer:
    """`most_rows` bounds what this process will ever hold; it sizes memory and changes no sample."""

    def __init__(
        self,
        observation_size: int,
        action_size: int,
        window: int,
        most_rows: int,
        frame_shape: tuple[int, ...] | None = None,
        frame_stack: int = 1,
    ) -> None:
        layout = {
            "observation": ((observation_size,), "f4"),
            "action": ((action_size,), "f4"),
            "reward": ((), "f4"),
            "mask": ((), "f4"),
            "age": ((), "u1"),
        } | ({"frame": (frame_shape, "u1")} if frame_shape else {})
        row_bytes = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())
        self.window, self.frame_stack = window, frame_stack
        self.chunk_rows = 1 << max(4, (CHUNK_BYTES // row_bytes).bit_length() - 1)
        self._capacity = (-(-min(window, most_rows) // self.chunk_rows) + 1) * self.chunk_rows
        try:
            self._columns = {name: np.zeros((self._capacity, *shape), kind) for name, (shape, kind) in layout.items()}
        except (MemoryError, ValueError):
            size = self._capacity * row_bytes / 2**30
            raise BadInput(
                f"replay_buffer_size={window} needs {size:,.0f} GiB, more than there is. Lower it."
            ) from None
        self.clear()

    def clear(self) -> None:
        self.rows = 0
        self._first_held = 0
        self._chunks: dict[int, _Chunk] = {}
        self._sealed: dict[str, Part] = {}

    @property
    def oldest(self) -> int:
        """The first row in the window."""
        return max(self._first_held, self.rows - self.window)

    def begin(self, vector: np.ndarray, frame: np.ndarray | None) -> None:
        """Adds an episode's first observation."""
        self._append(vector, frame, 0.0, 0.0, 0.0, 0)

    def add(
        self, action: np.ndarray | float, reward: float, mask: float, vector: np.ndarray, frame: np.ndarray | None
    ) -> None:
        """Adds a step, and the observation that it led to."""
        age = int(self._columns["age"][(self.rows - 1) % self._capacity])
        self._append(vector, frame, action, reward, mask, min(age + 1, frames.MAX_AGE))

    def _append(
        self,
        vector: np.ndarray,
        frame: np.ndarray | None,
        action: np.ndarray | float,
        reward: float,
        mask: float,
        age: int,
    ) -> None:
        if self.rows % self.chunk_rows == 0:
            self._open(self.rows // self.chunk_rows)
        columns, slot = self._columns, self.rows % self._capacity
        columns["observation"][slot] = vector
        columns["action"][slot] = action
        columns["reward"][slot] = reward
        columns["mask"][slot] = mask
        columns["age"][slot] = age
        if frame is not None:
            columns["frame"][slot] = frame
        self.rows += 1

    def _open(self, number: int) -> None:
        if previous := self._chunks.get(number - 1):
            self._sealed[_name(number - 1)] = Part(functools.partial(previous.read, self.chunk_rows), sealed=True)
        overwritten = number - self._capacity // self.chunk_rows
        if overwritten in self._chunks:
            self._chunks.pop(overwritten).detach()
            del self._sealed[_name(overwritten)]
        self._chunks[number] = _Chunk(self._views(number))

    def _views(self, number: int) -> Columns:
        start = number * self.chunk_rows % self._capacity
        return {name: column[start : start + self.chunk_rows] for name, column in self._columns.items()}

    def _take(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._columns[name].take(rows % self._capacity if self.rows > self._capacity else rows, 0)

    def sample(self, words: np.ndarray) -> Columns:
        """One uniformly drawn transition for each random word, with the words' shape in front."""
        low = self.oldest + (self.frame_stack if self.oldest else 0)
        rows = low + seeds.below(words, self.rows - low)
        age = self._take("age", rows)
        while (again := np.nonzero(age == 0))[0].size:  # an episode's first row is no transition
            words = seeds.mix(words + np.uint64(1))
            rows[again] = low + seeds.below(words[again], self.rows - low)
            age[again] = self._take("age", rows[again])
        batch = {name: self._take(name, rows) for name in ("action", "reward", "mask")}
        batch["observation"] = self._take("observation", rows - 1)
        batch["next_observation"] = self._take("observation", rows)
        if "frame" in self._columns:
            batch["frames"] = self._take("frame", frames.stack_rows(rows, age, self.frame_stack + 1))
        return batch

    def newest_frames(self) -> np.ndarray:
        """The stack (frame_stack, H, W, C) that the agent sees now."""
        newest = np.array(self.rows - 1)
        return self._take("frame", frames.stack_rows(newest, self._take("age", newest), self.frame_stack))

    def blank(self, shape: tuple[int, ...]) -> Columns:
        """Zeros, shaped like a sample."""
        columns = {name: self._columns[name] for name in ("observation", "action", "reward", "mask")}
        batch = {name: np.zeros(shape + column.shape[1:], column.dtype) for name, column in columns.items()}
        batch["next_observation"] = batch["observation"]
        if "frame" in self._columns:
            batch["frames"] = np.zeros((*shape, self.frame_stack + 1, *self._columns["frame"].shape[1:]), np.uint8)
        return batch

    def state(self) -> dict[str, int]:
        return {"rows": self.rows, "oldest": self.oldest, "chunk_rows": self.chunk_rows}

    def parts(self) -> dict[str, Part]:
        """The window as of now, with nothing copied. Only the newest chunk is ever written twice."""
        if not self.rows:
            return {}
        parts, last = dict(self._sealed), (self.rows - 1) // self.chunk_rows
        for number in range(next(iter(self._chunks)), self.oldest // self.chunk_rows):
            del parts[_name(number)]
        parts[_name(last)] = Part(functools.partial(self._chunks[last].read, self.rows - last * self.chunk_rows))
        return parts

    def load(self, state: Mapping[str, int], contents: Contents) -> None:
        """Replaces what is held with a checkpoint's rows, a chunk at a time."""
        if state["chunk_rows"] != self.chunk_rows:
            raise Damaged("The stored replay rows have another shape than this run's.")
        self.clear()
        self.rows, self._first_held = state["rows"], state["oldest"]
        numbers = range(self.oldest // self.chunk_rows, -(-self.rows // self.chunk_rows))
        for number, stored in zip(numbers, map(_row_major, contents.read_many(map(_name, numbers))), strict=True):
            self._open(number)
            for name, view in self._views(number).items():
                view[: len(stored[name])] = stored[name]


def read_window(state: Mapping[str, int], contents: Contents) -> Columns:
    """The rows of a checkpoint's window, oldest first."""
    size = state["chunk_rows"]
    numbers = range(state["oldest"] // size, -(-state["rows"] // size))
    chunks = [_row_major(chunk) for chunk in contents.read_many(map(_name, numbers))]
    return {name: np.concatenate([chunk[name] for chunk in chunks])[state["oldest"] % size :] for name in chunks[0]}


def _row_major(stored: Columns) -> Columns:
    return {name: column.T if column.ndim == 2 else column for name, column in stored.items()}


def _name(number: int) -> str:
    return f"replay/{number:06d}"
