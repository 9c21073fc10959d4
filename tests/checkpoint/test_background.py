import contextlib
import threading

import pytest

from lfd.checkpoint.background import Committer
from lfd.errors import StorageError


@pytest.fixture
def blocked():
    """A committer that is in the middle of a job, and the event that ends the job."""
    started, release = threading.Event(), threading.Event()
    with contextlib.closing(Committer()) as committer:
        committer.submit(lambda: (started.set(), release.wait(30)))
        started.wait(30)
        yield committer, release
        release.set()


def test_only_a_waiting_droppable_job_is_replaced_and_the_order_holds(blocked):
    committer, release = blocked
    ran = []
    for name in ["drop 1", "keep 2", "drop 3", "drop 4", "keep 5"]:
        committer.submit(lambda name=name: ran.append(name), droppable=name.startswith("drop"))
    assert committer.busy and ran == []
    release.set()
    committer.drain()
    assert not committer.busy and ran == ["keep 2", "drop 4", "keep 5"]


def test_a_failure_is_raised_once_and_nothing_runs_behind_it(blocked):
    def fail():
        raise StorageError("full")

    committer, release = blocked
    ran = []
    committer.submit(fail, droppable=False)
    committer.submit(lambda: ran.append("behind"), droppable=False)
    committer.check()
    release.set()
    with pytest.raises(StorageError, match="full"):
        committer.drain()
    committer.submit(lambda: ran.append("after"))
    committer.close()
    committer.check()
    assert ran == ["after"]
    with pytest.raises(RuntimeError):
        committer.submit(print)
