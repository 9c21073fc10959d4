"""Writes episodes as a D4RL file, a Minari dataset or a folder of ExORL episodes: whole or not at all."""

import errno
import os
import tempfile
from pathlib import Path

import numpy as np

from lfd import fields
from lfd.checkpoint.disk import sync_path
from lfd.datasets import d4rl, exorl, minari
from lfd.datasets.episodes import Episodes
from lfd.errors import BadInput, StorageError

FORMATS = ("d4rl", "minari", "exorl")
_FILE_ENDINGS = ".csv .h5 .hdf5 .json .keras .npy .npz .onnx .parquet .pb .pickle .pkl .pt .pth .safetensors .zip"


def refuse_file_ending(path: str | os.PathLike[str], advice: str) -> None:
    """For an output whose format was not given, and that is about to become a folder."""
    if (ending := Path(path).suffix.lower()) in _FILE_ENDINGS.split():
        raise BadInput(f"{path} is named like a {ending} file, which this command does not write. {advice}")


def check(path: str | os.PathLike[str], format: str) -> None:
    """Raises unless `write` could use this place and format. Call it before the work of recording."""
    if format not in FORMATS:
        raise fields.unknown("dataset format", format, FORMATS)
    if "://" in os.fspath(path):
        raise BadInput(f"Datasets are written to a local path, not to {path}. Copy the result to the bucket.")
    target = Path(path).expanduser()
    if os.path.lexists(target):
        raise _exists(target)
    if not (parent := next(folder for folder in target.absolute().parents if folder.exists())).is_dir():
        raise BadInput(f"Cannot write {target}: {parent} is not a folder.")


def write(
    episodes: Episodes,
    path: str | os.PathLike[str],
    format: str,
    action_bounds: tuple[np.ndarray, np.ndarray] | None = None,
) -> None:
    """Creates `path`, which must not exist.

    Minari records `action_bounds`, (low, high), as the action space. They default to [-1, 1] for unit actions, and
    otherwise to the range of the data.
    """
    check(path, format)
    target = Path(path).expanduser()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".lfd-writing-", dir=target.parent) as scratch:
            staged = Path(scratch, "dataset")
            if format == "d4rl":
                d4rl.write(episodes, staged)
            elif format == "exorl":
                exorl.write(episodes, staged)
            else:
                minari.write(episodes, staged, target, action_bounds or _bounds(episodes))
            publish(staged, target)
    except (OSError, RuntimeError) as error:  # h5py reports a full disk as either
        if os.path.lexists(target):
            raise _exists(target) from None
        raise StorageError(f"Cannot write {target}: {getattr(error, 'strerror', None) or error}.") from None


def publish(staged: Path, target: Path) -> None:
    """Moves a finished file or folder into place, durably. It fails rather than replace anything."""
    for path in [*staged.rglob("*"), staged]:
        sync_path(path)
    try:
        os.link(staged, target)
    except OSError:  # a folder, or a file system without links, such as a mounted bucket
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
        staged.rename(target)
    else:
        staged.unlink()
    sync_path(target.parent)


def _bounds(episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
    if episodes.unit_actions:
        return np.array(-1.0), np.array(1.0)
    return episodes.actions.min(axis=0), episodes.actions.max(axis=0)


def _exists(target: Path) -> BadInput:
    return BadInput(f"{target} already exists, and a dataset is never overwritten. Choose another path.")
