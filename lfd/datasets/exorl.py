"""The layouts of ExORL, DrQ and V-D4RL, in which row 0 is the reset and row t holds the action that led to it."""

import contextlib
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from lfd.datasets import containers, memory, notes
from lfd.datasets.episodes import Episodes, join
from lfd.datasets.table import Table, chain, reading
from lfd.errors import BadInput

NOTES = "lfd.json"
_FIRST, _LAST = 0, 2
_CONTROL_STEPS = 1000  # in every episode of the dm_control suite
_THREADS = 4


def is_episode(table: Table) -> bool:
    """Whether an .npz file is one episode of this family."""
    marks = ("discount", "is_first", "is_terminal", "physics")
    flags = ("next_observations", "terminals", "timeouts")
    return "action" in table.keys and any(name in table for name in marks) and not any(name in table for name in flags)


def read_episodes(paths: Sequence[Path], limit: int | None) -> Episodes:
    """One .npz file for each episode."""

    def parts() -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        with ThreadPoolExecutor(_THREADS) as pool:  # inflating releases the interpreter's lock
            ahead = [pool.submit(_episode, path) for path in paths[:_THREADS]]
            for number, path in enumerate(paths):
                ahead += [pool.submit(_episode, later) for later in paths[number + _THREADS :][:1]]
                yield str(path), ahead.pop(0).result()

    folder = paths[0].parent
    episodes = _described(join(str(folder), parts(), limit), "exorl")
    if not (folder / NOTES).exists():
        return episodes
    with reading(str(folder / NOTES)):
        return notes.apply(episodes, (folder / NOTES).read_bytes(), str(folder / NOTES))


def _episode(path: Path) -> dict[str, np.ndarray]:
    with containers.npz(path) as table:
        rows = table.count("actions")
        if rows < 2:
            raise table.error("actions", "has no step after its placeholder row")
        steps = {name: array[1:] for name, array in _steps(table, rows).items()}
        return table.states(rows) | steps | {"lengths": np.array([rows - 1])}


def _steps(table: Table, rows: int) -> dict[str, np.ndarray]:
    """Actions, terminals and any rewards, placeholders included."""
    steps = {"actions": table.actions(rows)}
    if "discount" in table and "is_terminal" not in table:
        steps["terminals"] = table.vector("discount", rows) == 0
    else:
        steps["terminals"] = table.flags("is_terminal", rows)
    # ExORL's maze stores a reward for each of four goals, and none is the task's until it is relabelled.
    if "rewards" in table and (table.columns("rewards", rows)[0].width == 1 or "physics" not in table):
        steps["rewards"] = table.vector("rewards", rows)
    return steps


def read_shards(paths: Sequence[Path], limit: int | None) -> Episodes:
    """V-D4RL's HDF5 files. They are cut by row count, so an episode may run on from one into the next."""
    with contextlib.ExitStack() as stack:
        shards = [stack.enter_context(containers.hdf5(path))[0] for path in paths]
        kinds = [shard.vector("step_type", dtype=np.float64) for shard in shards]
        for shard, kind in zip(shards, kinds, strict=True):
            if not np.isin(kind, (0, 1, 2)).all():
                raise shard.error("step_type", "must be 0 (first), 1 (middle) or 2 (last)")
        kind = np.concatenate(kinds)
        first = (kind == _FIRST) | np.append(True, kind[:-1] == _LAST)[: len(kind)]
        rows = len(kind) if limit is None else min(len(kind), int(np.searchsorted(np.cumsum(~first), limit + 1)) + 1)
        items = {}
        for name in ("observations", "actions", "rewards", "discount"):
            if name in shards[0] or name in ("observations", "actions"):
                parts = [(shard, shard.columns(name, len(held))) for shard, held in zip(shards, kinds, strict=True)]
                items[name] = {leaf: column.part(0, rows) for leaf, column in chain(name, parts).items()}
        table = Table(str(paths[0] if len(paths) == 1 else paths[0].parent), items)
        starts = np.flatnonzero(first[:rows])
        lengths = np.diff(starts, append=rows) - 1
        if not lengths.any():
            raise BadInput(f"{table.where} holds no transitions.")
        states, steps = table.states(rows), _steps(table, rows)
    for array in states.values():
        memory.remove_rows(array, starts[lengths == 0])
    for array in steps.values():
        memory.remove_rows(array, starts)
    episodes = _described(Episodes(**states, **steps, lengths=lengths[lengths > 0]), "vd4rl")  # type: ignore[arg-type]
    if broken := np.count_nonzero((kind == _FIRST) != np.roll(kind == _LAST, 1)):
        return episodes.warn(f"'step_type' shows {broken:,} places with an incomplete episode. Is a shard missing?")
    return episodes


def _described(episodes: Episodes, format: str) -> Episodes:
    return episodes.replace(format=format, unit_actions=True, action_repeat=_action_repeat(episodes))


def _action_repeat(episodes: Episodes) -> int | None:
    """The repeat that shortened dm_control's episodes, whose rewards lie in [0, 1] at each simulator step."""
    longest = int(episodes.lengths.max())
    repeat = _CONTROL_STEPS // longest
    if episodes.frames is None or episodes.rewards is None or longest not in (125, 250, 500):
        return None
    fits = episodes.rewards.min() >= 0 and episodes.rewards.max() <= repeat + 1e-3
    # A manipulation task lasts 250 steps with no repeat, so beyond V-D4RL's 2 the rewards must show it.
    return repeat if fits and (repeat == 2 or episodes.rewards.max() > repeat / 2) else None


def write(episodes: Episodes, folder: Path) -> None:
    """Fills `folder` with one file for each episode."""
    folder.mkdir()
    starts = episodes.starts
    observed = episodes.observations if episodes.observations.size else None

    def save(number: int) -> None:
        start, length = int(starts[number]), int(episodes.lengths[number])
        states = {"observation": observed, "image": episodes.frames, "physics": episodes.physics}
        steps = {"action": episodes.actions, "reward": episodes.rewards, "is_terminal": episodes.terminals}
        arrays = {key: rows[start + number :][: length + 1] for key, rows in states.items() if rows is not None}
        for key, rows in steps.items():
            if rows is not None:
                arrays[key] = np.concatenate([np.zeros_like(rows[:1]), rows[start : start + length]])
        arrays["reward"] = arrays.get("reward", np.zeros(length + 1, np.float32))[:, None]
        arrays["discount"] = (~arrays["is_terminal"])[:, None].astype(np.float32)
        arrays["is_first"], arrays["is_last"] = np.arange(length + 1) == 0, np.arange(length + 1) == length
        path = folder / f"episode_{number:06d}_{length}.npz"
        # savez_compressed has no choice of level, and its own is several times slower on frames.
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(save, range(len(starts))))
    (folder / NOTES).write_text(notes.of(episodes))
