"""Readers for files that list whole episodes: pickled lists, AWAC, imitation, GAIL's experts and d3rlpy 2."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lfd.datasets import flat
from lfd.datasets.episodes import Episodes
from lfd.datasets.memory import flags_at
from lfd.datasets.table import Column, Table, chain
from lfd.errors import BadInput


def episode_list(where: str, listed: Sequence[Any], format: str, limit: int | None = None) -> Episodes:
    """A list with a dict of arrays for each episode.

    An episode of T actions has T observations, with or without T next observations, or it has T + 1.
    """
    tables = episode_tables(where, listed)
    if tables and _is_awac_expert(Table(where, listed[0])):
        return without_terminals(concatenated(where, tables, "awac", limit))
    return concatenated(where, tables, format, limit)


def episode_tables(where: str, listed: Sequence[Any]) -> list[Table]:
    """A table for each episode of a list."""
    tables = []
    for number, episode in enumerate(listed):
        if not isinstance(episode, Mapping):
            raise BadInput(f"{where}: episode {number} is a {type(episode).__name__}, not a dict of arrays.")
        table = Table(f"{where}, episode {number}", episode)
        tables.append(_awac_expert(table) if _is_awac_expert(table) else table)
    return tables


def _is_awac_expert(table: Table) -> bool:
    return "state_observation" in table.group("observations")


def without_terminals(episodes: Episodes) -> Episodes:
    """The sparse Adroit tasks never terminate: their files flag time limits as terminals."""
    return episodes.replace(terminals=np.zeros_like(episodes.terminals))


def _awac_expert(table: Table) -> Table:
    """An episode of AWAC's Adroit experts, whose observations repeat one vector and which has a surplus reward."""
    steps = table.count("actions")
    items = {name: table.get(name) for name in ("actions", "rewards") if name in table}
    for name in ("observations", "next_observations"):
        if name in table:
            items[name] = table.group(name).get("state_observation")
    if "rewards" in table and table.count("rewards") == steps + 1:
        items["rewards"] = table.vector("rewards")[:steps]
    return Table(table.where, items)


def concatenated(where: str, tables: Sequence[Table], format: str, limit: int | None) -> Episodes:
    """One table for each episode, laid end to end."""
    parts: dict[str, list[tuple[Table, list[Column]]]] = {}
    lengths, terminals = [], []
    for table in tables:
        if not (steps := table.count("actions")):
            continue
        names = ["actions", *(name for name in ("rewards", "next_observations") if name in table)]
        columns = {name: table.columns(name, steps) for name in names}
        if "next_observations" not in table and table.count("observations") == steps + 1:
            columns["observations"] = [column.part(0, steps) for column in table.columns("observations")]
            columns["next_observations"] = [column.part(1, steps + 1) for column in table.columns("observations")]
        else:
            columns["observations"] = table.columns("observations", steps)
        for name in sorted(columns.keys() ^ parts.keys()) if parts else ():
            raise table.error(name, "is in only some of the episodes up to this one")
        for name, found in columns.items():
            parts.setdefault(name, []).append((table, found))
        lengths.append(steps)
        if "terminals" in table and getattr(table.get("terminals"), "shape", None) == ():
            terminals.append((np.arange(steps) == steps - 1) & bool(table.scalar("terminals")))
        else:
            terminals.append(table.flags("terminals", steps))
    if not lengths:
        raise BadInput(f"{where} holds no transitions.")
    items: dict[str, Any] = {name: chain(name, found) for name, found in parts.items()}
    return _with_ends(where, items, np.array(lengths), np.concatenate(terminals), format, limit)


def _with_ends(
    where: str, items: dict[str, Any], lengths: np.ndarray, terminals: np.ndarray, format: str, limit: int | None
) -> Episodes:
    timeouts = flags_at(np.cumsum(lengths) - 1, len(terminals)) & ~terminals
    return flat.read(Table(where, items | {"terminals": terminals, "timeouts": timeouts}), format, limit)


def d3rlpy2(table: Table, limit: int | None) -> Episodes:
    """What d3rlpy 2's `ReplayBuffer.dump` writes: `observations_<i>` and so on for episode i."""
    names = ("observations", "actions", "rewards", "terminated")
    tables = [
        Table(f"{table.where}, episode {number}", {name: table.get(f"{name}_{number}") for name in names})
        for number in range(int(table.scalar("num_episodes")))
    ]
    return concatenated(table.where, tables, "d3rlpy", limit)


def gail(table: Table, limit: int | None) -> Episodes:
    """The GAIL experts' files: episodes padded to one length. Those that are shorter ended by termination."""
    lengths = table.vector("len_B", dtype=np.int64)
    longest = (*table.columns("a_B_T_Da", len(lengths))[0].shape, 0)[1]
    if not len(lengths) or not 1 <= lengths.min() <= lengths.max() <= longest:
        raise table.error("len_B", f"must lie between 1 and the padded length, {longest:,}")

    def unpadded(key: str) -> Column:
        padded = table.columns(key, len(lengths))[0]
        if padded.shape[1:2] != (longest,):
            raise table.error(key, f"has shape {padded.shape}, but episodes are padded to {longest:,} steps")

        def blocks(size: int) -> Iterator[np.ndarray]:
            at = 0
            for block in padded.blocks(max(1, size // longest)):
                yield block[np.arange(longest) < lengths[at : at + len(block), None]]
                at += len(block)

        return Column((int(lengths.sum()), *padded.shape[2:]), padded.dtype, blocks)

    items = {key: unpadded(key) for key in ("obs_B_T_Do", "a_B_T_Da", "r_B_T") if key in table}
    terminals = flags_at(np.cumsum(lengths)[lengths < longest] - 1, int(lengths.sum()))
    return _with_ends(table.where, items, lengths, terminals, "gail", limit)


def imitation(table: Table) -> Episodes:
    """The imitation library's rollouts: `indices` split the actions, and `terminal` has a flag for each episode."""
    steps = table.count("actions")
    lengths = np.diff(table.vector("indices", dtype=np.int64), prepend=0, append=steps)
    if lengths.min() < 1:
        raise table.error("indices", f"must rise, and lie between 0 and the {steps:,} actions")
    states = table.states(steps + len(lengths))
    terminals = flags_at(np.cumsum(lengths)[table.flags("terminals", len(lengths))] - 1, steps)
    return Episodes(
        observations=states["observations"],
        frames=states.get("frames"),
        actions=table.actions(),
        rewards=table.vector("rewards", steps) if "rewards" in table else None,
        terminals=terminals,
        lengths=lengths,
        format="imitation",
    )
