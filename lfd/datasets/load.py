"""Loads a dataset from a path, a bucket, a name or Python."""

import dataclasses
import os
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from lfd.datasets import containers, demonstrations, findings, formats, names, notes
from lfd.datasets.episodes import Episodes
from lfd.datasets.table import Column, Table
from lfd.errors import BadInput, StorageError
from lfd.fields import setting


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a dataset is found and read."""

    dataset_size: int | None = setting(None, "Use only the first this many transitions.", low=1)
    dataset_episode_length: int | None = setting(
        None, "For a table of steps that marks no time limits: the rows after which an episode ends.", low=1
    )
    binary_include_bc: bool = setting(True, "For the sparse Adroit names, add the cloned policy's episodes.")
    download: bool = setting(False, "Fetch a named dataset that is not on this machine.", free=True)
    download_url: str | None = setting(None, "A mirror to download from, in place of the publisher.", free=True)


@dataclasses.dataclass(frozen=True)
class DatasetSettings(Reading):
    """Which recorded data to use."""

    dataset: Any = setting(
        None,
        "A file, a folder, a bucket address or a name such as hopper-medium-v2. From Python, also arrays.",
        free=True,
    )


DEFAULTS = DatasetSettings()


def load(source: Any, settings: Reading = DEFAULTS) -> Episodes:
    """The episodes in `source`: a path, a bucket address, a name, `Episodes`, a dict of arrays or a list of episodes.

    Nothing is logged: what looks wrong is in the result's `warnings`.
    """
    limits = formats.Limits(settings.dataset_size, settings.dataset_episode_length)
    if isinstance(source, Episodes):
        episodes = _checked(source)
    elif isinstance(source, str | os.PathLike):
        episodes = _stored(os.fspath(source), settings, limits)
    else:
        episodes = formats.from_python(source, "The dataset", "arrays", limits)
    if settings.dataset_size and len(episodes.actions) > settings.dataset_size:
        capped = f"Only the first {settings.dataset_size:,} transitions are used (dataset_size)."
        episodes = episodes.head(settings.dataset_size).warn(capped)
    return episodes.warn(*findings.find(episodes))


def _checked(episodes: Episodes) -> Episodes:
    table = Table("The dataset", episodes.arrays)
    for name, array in episodes.arrays.items():
        if array.dtype.kind == "f":
            for _ in table.blocks(name, Column.of(array), array.dtype):  # raises at a NaN
                pass
    return episodes


def _stored(source: str, settings: Reading, limits: formats.Limits) -> Episodes:
    name = source.strip()
    if not name:
        raise BadInput("The dataset is an empty string. Give a path, a bucket address or a name.")
    if name.startswith(("http://", "https://")):
        raise BadInput(f"{name} is a web address. Download it first, or give a name with --download.")
    if "://" in name:
        return _from_bucket(name.rstrip("/"), limits)
    if os.path.exists(path := os.path.expanduser(source)):
        return formats.read(Path(path), limits)
    if paths := names.binary_adroit(name, settings.binary_include_bc):
        return _binary_adroit(name, paths, limits)
    return formats.read(names.locate(name, settings.download, settings.download_url), limits)


def _binary_adroit(name: str, paths: list[Path], limits: formats.Limits) -> Episodes:
    """The first 90% of the episodes in each file, as AWAC and RLPD train on."""
    tables = []
    for path in paths:
        listed = containers.npy(path)
        if not isinstance(listed, list):
            raise BadInput(f"{path} does not hold a list of episodes.")
        tables += demonstrations.episode_tables(str(path), listed[: len(listed) * 9 // 10])
    episodes = demonstrations.without_terminals(demonstrations.concatenated(name, tables, "awac", limits.transitions))
    return notes.without_hint(episodes, "Gymnasium-Robotics' sparse Adroit tasks pay other rewards")


def _from_bucket(address: str, limits: formats.Limits) -> Episodes:
    """Copies an object, or the data files under a prefix, to a temporary folder and reads them there."""
    from lfd.checkpoint.stores import open_store, overlapped

    parent, _, last = address.rpartition("/")
    store = open_store(address)
    wanted = [name for name in store.list("") if PurePosixPath(name).suffix.lower() in (*formats.SUFFIXES, ".json")]
    with tempfile.TemporaryDirectory(prefix="lfd-dataset-") as scratch:
        # The copy keeps the address's folders, because some published layouts are known by them.
        scheme, _, inside = address.partition("://")
        local = Path(scratch, *(part for part in inside.split("/") if part != ".."))
        try:
            if wanted:
                copies = {name: local / name for name in wanted if ".." not in name.split("/") and name[0] != "/"}
            elif "/" in inside:
                store, copies = open_store(parent), {last: local}
            else:
                raise FileNotFoundError
            for copy in copies.values():
                copy.parent.mkdir(parents=True, exist_ok=True)
            most = 16 if any(name.endswith(".npz") for name in copies) else 1  # each object is held whole
            list(overlapped(store, lambda name: copies[name].write_bytes(store.get(name)), copies, most=most))
            return formats.read(local, limits)
        except FileNotFoundError:
            raise BadInput(f"There is no dataset at {address}.") from None
        except OSError as error:
            raise StorageError(f"Cannot copy {address} to {scratch}: {error.strerror}. Set TMPDIR.") from None
        except BadInput as error:
            raise BadInput(str(error).replace(f"{scratch}/", f"{scheme}://")) from None
