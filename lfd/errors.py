"""Every way a command can end other than success, with its exit status."""


class Error(Exception):
    """A failure with a short message and no need for a traceback."""

    status = 1


class Difference(Error):
    """Two runs, or a run and an expected digest, differ. `result` is what `lfd.diff` gave, if two were compared."""

    def __init__(self, message: str, result: dict | None = None) -> None:
        super().__init__(message)
        self.result = result


class BadInput(Error):
    """Bad settings or input. Nothing was written."""

    status = 2


class Damaged(Error):
    """Stored bytes are missing or fail their checksum."""

    status = 65


class TakenOver(Error):
    """Another process now owns the run."""

    status = 69


class Diverged(Error):
    """Training produced a NaN or an infinity."""

    status = 70


class StorageError(Error):
    """Storage is unreachable or full."""

    status = 74


class Preempted(Error):
    """A signal or notice stopped the run. The same command continues it."""

    status = 75


class Interrupted(Preempted):
    """Ctrl-C stopped the run. The same command continues it."""

    status = 130
