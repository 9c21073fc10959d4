"""`lfd sweep`"""

import contextlib
import dataclasses
import sys

from lfd import errors, fields
from lfd.cli import train
from lfd.cli.command import Command, Reporting, show
from lfd.errors import BadInput
from lfd.fields import setting
from lfd.sweep import driver, plan, root


@dataclasses.dataclass(frozen=True)
class Options(plan.Placement, Reporting):
    parallel: int | None = setting(None, "Runs at once on this machine. Default: as many as fit.", low=1, high=4096)
    address: str | None = setting(None, "Run on the Ray cluster at HOST:PORT, ray://HOST:PORT or auto.")
    list: bool = setting(False, "Print the runs' names, in the order of --index, and run nothing.")
    member: str | None = setting(None, "Run only this one, in this process.")
    index: int | None = setting(None, "Run only this one, counted from 0, in this process.", low=0)


def _run(options: Options, path: str, settings: dict[str, str]) -> None:
    ways = [name for name in ("address", "parallel", "member", "index") if getattr(options, name) is not None]
    if len(ways) > 1:
        raise BadInput(f"--{ways[0]} and --{ways[1]} cannot be used together.")
    placement = {name: value for name in fields.declared(plan.Placement) if (value := getattr(options, name))}
    sweep = plan.load(path, placement, settings)
    if options.list:
        runs = {member.name: member.settings for member in sweep.members}
        show(options, {"root": sweep.root, "runs": runs}, "\n".join(runs))
    elif options.member is not None or options.index is not None:
        member = sweep.pick(options.member, options.index)
        driver.run_one(sweep, member, lambda given: train.COMMAND.run(options, settings=given))
    else:
        with contextlib.redirect_stdout(sys.stderr):  # Ray and environments print
            failures = driver.run(sweep, options.address, options.parallel)
        members = root.statuses(sweep.root) or {}
        show(options, {"runs": members}, root.table(members))
        if failures:
            storage = all(one.status == errors.StorageError.status for one in failures.values())
            raise (errors.StorageError if storage else errors.Error)(
                f"{len(failures)} of {len(sweep.members)} runs failed, first {next(iter(failures))}. "
                "The same command tries them again."
            )


COMMAND = Command(
    usage="lfd sweep FILE.yaml [flags] [settings]",
    description="Runs each of a file's variants at each point of its grid. Run it again to resume what is unfinished.\n"
    "The file's keys: root, base, grid, variants, cpus, gpus.",
    example="echo '{root: runs/lr, base: {algo: td3, env: Hopper-v5}, grid: {seed: [0, 1, 2]}}' > lr.yaml\n"
    "lfd sweep lr.yaml",
    options=Options,
    run=_run,
    more_help=lambda given: "A setting of `lfd train` given as a flag applies to every run.",
)
