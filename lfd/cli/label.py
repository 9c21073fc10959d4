"""`lfd label`: label pairs of clips in a browser."""

import contextlib
import dataclasses
import functools
from typing import Any

from lfd.cli.command import Command
from lfd.datasets import load
from lfd.datasets.episodes import Episodes
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.preferences.settings import DEFAULT_SEED, MAX_LENGTH, MAX_PAIRS


@dataclasses.dataclass(frozen=True)
class Options(load.Reading):
    labels: str | None = setting(None, "The CSV file to write, or to go on with. Required.")
    num_query: int = setting(500, "Labels wanted in all, not counting skips.", low=1, high=MAX_PAIRS)
    query_len: int | None = setting(None, "Steps in a clip. Default: the file's, or 25.", low=1, high=MAX_LENGTH)
    data_seed: int = setting(DEFAULT_SEED, "Chooses the pairs.", low=0)
    env: str | None = setting(None, "Draws stored simulator states. Default: the one that the dataset names.")
    env_kwargs: dict[str, Any] = setting({}, "Arguments for the environment.")
    cameras: tuple[str, ...] = setting((), "A MuJoCo camera, by name or number. Default: the task's usual one.")
    image_size: int = setting(320, "A rendered frame's side in pixels. Smaller is faster.", low=16, high=1024)
    port: int = setting(8765, "The port on 127.0.0.1; 0 for any that is free.", low=0, high=65535)


def _run(options: Options, source: str) -> None:
    from lfd.preferences.clips import Clips
    from lfd.preferences.labelling import Labelling
    from lfd.preferences.server import Server

    if options.labels is None:
        raise BadInput("Give --labels: the CSV file to keep the labels in.")
    episodes = load.load(source, options)
    labelling = Labelling(options.labels, episodes, options.num_query, options.query_len, options.data_seed)
    make_env = functools.partial(_environment, options, episodes) if options.env or episodes.env else None
    clips = Clips(episodes, make_env, options.image_size, insist=bool(options.env or options.cameras))
    with contextlib.closing(clips), Server(labelling, clips, options.port) as server:
        print(f"Open {server.address}\nEach label goes to {options.labels} at once. Ctrl-C ends this.", flush=True)
        server.serve_forever()


def _environment(options: Options, episodes: Episodes) -> Any:
    from lfd.envs.make import make

    hint = None if options.env else episodes.env
    name, kwargs = (hint.name, hint.kwargs) if hint else (options.env, {})
    return make(EnvSettings(env=name, env_kwargs=kwargs | options.env_kwargs, cameras=options.cameras))


COMMAND = Command(
    usage="lfd label DATASET --labels=FILE.csv [flags]",
    description="Serves a local page that plays pairs of clips and records which you prefer.\n"
    "The same command goes on where you stopped.",
    example="lfd label hopper.hdf5 --labels=hopper.csv --num_query=200\n"
    "lfd train --algo=reward_pt --dataset=hopper.hdf5 --labels=hopper.csv --save_dir=runs/reward",
    options=Options,
    run=_run,
)
