"""The one flag that signals, cloud notices and callers all set, and that the loop reads between steps."""

import threading

from lfd.errors import Interrupted, Preempted


class Stop:
    """Takes no lock, so a signal handler may call it whatever the main thread was doing.

    Setting `event` requests a stop too. The event is only read, so its owner may use it for another run.
    """

    def __init__(self, event: threading.Event | None = None):
        self._event = event
        self._first: tuple[str, bool] | None = None
        self._save = False

    @property
    def requested(self) -> bool:
        """Whether to commit and stop."""
        return self._first is not None or (self._event is not None and self._event.is_set())

    def request(self, reason: str, interrupted: bool = False) -> None:
        """Asks for a stop. `reason` completes "Stopped by ...", and the first one given stands."""
        if self._first is None:
            self._first = (reason, interrupted)

    def error(self) -> Preempted:
        """What to raise once the state is committed."""
        reason, interrupted = self._first or ("the stop event", False)
        return (Interrupted if interrupted else Preempted)(f"Stopped by {reason}. The same command continues the run.")

    def request_save(self) -> None:
        """Asks for one commit, without stopping."""
        self._save = True

    def take_save_request(self) -> bool:
        """Whether a commit was asked for since the last call."""
        if not self._save:
            return False
        self._save = False
        return True
