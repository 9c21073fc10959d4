"""`lfd check`"""

from lfd.cli.command import Command, Reporting, show
from lfd.errors import Damaged
from lfd.run.stored import Run


def _run(options: Reporting, location: str) -> None:
    damage = Run(location).check()
    show(options, {"intact": not damage, "damage": damage}, "\n".join(damage) or f"{location} is intact.")
    if damage:
        raise Damaged(f"{location} is damaged in {len(damage)} place{'s' * (len(damage) > 1)}.")


COMMAND = Command(
    usage="lfd check RUN",
    description="Reads every stored byte against its checksum. Exits 65 if any is damaged.",
    example="lfd check s3://bucket/runs/hopper",
    options=Reporting,
    run=_run,
)
