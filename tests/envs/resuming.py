"""The check that every kind of environment must pass."""

from lfd.checkpoint import encoding
from lfd.envs import generators
from tests.envs.fakes import build, play


def assert_resumes(env, stop, more=40, **settings):
    """A new copy, restored from the stored bytes at step `stop`, goes on like the unbroken one."""
    with generators.preserved():
        generators.seed(1)
        unbroken = build(env, **settings)
        play(unbroken, 0, stop)
        snapshot = unbroken.snapshot()
        digest = encoding.digest(snapshot)
        expected = play(unbroken, stop, stop + more)
        final = encoding.digest(unbroken.snapshot())
        generators.seed(2)
        resumed = build(env, **settings)
        assert resumed.restore(encoding.decode(encoding.encode(snapshot))) is None
        assert encoding.digest(resumed.snapshot()) == digest
        assert play(resumed, stop, stop + more) == expected
        assert encoding.digest(resumed.snapshot()) == final
        unbroken.close()
        resumed.close()
