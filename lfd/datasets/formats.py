"""Recognises a file or folder by its content, and hands it to its reader."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lfd.datasets import containers, d4rl, demonstrations, exorl, flat, minari, names, notes, unpickle
from lfd.datasets.episodes import EnvHint, Episodes
from lfd.datasets.table import Table, reading
from lfd.errors import BadInput

SUFFIXES = (".hdf5", ".h5", ".npz", ".npy", ".pkl", ".pickle")
_INNER_FOLDERS = ("data", "buffer", "64px", "84px")
_METAWORLD_STEPS = 500


class Limits(NamedTuple):
    """Reading may stop beyond `transitions`. `episode_length` stands in for time limits that are not marked."""

    transitions: int | None = None
    episode_length: int | None = None


def read(path: Path, limits: Limits) -> Episodes:
    """The episodes in a file or folder."""
    paths = _files(path) if path.is_dir() else [path]
    if len(paths) == 1:
        episodes = _file(paths[0], limits)
    elif all(file.suffix.lower() == ".npz" for file in paths):
        episodes = exorl.read_episodes(paths, limits.transitions)
    elif all(_is_shard(file) for file in paths):
        episodes = exorl.read_shards(paths, limits.transitions)
    else:
        listed = ", ".join(file.name for file in paths[:3])
        raise BadInput(f"{path} holds several datasets ({listed}{', ...' * (len(paths) > 3)}). Name one of them.")
    task = paths[0].absolute().parts[-4:-3]
    if episodes.frames is not None and episodes.env is None and task and task[0] in names.VD4RL_TASKS:
        return episodes.replace(format="vd4rl", env=EnvHint(task[0]), action_repeat=episodes.action_repeat or 2)
    return episodes


def from_python(value: Any, where: str, format: str, limits: Limits) -> Episodes:
    """A dict of arrays with a row for each step, or a list of such dicts with one for each episode."""
    if isinstance(value, Mapping):
        return _table(Table(where, value), format, limits)
    if isinstance(value, list | tuple | np.ndarray):
        return demonstrations.episode_list(where, list(value), format, limits.transitions)
    raise BadInput(f"{where} is a {type(value).__name__}, not a dict of arrays or a list of episodes.")


def _files(folder: Path) -> list[Path]:
    """The data files of a folder, in the order of their names, with numbers compared as numbers."""
    with reading(str(folder)):
        files = [file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]
    if folder / minari.DATA in files:
        return [folder / minari.DATA]
    episodes = [file for file in files if file.suffix.lower() == ".npz"]
    if files:
        number = re.compile(r"(?<![^-_])\d{1,12}(?![^-_.])")
        chosen = episodes if len(episodes) > 1 else files
        return sorted(chosen, key=lambda file: number.sub(lambda match: match[0].zfill(12), file.name))
    for inner in _INNER_FOLDERS:
        if (folder / inner).is_dir():
            return _files(folder / inner)
    if (folder / minari.METADATA).exists():
        raise BadInput(f"{folder} has no {minari.DATA}. Of Minari's storage formats, only hdf5 is supported.")
    raise BadInput(f"{folder} holds no dataset: expected Minari's data/{minari.DATA}, .npz episodes or one data file.")


def _is_shard(path: Path) -> bool:
    if path.suffix.lower() not in (".hdf5", ".h5"):
        return False
    with containers.hdf5(path) as (table, _):
        return "step_type" in table


def _file(path: Path, limits: Limits) -> Episodes:
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file.")
    kind = containers.kind(path)
    if kind == "hdf5":
        return _hdf5(path, limits)
    if kind == "npz":
        with containers.npz(path) as table:
            if exorl.is_episode(table):
                return exorl.read_episodes([path], limits.transitions)
            return _table(table, "npz", limits)
    if kind == "npy":
        if (listed := containers.npy(path)) is None:
            raise BadInput(f"{path} holds one plain array, but a dataset needs observations and actions.")
        return from_python(listed, str(path), "awac", limits)
    if kind == "pickle":
        return from_python(unpickle.load(path), str(path), "pickle", limits)
    with path.open("rb") as file:
        start = file.read(40)
    if start.startswith(b"version https://git-lfs"):
        raise BadInput(f"{path} is a Git LFS pointer, not the data. Run git lfs pull.")
    found = (
        "is empty" if not start else "is gzipped" if start.startswith(b"\x1f\x8b") else f"starts with {start[:16]!r}"
    )
    raise BadInput(f"{path} {found}, but a dataset is an HDF5, .npz, .npy or pickle file.")


def _hdf5(path: Path, limits: Limits) -> Episodes:
    with containers.hdf5(path) as (table, attributes):
        with reading(f"the attributes of {path}"):
            noted = attributes.get(notes.KEY)
        if "episode_0" in table or path.name == minari.DATA:
            return minari.read(path, table, attributes, limits.transitions)
        if "step_type" in table:
            return exorl.read_shards([path], limits.transitions)
        if "discrete_action" in table and table.scalar("discrete_action"):
            raise table.error("discrete_action", "is true, but only continuous actions are supported")
        if "num_episodes" in table:
            return demonstrations.d3rlpy2(table, limits.transitions)
        if noted is not None:
            return notes.apply(_table(table, "d4rl", limits), noted, str(path))
        if entry := d4rl.lookup(path):
            return d4rl.read(table, entry, limits.transitions)
        if path.absolute().parent.name == "metaworld":
            episodes = flat.read(table, "metaworld", limits.transitions, limits.episode_length or _METAWORLD_STEPS)
            return notes.with_hint(episodes, f"metaworld_{re.sub(r'-v[23]$', '', path.stem)}-v2", {})
        return _table(table, "d3rlpy" if "episode_terminals" in table else "d4rl", limits)


def _table(table: Table, format: str, limits: Limits) -> Episodes:
    if "len_B" in table:
        return demonstrations.gail(table, limits.transitions)
    if "indices" in table and "acts" in table:
        return demonstrations.imitation(table)
    format = "stable-baselines" if "episode_starts" in table else format
    return flat.read(table, format, limits.transitions, limits.episode_length)
