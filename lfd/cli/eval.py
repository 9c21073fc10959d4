"""`lfd eval`"""

import contextlib
import dataclasses
import sys
from typing import Any

from lfd.cli.command import Command, Reporting, show
from lfd.fields import setting


@dataclasses.dataclass(frozen=True)
class Options(Reporting):
    episodes: int | None = setting(None, "Episodes to play. Default: the run's eval_episodes.", low=1)
    seed: int | None = setting(None, "Play other episodes than training's evaluations do.", low=0)
    video: str | None = setting(None, "Film the first episode into this .mp4 file.")
    watch: bool = setting(False, "Score every snapshot as it appears, a line each, until the run ends.")


def _describe(result: dict[str, Any]) -> str:
    text = f"step {result['step']}: return {result['mean_return']:.1f} ± {result['return_std']:.1f}"
    text += f" over {len(result['returns'])} episodes, length {result['length']:.0f}"
    if "normalized_score" in result:
        text += f", normalised score {result['normalized_score']:.1f} ± {result['normalized_score_std']:.1f}"
    if "scaled_return" in result:
        text += f", scaled return {result['scaled_return']:.2f}"
    return text + (f", success {result['success_rate']:.0%}" if "success_rate" in result else "")


def _run(options: Options, run: str, settings: dict[str, Any]) -> None:
    from lfd.run import scoring

    arguments, output = (run, options.episodes, options.video, options.seed), sys.stdout
    with contextlib.redirect_stdout(sys.stderr):  # an environment may print
        for result in (
            scoring.watch(*arguments, **settings) if options.watch else [scoring.evaluate(*arguments, **settings)]
        ):
            with contextlib.redirect_stdout(output):
                show(options, result, _describe(result))


COMMAND = Command(
    usage="lfd eval RUN[@STEP|@best]",
    description="Scores a run's policy without exploration noise.",
    example="lfd eval runs/hopper@best --episodes=20 --video=hopper.mp4",
    options=Options,
    run=_run,
    more_help=lambda given: (
        "--env, --env_kwargs and --env_wrappers choose another environment. A run that uses your "
        "own code\nneeds those module:name settings again."
    ),
)
