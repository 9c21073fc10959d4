"""Reads tables with one row for each step and flags at episode ends: D4RL's layout, and its relatives."""

import math

import numpy as np

from lfd.datasets import memory
from lfd.datasets.episodes import Episodes, FileRows, sums
from lfd.datasets.memory import block_rows, flags_at, insert_rows, remove_rows
from lfd.datasets.table import Table, row_shape
from lfd.errors import BadInput

_POINT_SIZE = 4
_NO_ROWS = np.empty(0, np.int64)


def read(
    table: Table, format: str, limit: int | None = None, step_limit: int | None = None, maze: bool = False
) -> Episodes:
    """The episodes in `table`, or at least enough to exceed `limit` transitions.

    `step_limit` ends episodes where the table has no flag for a time limit. In a `maze` the agent runs on through
    terminals, and a jump in position shows a reset.
    """
    total = table.count("actions")
    if not total:
        raise BadInput(f"{table.where} holds no transitions.")
    _check_size(table, total, limit)
    terminals, ends, skipped = _flags(table, total, step_limit)
    rewards = table.vector("rewards", total) if "rewards" in table else None
    exact = "next_observations" in table
    infos, stated = table.group("infos"), table.group("metadata")
    maze = not exact and (maze or "goal" in infos)
    if "episode_lengths" in stated:
        ends = ends_from_lengths(stated, "episode_lengths", total)
    elif not maze:
        ends |= terminals

    count = total
    if limit is not None and limit < total and not maze:  # enough rows even if the last of each episode is dropped
        breaks = np.flatnonzero(ends)
        count = min(total, limit + 2 + int(np.searchsorted(breaks - np.arange(len(breaks)), limit, "right")))
    ends, terminals = ends[:count], terminals[:count].copy()
    ends[-1] = True
    states = table.states(total, count)

    warnings = []
    finals: dict[str, np.ndarray] = {}
    if exact:
        unflagged = _stored_successors(table, states, ends, total, finals)
        known = np.ones(np.count_nonzero(ends), bool)
    elif maze:
        jumps = _jumps(states["observations"][:, :2], ends, factor=5)
        unflagged = jumps[~(ends | terminals)[jumps]]
        ends[jumps] = True
        if "goal" in infos:
            goals = infos.matrix("goal", total)
            ends[:-1] |= (goals[1:] != goals[:-1]).any(axis=1)
        # Maze2D's point is never reset. AntMaze's ant is, at each timeout, and may then be where it already was.
        is_point = states["observations"].shape[1] <= _POINT_SIZE
        known = is_point & ~np.isin(np.flatnonzero(ends), np.append(jumps, count - 1))
    else:
        jumps = _jumps(states["observations"], ends, factor=20)
        if len(jumps := jumps[~ends[jumps]]):
            warnings.append(f"{_discontinuities(jumps)}. If these are resets, mark them in 'timeouts'.")
        unflagged, known = _NO_ROWS, np.zeros(np.count_nonzero(ends), bool)
    if len(unflagged):
        warnings.append(f"{_discontinuities(unflagged)}. An episode ends at each.")

    last = np.flatnonzero(ends)
    if not (exact or step_limit or _marks_time_limits(table)):
        warnings.append("No time limits are marked. If episodes have one, give it as --dataset_episode_length.")
    sizes = np.diff(last, prepend=-1)
    rescued = ~known & ~terminals[last] & _rare(rewards, last)
    kept = known | terminals[last] | rescued
    if rescued.any():
        warnings.append(
            f"{rescued.sum():,} last rows of episodes hold a sparse reward but no next observation. "
            "They are kept, with their own observation as the next."
        )
    dropped, lengths = last[~kept], sizes - ~kept
    if lost := np.count_nonzero((dropped < count - 1) | (count == total)):
        warnings.append(f"{lost:,} last rows of episodes have no next observation, so they give no transition.")
    if not lengths.any():
        raise BadInput(f"{table.where} holds no transitions: no row has a next observation.")

    empty = last[lengths == 0]
    for name, array in states.items():
        # A terminal's successor is never used, so its own state stands in when none was stored.
        final = finals[name] if name in finals else array[(last + (known & maze))[kept]]
        remove_rows(array, empty)
        insert_rows(array, last[kept] - np.searchsorted(empty, last[kept]), final)
    returns = None if rewards is None else sums(rewards, sizes)[lengths > 0]
    steps = {"actions": table.actions(total, count), "terminals": terminals}
    if rewards is not None:
        rewards.resize(count, refcheck=False)
        steps["rewards"] = rewards
    for array in steps.values():
        remove_rows(array, dropped)
    episodes = Episodes(**states, **steps, lengths=lengths[lengths > 0], returns=returns)  # type: ignore[arg-type]
    return episodes.replace(format=format, warnings=tuple(warnings), file_rows=FileRows(total, count, dropped, skipped))


def ends_from_lengths(table: Table, name: str, total: int) -> np.ndarray:
    """(total,) flags on the last row of each episode, from an array of their lengths."""
    lengths = table.vector(name, dtype=np.int64)
    if lengths.sum() != total or not 1 <= lengths.min() <= lengths.max() <= total:
        raise table.error(name, f"must be positive and add up to the {total:,} actions")
    return flags_at(np.cumsum(lengths) - 1, total)


def _check_size(table: Table, total: int, limit: int | None) -> None:
    sizes = {
        name: sum(math.prod(row_shape(c)) * (1 if c.is_image else itemsize) for c in table.columns(name, total))
        for name, itemsize in {"observations": 4, "frames": 1, "physics": 8, "actions": 4}.items()
        if name in table
    }
    needed = min(total, limit or total) * sum(sizes.values()) + total * 8
    memory.require(needed, f"{table.where}: '{table.key(max(sizes, key=lambda n: sizes[n]))}', with {total:,} rows,")


def _marks_time_limits(table: Table) -> bool:
    return any(name in table for name in ("timeouts", "episode_terminals", "episode_starts", "dones_float"))


def _flags(table: Table, total: int, step_limit: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Terminal flags, flags for every other ending, and the rows that D4RL's transition view would skip."""
    terminals = ~table.flags("masks", total) if "masks" in table else table.flags("terminals", total)
    ends = table.flags("timeouts", total)
    for name in ("episode_terminals", "dones_float", *(["terminals"] if "masks" in table else [])):
        ends |= table.flags(name, total) & ~terminals
    if "episode_starts" in table:
        ends |= np.roll(table.flags("episode_starts", total), -1) & ~terminals
    if step_limit is None or _marks_time_limits(table):
        return terminals, ends, np.flatnonzero(ends)
    skipped: list[int] = []
    start, counted = 0, 0
    for stop in [*np.flatnonzero(terminals).tolist(), total - 1]:
        at_limit = slice(start + step_limit - 1, stop + 1, step_limit)
        ends[at_limit], terminals[at_limit] = True, False
        # D4RL counts a terminal row as the first step of the next episode, so after one it skips a row early.
        timeouts = range(start + step_limit - 1 - counted, stop + 1, step_limit)
        skipped += timeouts
        start, counted = stop + 1, int(stop not in timeouts)
    return terminals, ends, np.array(skipped, np.int64)


def _stored_successors(
    table: Table, states: dict[str, np.ndarray], ends: np.ndarray, total: int, finals: dict[str, np.ndarray]
) -> np.ndarray:
    """Fills `finals` with each episode's last state. Adds to `ends`, and returns, the rows that needed no flag.

    Such a row's stored successor is not the next row. The successors are streamed, as they would double the memory.
    """
    flagged = ends.copy()
    places = {"observations": 0, "frames": 0}
    streams = []
    for column in table.columns("next_observations", total):
        name = "frames" if column.is_image else "observations"
        left, places[name] = places[name], places[name] + row_shape(column)[-1]
        if name not in states or row_shape(column)[:-1] != states[name].shape[1:-1]:
            raise table.error("next_observations", "is not laid out like the observations")
        streams.append((name, column.part(0, len(ends)), states[name][..., left : places[name]]))
    if any(places[name] != states[name].shape[-1] for name in {"observations", *(name for name, *_ in streams)}):
        raise table.error("next_observations", "is not as wide as the observations")

    differing = []
    for _, column, current in streams:
        rows, values = [], []
        for at, block in table.blocks("next_observations", column, current.dtype):
            following = current[at + 1 : at + 1 + len(block)]
            unequal = np.flatnonzero(block[: len(following)] != following) // max(block[:1].size, 1)
            ends[at + unequal] = True
            rows.append(at + np.flatnonzero(ends[at : at + len(block)]))
            values.append(block[rows[-1] - at])
        differing.append((np.concatenate(rows), np.concatenate(values)))
    last = np.flatnonzero(ends)
    for (name, _, current), (found, stored) in zip(streams, differing, strict=True):
        final = current[np.minimum(last + 1, len(ends) - 1)]
        final[np.searchsorted(last, found)] = stored
        finals[name] = np.concatenate([finals[name], final], axis=-1) if name in finals else final

    stated = table.group("metadata").group("final")
    for name in states.keys() - finals.keys():
        if name in stated:
            read = stated.images("frames") if name == "frames" else stated.matrix(name, dtype=states[name].dtype)
            if read is None or len(read) < len(last) or read.shape[1:] != states[name].shape[1:]:
                raise stated.error(name, f"does not hold the last state of {len(last):,} episodes")
            finals[name] = read[: len(last)]
        elif states[name].size:
            raise table.error(name, "has no successors beside 'next_observations'. Put it inside both observations")
    return np.flatnonzero(ends & ~flagged)


def _jumps(observations: np.ndarray, flagged: np.ndarray, factor: float) -> np.ndarray:
    """The rows after which a column that otherwise moves smoothly leaps by `factor` times a large step."""
    sample = np.arange(0, len(observations) - 1, max(1, len(observations) // 8192) | 1)
    sample = sample[~flagged[sample]]
    if not len(sample) or not observations.shape[1]:
        return _NO_ROWS
    moves = np.abs(observations[sample + 1] - observations[sample])
    typical, large = np.quantile(moves, [0.5, 0.95], axis=0, method="lower")
    low, high = np.quantile(observations[sample], [0.25, 0.75], axis=0)
    # Goals, contact forces and joints at their stops mostly stand still, so their leaps say nothing.
    bound = np.where((typical > 0) & (4 * large < high - low), factor * large, np.inf)
    rows, size = [], block_rows(observations)
    for at in range(0, len(observations) - 1, size):
        leaps = np.abs(np.diff(observations[at : at + size + 1], axis=0)) > bound
        rows.append(at + np.unique(np.flatnonzero(leaps) // len(bound)))
    return np.concatenate(rows)


def _discontinuities(rows: np.ndarray) -> str:
    return f"Observations jump with no end flag at {len(rows):,} discontinuities (the first after row {rows[0]:,})"


def _rare(rewards: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Whether each of `rows` pays more than the one reward that most steps get, if there is such a reward."""
    if rewards is None:
        return np.zeros(len(rows), bool)
    usual = rewards.min()
    return (rewards[rows] > usual) & (2 * np.count_nonzero(rewards == usual) > len(rewards))
