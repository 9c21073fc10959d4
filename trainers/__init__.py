"""One program for each published codebase, taking that codebase's own flags. Run as `python -m trainers.NAME`."""
