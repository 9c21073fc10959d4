"""`lfd diff`"""

from lfd.cli.command import Command, Reporting, show
from lfd.errors import Difference
from lfd.run import compare


def _run(options: Reporting, first: str, second: str) -> None:
    result = compare.diff(first, second)
    show(options, result, compare.describe(result))
    if not result["identical"]:
        raise Difference("The runs differ.")


COMMAND = Command(
    usage="lfd diff RUN RUN",
    description="Says that two runs are identical, or gives the first logged step and the parts that differ (exit 1).",
    example="lfd diff runs/hopper runs/hopper-again@50000",
    options=Reporting,
    run=_run,
    positional=(2, 2),
)
