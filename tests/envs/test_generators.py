import random

import numpy as np
import pytest

from lfd.checkpoint import encoding
from lfd.envs import generators
from tests.envs import fakes
from tests.envs.resuming import assert_resumes


def draw():
    return [random.random(), random.gauss(0, 1), np.random.normal(), np.random.randint(2**31)]


@pytest.fixture(autouse=True)
def untouched():
    with generators.preserved():
        yield


def test_streams_continue_through_stored_bytes_with_a_spare_gaussian_pending():
    generators.seed(2**70)
    first = draw()
    stored = encoding.encode(generators.capture())
    expected = draw()
    generators.restore(encoding.decode(stored))
    assert draw() == expected != first


def test_seeds_give_their_own_streams():
    streams = [(generators.seed(number), draw()) for number in (1, 2, 1)]
    assert streams[0] == streams[2] != streams[1]


def test_preserved_puts_them_back_after_an_error():
    generators.seed(1)
    expected = draw()
    generators.seed(1)
    with pytest.raises(KeyError), generators.preserved():
        generators.seed(5)
        raise KeyError
    assert draw() == expected


def test_an_environment_that_draws_from_tensorflow_resumes():
    tf = pytest.importorskip("tensorflow")

    class Draws(fakes.Drift):
        def noise(self):
            return float(tf.random.uniform(()) + tf.random.get_global_generator().normal(()))

    assert_resumes(Draws, stop=35, more=5)
