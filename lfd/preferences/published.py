"""Reads a folder of the human labels published with Preference Transformer (Kim et al. 2023)."""

import logging
import re
from pathlib import Path

import numpy as np

from lfd.datasets import d4rl, unpickle
from lfd.datasets.episodes import Episodes
from lfd.errors import BadInput
from lfd.preferences import queries
from lfd.preferences.queries import Pairs
from lfd.preferences.settings import MAX_LENGTH, MAX_PAIRS

PUBLISHED_LENGTH = 100
_MOST_CROSSING = 0.05  # with the wrong dataset of 1000-step episodes, a fifth of the pairs cross


def read(folder: Path, episodes: Episodes, dataset: object, length: int | None, labelled: bool = True) -> Pairs:
    """The labelled pairs. Their files count rows of `d4rl.qlearning_dataset`.

    `length` is used where the file names give none. A folder with no labels is accepted unless `labelled`.
    """
    theirs, ours = d4rl.lookup(folder.resolve().name), d4rl.lookup(dataset)
    if theirs and ours and theirs != ours:
        raise BadInput(f"The labels in {folder} belong to {theirs.name}, not to {ours.name}.")
    first_file, second_file = (_find(folder, stem) for stem in ("indices", "indices_2"))
    first, second = _numbers(first_file), _numbers(second_file)
    if len(first) != len(second):
        raise BadInput(f"{first_file} has {len(first):,} rows, but {second_file.name} has {len(second):,}.")
    label_file = folder / "label_human"
    labels = _numbers(label_file) if labelled or label_file.exists() else np.full(len(first), -1)
    if len(labels) > len(first):
        raise BadInput(f"{label_file} has {len(labels):,} labels, but {first_file.name} has only {len(first):,} rows.")
    for index in np.flatnonzero(np.abs(labels) > 1)[:1]:
        raise BadInput(f"{label_file}: label {index} is {labels[index]}, not 0 (first), 1 (second) or -1 (equal).")
    length = int(first_file.name.partition("_q")[2] or length or PUBLISHED_LENGTH)
    if not 1 <= length <= MAX_LENGTH:
        raise BadInput(f"{first_file} is for segments of {length} steps, and the limit is {MAX_LENGTH}.")

    view = d4rl.qlearning_index(episodes)
    rows = np.stack([first, second], 1)[: len(labels)]
    for index, side in np.argwhere((rows < 0) | (rows > len(view) - length))[:1]:
        raise BadInput(
            f"{(first_file, second_file)[side]}: segment {index} ({length} steps from row {rows[index, side]:,}) "
            f"lies outside the dataset's {len(view):,} rows. Are these labels for another dataset?"
        )
    starts, ends = view[rows], view[rows + length - 1]
    same_episode = queries.place(episodes, starts)[0] == queries.place(episodes, ends)[0]
    whole = ((starts >= 0) & (ends - starts == length - 1) & same_episode).all(1)
    if not whole.all():
        found = f"{(~whole).sum():,} of the {len(whole):,} pairs in {folder} do not lie within one episode"
        if (~whole).mean() > _MOST_CROSSING:
            raise BadInput(f"{found}. The labels belong to another dataset, or another query_len than {length}.")
        logging.getLogger("lfd").warning("%s, and are left out.", found)
    return Pairs(starts, np.where(labels < 0, queries.TIE, labels).astype(np.float32), length)[whole]


def _find(folder: Path, stem: str) -> Path:
    found = sorted(path for path in folder.iterdir() if re.fullmatch(rf"{stem}_num\d+(_q\d+)?", path.name))
    if len(found) != 1:
        listed = ", ".join(path.name for path in found) or "none"
        raise BadInput(f"A label folder holds one file named {stem}_num<N>, and {folder} has {listed}.")
    return found[0]


def _numbers(path: Path) -> np.ndarray:
    value = unpickle.load(path)
    if isinstance(value, list | tuple) and all(isinstance(x, int | float | np.number) for x in value):
        value = np.array(value)
    if not (isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iuf"):
        raise BadInput(f"{path} does not hold a list of numbers.")
    if not 1 <= len(value) <= MAX_PAIRS:
        raise BadInput(f"{path} has {len(value):,} entries, and must have 1 to {MAX_PAIRS:,}.")
    if not ((np.abs(value) < 2**53).all() and (value == np.round(value)).all()):
        raise BadInput(f"{path} holds numbers that are not whole.")
    return value.astype(np.int64)
