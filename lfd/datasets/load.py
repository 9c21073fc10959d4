"""Loads a dataset from a path, a bucket, a name or Python."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lfd.datasets import containers, demonstrations, flat, unpickle
from lfd.datasets.episodes import Episodes
from lfd.datasets.table import Table
from lfd.errors import BadInput
from lfd.fields import setting


@dataclasses.dataclass(frozen=True)
class DatasetSettings:
    """Which recorded data to use."""

    dataset: Any = setting(
        None,
        "A file, a folder, a bucket address or a name such as hopper-medium-v2. From Python, also arrays.",
        free=True,
    )
    dataset_size: int | None = setting(None, "Use only the first this many transitions.", low=1)
    binary_include_bc: bool = setting(True, "For the sparse Adroit names, add the cloned policy's episodes.")
    download: bool = setting(False, "Fetch a named dataset that is not on this machine.", free=True)
    download_url: str | None = setting(None, "A mirror to download from, in place of the publisher.", free=True)


DEFAULTS = DatasetSettings()


def load(source: Any, settings: DatasetSettings = DEFAULTS) -> Episodes:
    """The episodes in `source`."""
    if isinstance(source, Episodes):
        episodes = source
    elif isinstance(source, Mapping):
        episodes = flat.read(Table("The dataset", source), "arrays")
    elif containers.kind(Path(source)) == "pickle":
        episodes = demonstrations.episode_list(str(source), unpickle.load(source), "pickle")
    elif containers.kind(Path(source)) == "npz":
        with containers.npz(Path(source)) as table:
            episodes = demonstrations.imitation(table)
    elif containers.kind(Path(source)) == "hdf5":
        with containers.hdf5(Path(source)) as (table, _):
            episodes = flat.read(table, "d4rl")
    else:
        raise BadInput(f"{source} is not in a known dataset format.")
    return episodes.head(settings.dataset_size) if settings.dataset_size else episodes
