import json

import pytest

import lfd
from tests.running import TD3, assert_identical, command, flags, stop_when

NEEDS = {"old_gym": "gym", "tf_agents_suite": "tf_agents", "py_environment": "tf_agents", "deepmind": "dm_env"}


@pytest.fixture(params=NEEDS)
def settings(request):
    pytest.importorskip(NEEDS[request.param], reason=f"needs the package {NEEDS[request.param]}")
    return TD3 | {"env": f"tests.ecosystem.foreign:{request.param}", "eval_episodes": 1}


def test_it_trains_and_resumes_in_the_middle_of_an_episode(settings, tmp_path):
    unbroken = lfd.train(**settings, save_dir=tmp_path / "unbroken")
    assert all(any(name in row for row in unbroken.metrics) for name in ("episode/return", "eval/return", "train/q"))
    stop_when(lambda loop: loop.step >= 213, **settings, save_dir=tmp_path / "resumed")
    assert_identical(unbroken, lfd.train(**settings, save_dir=tmp_path / "resumed"))


@pytest.mark.full
def test_it_passes_verify(settings):
    result = json.loads(command("verify", "--kills=1", "--json", *flags(settings | {"training_steps": 1500}))[0])
    assert result["identical"] and result["kills"] and not result["changes"]
