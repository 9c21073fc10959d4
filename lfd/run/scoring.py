"""`evaluate` and `watch`: score a stored run's policies, from any process."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lfd.envs.environment import Environment
from lfd.errors import BadInput
from lfd.run import episodes as playing
from lfd.run.evaluation import Evaluator
from lfd.run.logbook import FRAMES_A_SECOND
from lfd.run.policy import Policy, require_known
from lfd.run.stored import Run

POLL_SECONDS = 1.0


def _open(run: Any, settings: dict[str, Any]) -> Run:
    require_known(settings, ["episodes", "video", "seed"])
    return Run(run, settings)


def evaluate(
    run: Any, episodes: int | None = None, video: Any = None, seed: int | None = None, **settings: Any
) -> dict[str, Any]:
    """Scores `RUN` or `RUN@STEP`, by default on the episodes that training would have at that step.

    `video` is a file to film the first episode into.
    """
    policy = _open(run, settings).policy()
    with policy.environment() as env:
        return _score(policy, env, episodes, seed, video and Path(video))


def watch(
    run: Any, episodes: int | None = None, video: Any = None, seed: int | None = None, **settings: Any
) -> Iterator[dict[str, Any]]:
    """Scores each snapshot of a run in order, those already there too, until it has finished or diverged."""
    run = _open(run, settings)
    while not run.status()["checkpoints"]:
        time.sleep(POLL_SECONDS)
    policy, done = run.policy(), -1
    with policy.environment() as env:
        while True:
            status = run.status()
            over = status["finished"] or status["diverged"]
            for step in sorted({*status["snapshots"], *[status["step"]] * over}):
                if step > done:
                    policy.load(Run(f"{run.location}@{step}"))
                    policy.hand_over(env)
                    path = video and Path(video).with_stem(f"{Path(video).stem}-{step}")
                    yield _score(policy, env, episodes, seed, path)
                    done = step
            if over:
                return
            time.sleep(POLL_SECONDS)


def _score(
    policy: Policy, env: Environment, episodes: int | None, seed: int | None, video: Path | None
) -> dict[str, Any]:
    settings = policy.settings
    if episodes is not None and episodes < 1:
        raise BadInput(f"episodes must be at least 1, not {episodes}.")
    if video and (video.suffix.lower() != ".mp4" or not video.parent.is_dir()):
        raise BadInput(f"video must be an .mp4 file in an existing folder, not {video}.")
    choose, header = policy.chooser(env), policy.run.header
    evaluator = Evaluator(
        env, policy.agent.frame_stack, settings.seed if seed is None else seed, settings.eval_step_limit
    )
    film: list[np.ndarray] = []
    scores = [
        evaluator.episode(choose, policy.step, index, film if video and not index else None)
        for index in range(episodes or settings.eval_episodes)
    ]
    if video:
        from lfd.envs.video import encode

        video.write_bytes(encode(film, FRAMES_A_SECOND))
    expert = header["expert_return"]
    scaled = {} if expert is None else {"scaled_return": (evaluator.random_return(), expert)}
    summary = playing.summarize(scores, header["references"] | scaled)
    return {"step": policy.step, "mean_return": summary.pop("return"), "returns": [s.total for s in scores]} | summary
