"""The thread that commits while training goes on."""

import collections
import threading
from collections.abc import Callable


class Committer:
    """Runs jobs in order on one thread. After a failure no job runs until the error has been raised to the caller."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: collections.deque[tuple[Callable[[], object], bool]] = collections.deque()
        self._running = False
        self._closed = False
        self._error: BaseException | None = None
        # A daemon, so that an outage cannot hold up the exit: a commit may be cut off at any point.
        self._thread = threading.Thread(target=self._work, name="lfd-commit", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], object], droppable: bool = True) -> None:
        """Returns at once. A droppable job replaces any droppable one that has not started."""
        with self._changed:
            if self._closed:
                raise RuntimeError("The committer is closed.")
            if self._error is not None:
                return
            if droppable:
                self._waiting = collections.deque(entry for entry in self._waiting if not entry[1])
            self._waiting.append((job, droppable))
            self._changed.notify_all()

    @property
    def busy(self) -> bool:
        """Whether a job is running or waiting."""
        return bool(self._waiting) or self._running

    def check(self) -> None:
        """Raises a finished job's error, once."""
        if self._error is not None:
            error, self._error = self._error, None
            raise error

    def drain(self) -> None:
        """Waits for every job, then raises any error."""
        with self._changed:
            self._changed.wait_for(lambda: not self.busy)
        self.check()

    def close(self) -> None:
        """Finishes the jobs submitted and ends the thread. Their errors are left for `check`."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                self._running = True
                job, _ = self._waiting.popleft()
            try:
                job()
            except BaseException as error:
                with self._changed:
                    self._waiting.clear()
                    self._error = error
            del job  # it holds a whole state
            with self._changed:
                self._running = False
                self._changed.notify_all()
