"""Named arrays from any container, read in blocks and checked on the way."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lfd.datasets import memory
from lfd.errors import BadInput, Error

_DEEPEST = 8

# The other names that each array goes by.
ALIASES = {
    "observations": ("observation", "obs", "states", "state", "obs_b_t_do"),
    "next_observations": ("next_observation", "next_obs", "obs2", "next_states", "next_state"),
    "actions": ("action", "acts", "act", "a_b_t_da"),
    "rewards": ("reward", "rews", "rew", "r_b_t"),
    "terminals": ("terminal", "terminations", "terminated", "dones", "done"),
    "timeouts": ("timeout", "truncations", "truncated"),
    "frames": ("image", "images", "pixels"),
}


@contextlib.contextmanager
def reading(where: str) -> Iterator[None]:
    """Blames `where` for whatever a decoder raises."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise BadInput(f"Cannot read {where}: {reason.splitlines()[0][:200].rstrip('.')}.") from None


class Column(NamedTuple):
    """An array that has not been read. `blocks(n)` yields its rows in order, about n at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[int], Iterator[np.ndarray]]

    @classmethod
    def of(cls, array: np.ndarray) -> "Column":
        """A column over an array in memory."""
        rows = np.atleast_1d(array)
        return cls(array.shape, array.dtype, lambda n: (rows[i : i + n] for i in range(0, len(rows), n)))

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 4 and self.dtype == np.uint8

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def part(self, start: int, stop: int) -> "Column":
        """Rows `start` to `stop`."""

        def blocks(size: int) -> Iterator[np.ndarray]:
            at = 0
            for block in self.blocks(min(size, max(stop, 1))):
                yield block[max(start - at, 0) : stop - at]
                if (at := at + len(block)) >= stop:
                    return

        return (
            self if (start, stop) == (0, self.shape[0]) else Column((stop - start, *self.shape[1:]), self.dtype, blocks)
        )


class Table:
    """The arrays of a file, an episode or a dict. Values are columns, arrays, lists or mappings of these."""

    def __init__(self, where: str, items: Mapping[str, Any]) -> None:
        self.where, self.items = where, items
        self.keys = {str(key).lower(): key for key in items}
        self._found: dict[str, Any] = {}

    def __contains__(self, name: str) -> bool:
        return self.key(name) is not None

    def key(self, name: str) -> str | None:
        """What this table calls the array `name`."""
        return next((self.keys[key] for key in (name.lower(), *ALIASES.get(name, ())) if key in self.keys), None)

    def error(self, name: str, problem: str) -> BadInput:
        return BadInput(f"{self.where}: '{self.key(name) or name}' {problem}.")

    def get(self, name: str) -> Any:
        """The unread value of `name`."""
        if name not in self._found:
            if (key := self.key(name)) is None:
                raise self.error(name, f"is missing; found {', '.join(sorted(self.keys)[:12])[:200] or 'nothing'}")
            with reading(f"'{key}' in {self.where}"):
                self._found[name] = _unread(self.items[key], f"{self.where}: '{key}'")
        return self._found[name]

    def group(self, name: str) -> "Table":
        """The table nested under `name`, which is empty if there is none."""
        nested = self.get(name) if name in self else {}
        return Table(f"{self.where}, {name}", nested if isinstance(nested, Mapping) else {})

    def columns(self, name: str, rows: int | None = None) -> list[Column]:
        """The array `name`, or the leaves of a dict of arrays in sorted key order. Each must have `rows` rows."""
        with reading(f"'{self.key(name)}' in {self.where}"):
            columns = _leaves(self.get(name), f"{self.where}: '{name}'")
        if not columns:
            raise self.error(name, "is empty")
        for column in columns:
            if column.dtype.kind not in "biuf":
                raise self.error(name, f"must hold numbers, not {column.dtype}")
            if not column.shape:
                raise self.error(name, "is one number, where an array with a row for each step is needed")
            rows = column.shape[0] if rows is None else rows
            if column.shape[0] != rows:
                raise self.error(name, f"has {column.shape[0]:,} rows, but the other arrays imply {rows:,}")
        return columns

    def count(self, name: str) -> int:
        """The number of rows in `name`."""
        return self.columns(name)[0].shape[0]

    def scalar(self, name: str) -> Any:
        """The single value stored as `name`."""
        column = self.get(name)
        if not isinstance(column, Column) or math.prod(column.shape) != 1:
            raise self.error(name, "must be a single value")
        with reading(f"'{name}' in {self.where}"):
            return next(column.blocks(1)).item()

    def blocks(self, name: str, column: Column, dtype: Any) -> Iterator[tuple[int, np.ndarray]]:
        """(first row, finite rows as `dtype`) for each block of one of `name`'s columns."""
        at, row_bytes = 0, column.width * column.dtype.itemsize
        memory.require(row_bytes, f"{self.where}: a row of '{self.key(name)}'")
        with reading(f"'{self.key(name)}' in {self.where}"):
            for raw in column.blocks(max(1, memory.BLOCK_BYTES // max(row_bytes, 1))):
                if column.is_image:
                    block = _channels_last(raw)
                elif dtype is bool:
                    block = raw.astype(bool, copy=False)
                    if raw.dtype != bool and (wrong := raw != block).any():
                        raise self.error(name, f"must be 0 or 1, but row {at + np.argwhere(wrong)[0, 0]:,} is not")
                else:
                    with np.errstate(over="ignore", invalid="ignore"):
                        block = raw.astype(dtype, copy=False)
                    if raw.dtype.kind == "f" and not (finite := np.isfinite(block)).all():
                        raise self.error(name, f"has a NaN or an infinity in row {at + np.argwhere(~finite)[0, 0]:,}")
                yield at, block if column.is_image else block.reshape(len(block), column.width)
                at += len(block)

    def _read(self, name: str, columns: Sequence[Column], dtype: Any, stop: int | None) -> np.ndarray:
        """Columns side by side along their last axis, in an array that owns its memory."""
        rows = columns[0].shape[0] if stop is None else min(stop, columns[0].shape[0])
        shapes = [row_shape(column) for column in columns]
        shape = (rows, *shapes[0][:-1], sum(shape[-1] for shape in shapes))
        memory.require(math.prod(shape) * np.dtype(dtype).itemsize, f"{self.where}: '{self.key(name)}'")
        whole, left = np.empty(0, dtype), 0
        # A large new array is partly marked for huge pages, and the system must then copy it to make it any longer.
        whole.resize(shape, refcheck=False)
        for column, (*_, width) in zip(columns, shapes, strict=True):
            for at, block in self.blocks(name, column.part(0, rows), dtype):
                whole[at : at + len(block), ..., left : left + width] = block
            left += width
        return whole

    def matrix(
        self, name: str, rows: int | None = None, dtype: Any = np.float32, stop: int | None = None
    ) -> np.ndarray:
        """(rows, width): every column of `name` but its images, flattened. Only the first `stop` rows are read."""
        columns = self.columns(name, rows)
        empty = Column((columns[0].shape[0], 0), np.dtype(dtype), lambda _: iter(()))
        return self._read(name, [column for column in columns if not column.is_image] or [empty], dtype, stop)

    def vector(self, name: str, rows: int | None = None, dtype: Any = np.float32) -> np.ndarray:
        """(rows,), from an array of that shape or of (rows, 1)."""
        columns = self.columns(name, rows)
        if [column.width for column in columns] != [1]:
            raise self.error(name, f"has shape {columns[0].shape}, but must have one value a row")
        values = self._read(name, columns, dtype, None)
        values.resize(len(values), refcheck=False)
        return values

    def flags(self, name: str, rows: int) -> np.ndarray:
        """(rows,) bool, and all false if there is no such array."""
        return self.vector(name, rows, bool) if name in self else np.zeros(rows, bool)

    def images(self, name: str, rows: int | None = None, stop: int | None = None) -> np.ndarray | None:
        """(rows, H, W, 3 * cameras) uint8 from the images in `name`, if it has any."""
        columns = self.columns(name, rows)
        for column in columns:
            is_rgb = column.is_image and row_shape(column)[-1] % 3 == 0
            if not is_rgb and (len(column.shape) >= 4 or name == "frames"):
                raise self.error(name, f"is {column.dtype} of shape {column.shape}, but images must be uint8 RGB")
        images = [column for column in columns if column.is_image]
        if len({row_shape(column)[:2] for column in images}) > 1:
            raise self.error(name, "holds images of different sizes")
        return self._read(name, images, np.uint8, stop) if images else None

    def actions(self, rows: int | None = None, stop: int | None = None) -> np.ndarray:
        """(rows, A) float32."""
        first = self.columns("actions", rows)[0]
        if first.dtype.kind != "f" and len(first.shape) == 1:
            raise self.error("actions", "holds one integer a step, but only continuous actions are supported")
        if not first.width or first.is_image:
            raise self.error("actions", f"has shape {first.shape}, but must hold a vector a step")
        return self.matrix("actions", rows, stop=stop)

    def states(self, rows: int, stop: int | None = None) -> dict[str, np.ndarray]:
        """The `observations`, and any `frames` and `physics`, of `rows` states."""
        pictured = "frames" if "frames" in self else "observations"
        measured = "observations" if "observations" in self else pictured
        states = {"frames": self.images(pictured, rows, stop), "observations": self.matrix(measured, rows, stop=stop)}
        if "physics" in self:
            states["physics"] = self.matrix("physics", rows, np.float64, stop)
        return {name: array for name, array in states.items() if array is not None}


def chain(name: str, parts: Sequence[tuple[Table, list[Column]]]) -> dict[int, Column]:
    """The columns of `name` in several tables, each laid end to end with its like in the others."""
    first = parts[0][1]
    for table, columns in parts:
        if (found := [row_shape(column) for column in columns]) != (wanted := list(map(row_shape, first))):
            raise table.error(name, f"has rows of shape {_brief(found)}, not {_brief(wanted)} as before")

    def chained(leaf: int) -> Column:
        dtype = np.uint8 if first[leaf].is_image else np.float64

        def blocks(_: int) -> Iterator[np.ndarray]:
            for table, columns in parts:  # checked here, so that an error names the part
                yield from (block for _, block in table.blocks(name, columns[leaf], dtype))

        rows = sum(columns[leaf].shape[0] for _, columns in parts)
        shape = row_shape(first[leaf]) if len(first[leaf].shape) > 1 else ()
        return Column((rows, *shape), first[leaf].dtype, blocks)

    return {leaf: chained(leaf) for leaf in range(len(first))}


def row_shape(column: Column) -> tuple[int, ...]:
    """The shape of one row once it is read."""
    if not column.is_image:
        return (column.width,)
    return (*column.shape[2:], min(column.shape[1], 3)) if _channels_first(column.shape) else column.shape[1:]


def _channels_first(shape: tuple[int, ...]) -> bool:
    return shape[1] < shape[3] and shape[1] in (1, 3, 6, 9, 12)


def _channels_last(images: np.ndarray) -> np.ndarray:
    # More than three leading channels are DrQ's frame stack, whose newest frame is the last.
    return images[:, -3:].transpose(0, 2, 3, 1) if _channels_first(images.shape) else images


def _brief(shapes: list[tuple[int, ...]]) -> str:
    return " and ".join(map(str, shapes))


def _unread(value: Any, where: str) -> Any:
    """A value as a column or a mapping. A list of dicts, one a step, becomes a dict of lists."""
    if isinstance(value, Column | Mapping):
        return value
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return _unread(value.tolist(), where) if value.ndim or isinstance(value.item(), Mapping) else Column.of(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        return {key: [step[key] for step in value] for key in value[0]}
    size, inner = 8, value
    for _ in range(_DEEPEST):  # a small pickle can repeat one list until it is larger than memory
        if isinstance(inner, list | tuple) and inner:
            size, inner = size * len(inner), inner[0]
    if isinstance(inner, list | tuple) and inner:
        raise BadInput(f"{where} is nested too deeply.")
    memory.require(size * getattr(inner, "size", 1) if inner is not value else 0, where)
    return Column.of(np.asarray(value))


def _leaves(value: Any, where: str, depth: int = 0) -> list[Column]:
    if isinstance(value, Column):
        return [value]
    leaves: list[Column] = []
    for key in sorted(value):
        if depth > _DEEPEST or len(leaves) > 1000:
            raise BadInput(f"{where} is nested too deeply, or has over 1,000 parts.")
        leaves += _leaves(_unread(value[key], where), where, depth + 1)
    return leaves
