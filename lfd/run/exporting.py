"""`export`: writes a run's policy in a format that loads without lfd."""

import contextlib
import dataclasses
import importlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lfd import fields
from lfd.checkpoint import log
from lfd.datasets.write import publish, refuse_file_ending
from lfd.errors import BadInput, StorageError
from lfd.fields import setting
from lfd.run.stored import Run
from lfd.tree import Tree

if TYPE_CHECKING:
    from lfd.exports.portable import Portable
    from lfd.run.policy import Policy

_ARRAYS = ("npz", "orbax")


@dataclasses.dataclass(frozen=True)
class ExportSettings:
    out: str | None = setting(None, "The file or folder to create. It must not exist.")
    format: Literal["savedmodel", "tf_agents", "tflite", "orbax", "npz"] | None = setting(
        None, "savedmodel, tf_agents, tflite, orbax or npz. Default: by the ending of --out, or else savedmodel."
    )
    learner: bool = setting(False, "With orbax or npz: add the critics, targets and optimisers.")
    wrapper_statistics: bool = setting(
        True, "Build in the statistics of NormalizeObservation. If false, give observations as the wrappers do."
    )


def export(run: str | os.PathLike[str], out: str | os.PathLike[str], **settings: Any) -> dict[str, Any]:
    """Writes the policy of `RUN`, `RUN@STEP` or `RUN@best` to `out`, and returns what was written.

    Takes the flags of `lfd export`, and again any settings that name the user's own code.
    """
    own = fields.declared(ExportSettings)
    chosen = fields.build(ExportSettings, {"out": out} | {name: settings.pop(name) for name in own if name in settings})
    path = _destination(chosen.out)
    by_ending = {".npz": "npz", ".tflite": "tflite"}.get(path.suffix.lower())
    format = chosen.format or by_ending or "savedmodel"
    if not (chosen.format or by_ending):
        refuse_file_ending(path, "End the name in .npz or .tflite, or leave the ending off for a SavedModel.")
    if by_ending not in (None, format):
        raise BadInput(f"The format is {format}, but {path} is named like a {by_ending} file. Change one of them.")
    if chosen.learner and format not in _ARRAYS:
        raise BadInput(f"Only orbax and npz can hold the learner, not {format}.")
    from lfd.run.policy import require_known

    require_known(settings, own, environment=("env", "env_wrappers"))
    portable = _portable(Run(run, settings), chosen)
    write = getattr(importlib.import_module(f"lfd.exports.{'arrays' if format in _ARRAYS else 'graphs'}"), format)
    with _staged(path) as staged:
        write(portable, staged)
    inputs = {name: list(shape) for name, (shape, _) in portable.inputs.items()}
    return {"out": str(path), "format": format, "step": portable.step, "inputs": inputs, "actions": portable.low.size}


def _destination(out: str | None) -> Path:
    if out is None or "://" in out:
        raise BadInput("Give --out: a local file or folder to create.")
    path = Path(out).expanduser()
    if os.path.lexists(path):
        raise BadInput(f"{path} already exists, and an export never overwrites. Remove it, or give another --out.")
    return path


@contextlib.contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only once it is whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".lfd-export-", dir=path.parent)
    except OSError as error:
        raise BadInput(f"Cannot create {path}: {error.strerror}.") from None
    try:
        with folder:
            yield (staged := Path(folder.name, "export"))
            publish(staged, _destination(str(path)))
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from None


def _portable(run: Run, chosen: ExportSettings) -> "Portable":
    from lfd.exports.portable import Portable
    from lfd.run.policy import agent_settings

    if chosen.learner:
        run.full_checkpoint(run.record)  # refuses a snapshot before TensorFlow loads
    if agent_settings(run, run.header).mode == "reward":
        raise BadInput(f"{run} is a reward model, which has no policy to export.")
    policy = run.policy()
    learner = _learner(run, policy) if chosen.learner else None
    normalizer = policy.parameters["normalizer"]
    mean, scale = normalizer["mean"].astype(np.float64), normalizer["scale"].astype(np.float64)
    if chosen.wrapper_statistics and policy.carried and mean.size:
        for centre, deviation in _wrapper_statistics(policy):
            mean, scale = centre + mean * deviation, scale / deviation
    vectors = [x.astype(np.float32) for x in (mean, scale, policy.spec.action_low, policy.spec.action_high)]
    return Portable(policy.agent, policy.parameters["policy"], *vectors, policy.step, learner)  # type: ignore[call-arg, arg-type]


def _learner(run: Run, policy: "Policy") -> Tree:
    """The agent's whole state. A live run may have moved on, so `policy` is brought to the same step."""

    def read(record: log.Record) -> Tree:
        checkpoint = run.full_checkpoint(record)
        contents = log.contents(run.store, checkpoint)
        policy.step, policy.parameters = checkpoint.step, contents.read("policy")
        return contents.read("learner") | {"policy": policy.parameters["policy"]}

    return log.read(run.store, read)


def _wrapper_statistics(policy: "Policy") -> list[tuple[np.ndarray, np.ndarray]]:
    """The (mean, deviation) of each NormalizeObservation, outermost first.

    They can be built in only if nothing between them and the agent changes the observation.
    """
    from gymnasium import ActionWrapper, RewardWrapper, wrappers

    from lfd.envs import layers

    harmless = (ActionWrapper, RewardWrapper, wrappers.NormalizeReward, wrappers.TimeLimit, wrappers.FlattenObservation)
    harmless += (wrappers.RecordEpisodeStatistics, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)  # type: ignore[assignment]
    advice = "Give --wrapper_statistics=false for a policy that takes observations as the wrappers give them."
    found, in_the_way = [], None
    with policy.environment() as env:
        env.reset(0)  # puts the stored statistics in place
        for layer in layers.unwrap(env.gymnasium)[:-1]:
            name = type(layer).__name__
            if type(layer) is wrappers.NormalizeObservation:
                if in_the_way:
                    raise BadInput(f"{name} cannot be built in, because {in_the_way} comes after it. {advice}")
                statistics = layer.obs_rms
                found.append((statistics.mean.ravel(), np.sqrt(statistics.var.ravel() + np.float64(layer.epsilon))))
            elif not isinstance(layer, harmless):
                if layers.CarriedState([layer]).get():
                    raise BadInput(f"{name} keeps state from training that an export cannot hold. {advice}")
                in_the_way = name
    return found
