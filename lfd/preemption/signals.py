"""The signals that schedulers and people send to stop a run. Cheap to import, so it can act before anything else."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from lfd.errors import Interrupted, Preempted
from lfd.preemption.stop import Stop

SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT)


@contextlib.contextmanager
def listen(stop: Stop) -> Iterator[None]:
    """While open, the signals only set `stop`, however often they come. Does nothing off the main thread."""

    def request(number: int, frame: object) -> None:
        interrupted = number == signal.SIGINT
        stop.request("Ctrl-C" if interrupted else signal.Signals(number).name, interrupted)

    before = {number: signal.signal(number, request) for number in _ours()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def exit_on_signal() -> None:
    """Outside `listen` there is nothing to save, so the signals end the process at once: 75, or 130 for Ctrl-C."""

    def leave(number: int, frame: object) -> None:
        # An exception raised here could be swallowed by whatever import is under way.
        os._exit(Interrupted.status if number == signal.SIGINT else Preempted.status)

    for number in _ours():
        signal.signal(number, leave)


def _ours() -> tuple[signal.Signals, ...]:
    return SIGNALS if threading.current_thread() is threading.main_thread() else ()
