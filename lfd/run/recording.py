"""`collect`: records demonstrations or a dataset."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lfd import fields, imports, seeds
from lfd.checkpoint import log
from lfd.datasets import write
from lfd.datasets.episodes import EnvHint, Episodes, join
from lfd.envs import generators, metaworld
from lfd.envs import settings as envs
from lfd.envs.environment import Environment, EnvSpec, from_unit, to_unit
from lfd.envs.make import make
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.replay import buffer
from lfd.run import episodes as playing
from lfd.run import job
from lfd.run.actor import random_action
from lfd.run.episodes import Choose
from lfd.run.policy import require_known
from lfd.run.stored import Run

USUAL_EPISODES = 100
LONGEST_EPISODE = 10_000
"""Where an environment with no step limit is cut."""


@dataclasses.dataclass(frozen=True)
class CollectSettings:
    out: str | None = setting(None, "The file or folder to create.")
    format: Literal["d4rl", "minari", "exorl"] | None = setting(
        None, "d4rl, minari or exorl. Default: d4rl for a .hdf5 or .h5 file, else exorl."
    )
    episodes: int | None = setting(None, "Episodes to record. Default: 100.", low=1)
    steps: int | None = setting(None, "Record this many transitions instead.", low=1)
    noise: float = setting(0.0, "Deviation of Gaussian noise on the actions, in [-1, 1] units.", low=0)
    seed: int = setting(0, "Chooses the episodes and the noise.", low=0)
    replay: bool = setting(False, "Write the run's replay buffer, rather than play its policy.")


def collect(source: Any, out: str | os.PathLike[str] | None = None, **settings: Any) -> Episodes:
    """Records `source` and, given `out`, writes it there.

    `source` is a run (its best evaluated policy, unless given as RUN@STEP), "random", "scripted" (Meta-World's own
    policy), a function from observations to actions, or a list of these, which get equal shares.
    """
    own = fields.declared(CollectSettings)
    options = fields.build(
        CollectSettings, {"out": out} | {name: settings.pop(name) for name in own if name in settings}
    )
    require_known(settings, own)
    if options.replay and (isinstance(source, list | tuple) or callable(source) or settings):
        raise BadInput("replay writes what one run holds, so it takes one run and no environment settings.")
    if options.episodes and options.steps:
        raise BadInput("Give episodes or steps, not both.")
    format = options.format or ("d4rl" if Path(options.out or "").suffix.lower() in (".hdf5", ".h5") else "exorl")
    if options.out and format == "exorl" and not options.format:
        write.refuse_file_ending(options.out, "End the name in .hdf5, or leave the ending off for a folder.")
    if options.out:
        write.check(options.out, format)
    if options.replay:
        recorded, spec, env = _replay(Run(source), options)
    else:
        recorded, spec, env = _play(source if isinstance(source, list | tuple) else [source], options, settings)
    plain = not envs.imports_code(env.env) and not env.env_wrappers
    recorded = recorded.replace(
        format=format,
        env=EnvHint(str(env.env), env.env_kwargs) if plain else None,
        action_repeat=env.action_repeat,
        unit_actions=format == "exorl",
    )
    bounds = (spec.action_low, spec.action_high)
    if format != "exorl":
        recorded = recorded.replace(actions=from_unit(recorded.actions, *bounds))
    if options.out:
        write.write(recorded, options.out, format, None if format == "exorl" else bounds)
    return recorded


def _play(sources: Any, options: CollectSettings, given: dict[str, Any]) -> tuple[Episodes, EnvSpec, envs.EnvSettings]:
    policies = [_stored_policy(source, given) for source in sources]
    if stored := next(filter(None, policies), None):
        opened = stored.environment()
    else:
        opened = contextlib.closing(make(fields.build(envs.EnvSettings, given)))
    with opened as env, generators.preserved():
        goal = options.steps or options.episodes or USUAL_EPISODES

        def parts() -> Iterator[tuple[str, dict[str, np.ndarray]]]:
            done = 0
            for index in itertools.count():
                if done >= goal:
                    return
                turn, seed = done * len(sources) // goal, seeds.derive(options.seed, "collect", index)
                policy = policies[turn]
                if policy:
                    policy.hand_over(env)
                choose = policy.chooser(env) if policy else _chooser(sources[turn], env, seed)
                part = _episode(
                    env, _noisy(choose, options.noise, seed), seed, policy.agent.frame_stack if policy else 1
                )
                done += len(part["actions"]) if options.steps else 1
                yield f"episode {index}", part

        recorded = join("The recording", parts())
        return recorded.head(options.steps) if options.steps else recorded, env.spec, env.settings


def _stored_policy(source: Any, given: dict[str, Any]) -> Any:
    if (
        callable(source)
        or source in ("random", "scripted")
        or (imports.is_reference(source) and not os.path.exists(source))
    ):
        return None
    run = Run(source, given)
    return (run if run.at else Run(f"{run}@best", run.code)).policy()


def _chooser(source: Any, env: Environment, seed: int) -> Choose:
    low, high = env.spec.action_low, env.spec.action_high
    if source == "random":
        return lambda vector, frames, taken: random_action(low.size, seeds.derive(seed, taken))
    function = metaworld.scripted_policy(env.name) if source == "scripted" else imports.resolve(source).object

    def choose(vector: np.ndarray, frames: np.ndarray | None, taken: int) -> np.ndarray:
        action = np.asarray(function(env.state.copy()), np.float64)  # the original is being recorded
        if action.size != low.size or not np.isfinite(action).all():
            raise BadInput(f"{env.name} takes {low.size} finite action values, but the policy gave {action}.")
        return to_unit(action.reshape(-1), low, high).clip(-1, 1)

    return choose


def _noisy(choose: Choose, noise: float, seed: int) -> Choose:
    rng = seeds.generator(seed, "noise")

    def noisy(*seen: Any) -> np.ndarray:
        action = choose(*seen)
        return (action + noise * rng.standard_normal(action.shape)).clip(-1, 1).astype(np.float32)

    return noisy if noise else choose


def _episode(env: Environment, choose: Choose, seed: int, frame_stack: int) -> dict[str, np.ndarray]:
    columns: dict[str, list[Any]] = {}
    for played in playing.play(env, choose, seed, frame_stack, LONGEST_EPISODE):
        row: dict[str, Any] = {
            "observations": env.observation.vector,
            "frames": env.observation.frame,
            "physics": env.physics(),
        }
        if played:
            row |= {"actions": played[0], "rewards": played[1].reward, "terminals": played[1].terminated}
        for name, value in row.items():
            if value is not None:
                columns.setdefault(name, []).append(value)
    return {name: np.array(values) for name, values in columns.items()} | {
        "lengths": np.array([len(columns["actions"])])
    }


def _replay(run: Run, options: CollectSettings) -> tuple[Episodes, EnvSpec, envs.EnvSettings]:
    if options.episodes or options.noise:
        raise BadInput(
            "replay writes what the run holds, so episodes and noise do not apply. steps keeps the first rows."
        )

    def read(record: log.Record) -> dict[str, np.ndarray]:
        contents = log.contents(run.store, run.full_checkpoint(record))
        if not (collector := contents.read("loop")["collector"]):
            raise BadInput(f"{run} has collected nothing, so it has no replay buffer.")
        return buffer.read_window(collector["replay"], contents)

    rows = log.read(run.store, read)
    first = rows["age"] == 0
    first[0] = True  # the window may begin within an episode
    step = ~first & (rows["mask"] >= 0)
    first &= np.append(step[1:], False)
    recorded = Episodes(
        observations=rows["observation"][first | step],
        frames=rows["frame"][first | step] if "frame" in rows else None,
        actions=rows["action"][step],
        rewards=rows["reward"][step],
        terminals=rows["mask"][step] == 0,
        lengths=np.bincount(np.cumsum(first)[step] - 1),
    )
    stored = run.settings
    env = envs.EnvSettings(**{name: stored[name] for name in fields.declared(envs.EnvSettings) if name in stored})
    return recorded.head(options.steps) if options.steps else recorded, job.read_spec(run.header["spec"]), env
