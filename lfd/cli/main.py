"""The `lfd` command: finds the subcommand, and turns errors into exit statuses."""

import importlib
import sys

from lfd import errors, fields

COMMANDS = {
    "dataset": "show what a dataset holds, and what looks wrong",
    "sweep": "run a grid of runs, locally or on Ray",
}


def main() -> None:
    try:
        if sys.argv[1] not in COMMANDS:
            raise fields.unknown("command", sys.argv[1], COMMANDS)
        importlib.import_module(f"lfd.cli.{sys.argv[1]}").COMMAND(sys.argv[2:])
    except errors.Error as error:
        print(f"lfd: {error}", file=sys.stderr)
        sys.exit(error.status)
