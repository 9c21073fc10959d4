"""The training process that `verify` starts and kills. It reads its settings from standard input."""

import logging
import os
import pickle
import sys

from lfd import children, errors
from lfd.preemption import signals
from lfd.preemption.stop import Stop


def main() -> None:
    signals.exit_on_signal()
    report = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the user's code may print
    settings, moment = pickle.load(sys.stdin.buffer)
    children.when_orphaned(lambda: os._exit(errors.Preempted.status))
    from lfd.run import session, train

    def observe(loop: session.Loop) -> None:
        if loop.step >= moment:
            session.observers.clear()
            os.write(report, b"now\n")

    if moment is not None:
        session.observers.append(observe)
    logging.basicConfig(level=logging.ERROR)
    stop, status = Stop(), 0
    try:
        train.train_with(settings, stop, signals.listen(stop))
    except errors.Error as error:
        print(f"lfd: {error}", file=sys.stderr, flush=True)
        status = error.status
    os._exit(status)


if __name__ == "__main__":
    main()
