"""Reads and writes Minari's HDF5 storage: a group for each episode, beside a JSON description."""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lfd.datasets import containers, memory, notes
from lfd.datasets.episodes import EnvHint, Episodes, join
from lfd.datasets.table import Column, Table, reading
from lfd.errors import BadInput

DATA, METADATA = "main_data.hdf5", "metadata.json"
_EPISODE = re.compile(r"episode_(\d+)")


def root() -> Path:
    """Where Minari keeps its datasets."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()


def read(path: Path, table: Table, attributes: Mapping[str, Any], limit: int | None) -> Episodes:
    """The episodes of the HDF5 file at `path`, which is open as `table`."""
    described = path.with_name(METADATA)
    with reading(str(described)):
        # Before Minari 0.5 the description was the file's attributes.
        metadata = dict(json.loads(described.read_bytes()) if described.exists() else attributes)
        spaces = {name: json.loads(metadata.get(f"{name}_space", "{}")) for name in ("observation", "action")}
        if "Discrete" in json.dumps(spaces["action"]) or "MultiBinary" in json.dumps(spaces["action"]):
            raise BadInput(f"{described}: 'action_space' is discrete, but only continuous actions are supported.")
        names = sorted(filter(_EPISODE.fullmatch, table.keys), key=lambda name: int(name.partition("_")[2]))
        if int(metadata.get("total_episodes", len(names))) != len(names):
            raise BadInput(
                f"{path} holds {len(names):,} episodes, but 'total_episodes' is {metadata['total_episodes']}."
            )
    own = notes.KEY in metadata
    plain = all(space.get("type") == "Box" and len(space.get("shape", ())) == 1 for space in spaces.values())
    physics = own and bool(names) and "physics" in table.group(names[0]).group("infos")
    parts = (_episode(table, name, spaces, plain and not physics, physics) for name in names)
    episodes = join(str(path), (part for part in parts if len(part[1]["actions"])), limit).replace(format="minari")
    if own:
        return notes.apply(episodes, metadata[notes.KEY], str(described))
    with reading(f"'env_spec' in {described}"):
        return _with_spec(episodes, json.loads(metadata.get("eval_env_spec") or metadata.get("env_spec") or "null"))


def _episode(
    file: Table, name: str, spaces: dict[str, Any], plain: bool, physics: bool
) -> tuple[str, dict[str, np.ndarray]]:
    where = f"{file.where}, {name}"
    with reading(where):
        group = file.items[name]  # not file.get, which would hold every episode open
        if plain and (arrays := _sound_vectors(group)):
            return where, arrays
        stored = Table(where, group)
        items = {key: _in_order(stored.get(key), spaces[key[:-1]]) for key in ("observations", "actions")}
        if physics:
            items["physics"] = stored.group("infos").get("physics")
    table = Table(where, items)
    actions = table.actions()
    steps = len(actions)
    return where, table.states(steps + 1) | {
        "actions": actions,
        "rewards": stored.vector("rewards", steps),
        "terminals": stored.vector("terminals", steps, bool),
        "lengths": np.array([steps]),
    }


def _sound_vectors(group: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
    """A short, faultless episode of plain vectors, in half the time that a `Table` takes. None for any other."""
    try:
        states, actions, rewards, flags = (group[key] for key in ("observations", "actions", "rewards", "terminations"))
        (rows, size), (steps, width) = states.shape, actions.shape
        fits = rows == steps + 1 and rewards.shape == flags.shape == (steps,) and flags.dtype == bool
        if not (fits and width and rows * (size + width) < memory.BLOCK_BYTES):
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            columns = {"observations": states, "actions": actions, "rewards": rewards}
            arrays = {key: next(c.blocks(rows)).astype(np.float32, casting="same_kind") for key, c in columns.items()}
        finite = all(np.isfinite(array).all() for array in arrays.values())
        return arrays | {"terminals": next(flags.blocks(rows)), "lengths": np.array([steps])} if finite else None
    except Exception:  # reading it as a table will name the fault
        return None


def _in_order(value: Any, space: dict[str, Any]) -> Any:
    """`value` keyed by position in its stored space, which is the order that Gymnasium flattens it in."""
    kind, shape = space.get("type"), space.get("shape", ())
    if kind == "Dict":
        return {i: _in_order(value[key], inner) for i, (key, inner) in enumerate(space["subspaces"].items())}
    if kind == "Tuple":
        return {i: _in_order(value[f"_index_{i}"], inner) for i, inner in enumerate(space["subspaces"])}
    if kind == "Discrete":
        count, start = int(space["n"]), int(space.get("start", 0))
        memory.require(value.shape[0] * count * 8, "A one-hot observation")
        return Column(
            (value.shape[0], count),
            np.dtype(bool),
            lambda size: (block.reshape(-1, 1) - start == np.arange(count) for block in value.blocks(size)),
        )
    if kind == "Box" and len(shape) in (2, 3) and space["dtype"] == "uint8" and len(value.shape) < 3:
        return Column((value.shape[0], *shape), np.dtype(np.uint8), lambda size: _decoded(value.blocks(size)))
    if kind not in ("Box", "MultiBinary", None):
        raise ValueError(f"{kind} spaces are not supported")
    return value


def _decoded(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    from PIL import Image

    for block in blocks:
        yield np.stack([np.asarray(Image.open(io.BytesIO(row.tobytes()), formats=["JPEG"])) for row in block])


def _with_spec(episodes: Episodes, spec: dict[str, Any] | None) -> Episodes:
    if spec is None:
        return episodes
    if spec.get("additional_wrappers"):
        return notes.without_hint(episodes, "it has wrappers, which are code")
    steps = {"max_episode_steps": int(spec["max_episode_steps"])} if spec.get("max_episode_steps") else {}
    return notes.with_hint(episodes, spec["id"], (spec.get("kwargs") or {}) | steps)


def write(episodes: Episodes, folder: Path, final: Path, action_bounds: tuple[np.ndarray, np.ndarray]) -> None:
    """Fills `folder`, which is about to be renamed `final`. Frames are stored without loss."""
    import h5py

    held = {"observation": episodes.observations, "pixels": episodes.frames}
    seen = {key: array for key, array in held.items() if array is not None and array.size}
    boxes = {key: _box(array, *((0, 255) if key == "pixels" else (-np.inf, np.inf))) for key, array in seen.items()}
    rewards = np.zeros(len(episodes.actions), np.float32) if episodes.rewards is None else episodes.rewards
    (folder / "data").mkdir(parents=True)
    with h5py.File(folder / "data" / DATA, "w", track_order=True) as file:
        for number, (start, length) in enumerate(zip(episodes.starts.tolist(), episodes.lengths.tolist(), strict=True)):
            steps, states = slice(start, start + length), slice(start + number, start + number + length + 1)
            group = file.create_group(f"episode_{number}")
            group.attrs.update(id=number, total_steps=length)
            for key, array in seen.items():
                name = "observations" if len(seen) == 1 else f"observations/{key}"
                group.create_dataset(name, data=array[states], **containers.packing(array[states]))
            group["actions"], group["rewards"] = episodes.actions[steps], rewards[steps]
            group["terminations"] = episodes.terminals[steps]
            group["truncations"] = (np.arange(length) == length - 1) & ~episodes.terminals[steps]
            infos = group.create_group("infos")
            if episodes.physics is not None:
                infos["physics"] = episodes.physics[states]
    inside = final.resolve().is_relative_to(root().resolve())
    name = final.resolve().relative_to(root().resolve()).as_posix() if inside else re.sub(r"[^\w-]", "-", final.name)
    observation_space = next(iter(boxes.values())) if len(boxes) == 1 else {"type": "Dict", "subspaces": boxes}
    metadata = {
        "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
        "minari_version": "0.5.4" if "pixels" in seen else "0.5.3",  # until 0.5.4, all frames were taken for JPEG
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(episodes.lengths),
        "total_steps": len(episodes.actions),
        "dataset_size": round((folder / "data" / DATA).stat().st_size / 1e6, 1),
        "observation_space": json.dumps(observation_space),
        "action_space": json.dumps(_box(episodes.actions, *action_bounds)),
        notes.KEY: notes.of(episodes),
    }
    (folder / "data" / METADATA).write_text(json.dumps(metadata | _spec(episodes.env)))


def _box(rows: np.ndarray, low: Any, high: Any) -> dict[str, Any]:
    low, high = (np.broadcast_to(bound, rows.shape[1:]).tolist() for bound in (low, high))
    return {"type": "Box", "dtype": str(rows.dtype), "shape": rows.shape[1:], "low": low, "high": high}


def _spec(env: EnvHint | None) -> dict[str, str]:
    """What lets Minari make the environment again, if Gymnasium knows it."""
    import gymnasium

    spec = gymnasium.registry.get(env.name) if env else None
    if env is None or spec is None or not isinstance(spec.entry_point, str):
        return {}
    kwargs = dict(env.kwargs)
    stated = json.loads(spec.to_json())
    stated["max_episode_steps"] = kwargs.pop("max_episode_steps", spec.max_episode_steps)
    stated["kwargs"] |= kwargs
    return {"env_spec": json.dumps(stated, default=notes.plain)}
