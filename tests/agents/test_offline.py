import numpy as np
import pytest

from tests.agents import reference as ref

SHAPE = (ref.ROWS, ref.ACTIONS)


def run(agent, **changes):
    state, batch = ref.make_state(agent) | changes, ref.make_batch()
    return ref.double(state), ref.double(batch), *ref.update(agent, state, batch)


def td_loss(critic, batch, following, **options):
    q = ref.q(critic, batch["observation"], batch["action"], **options)
    return ((q - batch["reward"] - 0.99 * batch["mask"] * following) ** 2).mean(1).sum()


def test_bc_minimises_the_squared_error():
    old, batch, new, metrics = run(ref.make_agent("bc"))

    def loss(policy):
        return ((np.tanh(ref.mlp(policy, batch["observation"])) - batch["action"]) ** 2).mean()

    assert metrics["actor_loss"] == pytest.approx(loss(old["policy"]), rel=1e-5)
    ref.assert_descends(loss, old["policy"], new["policy_optimizer"])


@pytest.mark.parametrize(("preset", "weight_func"), [(None, "exp"), ("exorl", "indicator"), ("exorl", "identity")])
def test_crr_matches_the_equations(preset, weight_func):
    agent = ref.make_agent("crr", preset, weight_func=weight_func)
    old, batch, new, metrics = run(agent)
    options, limit = {"trunk_norm": bool(preset)}, 0.3 if preset else np.inf

    def gaussian(policy, observation):
        output = ref.mlp(policy, observation, **options)
        return np.tanh(output[:, : ref.ACTIONS]), 0.2 if preset else np.exp(output[:, ref.ACTIONS :])

    def draw(mean, std, purpose, shape):
        return (mean + (std * ref.draw("normal", purpose, shape)).clip(-limit, limit)).clip(-1, 1)

    action = draw(*gaussian(old["policy" if preset else "policy_target"], batch["next_observation"]), "target", SHAPE)
    following = ref.q(old["critic_target"], batch["next_observation"], action, **options).min(0)
    drawn = draw(*gaussian(old["policy"], batch["observation"]), "value", (10 if preset else 4, *SHAPE))
    q = [ref.q(new["critic"], batch["observation"], a, **options).min(0) for a in (batch["action"], *drawn)]
    advantage = q[0] - np.mean(q[1:], 0)
    weight = {"exp": np.exp(advantage).clip(0, 20), "indicator": advantage > 0, "identity": advantage.clip(0)}[
        weight_func
    ]

    def loss(policy):
        return -(weight * ref.log_normal(batch["action"], *gaussian(policy, batch["observation"]))).mean()

    assert metrics["critic_loss"] == pytest.approx(td_loss(old["critic"], batch, following, **options), rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(loss(old["policy"]), rel=1e-3)
    ref.assert_descends(loss, old["policy"], new["policy_optimizer"])


def test_crr_copies_its_targets_every_hundredth_update():
    old, _, new, _ = run(ref.make_agent("crr"), updates=np.int32(98))
    np.testing.assert_array_equal(new["critic_target"][0]["w"], old["critic_target"][0]["w"])
    _, _, new, _ = run(ref.make_agent("crr"), updates=np.int32(99))
    np.testing.assert_array_equal(new["critic_target"][0]["w"], new["critic"][0]["w"])


@pytest.mark.parametrize("preset", [None, "exorl"])
def test_cql_matches_the_equations(preset):
    old, batch, new, metrics = run(ref.make_agent("cql", preset))
    options, (count, weight) = {"trunk_norm": bool(preset)}, (3, 0.01) if preset else (10, 5)

    def sample(net, name, noise):
        return ref.squashed(ref.mlp(net, batch[name], **options), noise)

    policy = old["policy"]["net"]
    action = sample(policy, "next_observation", ref.draw("normal", "target", SHAPE) * bool(preset))[0]
    following = ref.q(old["critic_target"]["net"], batch["next_observation"], action, **options).min(0)
    draws = [(a, np.log(0.5**ref.ACTIONS)) for a in ref.draw("uniform", "uniform", (count, *SHAPE), -1, 1)]
    for name in ("observation", "next_observation"):
        draws += [sample(policy, name, noise) for noise in ref.draw("normal", name, (count, *SHAPE))]
    if preset:
        draws = [(a, 0) for a, _ in draws] + [(batch["action"], 0)]

    def gaps(net):
        scores = [ref.q(net, batch["observation"], a, **options) - log_density for a, log_density in draws]
        return (np.log(np.exp(scores).sum(0)) - ref.q(net, batch["observation"], batch["action"], **options)).mean(1)

    def critic_loss(net):
        return td_loss(net, batch, following, **options) + np.exp(new["log_alpha"]) * weight * gaps(net).sum()

    def actor_loss(net):
        action, log_prob = sample(net, "observation", ref.draw("normal", "actor", SHAPE))
        least = ref.q(new["critic"]["net"], batch["observation"], action, **options).min(0)
        return (np.exp(new["log_temperature"]) * log_prob - least).mean()

    assert metrics["critic_loss"] == pytest.approx(critic_loss(old["critic"]["net"]), rel=1e-4)
    assert metrics["actor_loss"] == pytest.approx(actor_loss(policy), rel=1e-4)
    ref.assert_descends(critic_loss, old["critic"]["net"], {"mean": new["critic_optimizer"]["mean"]["net"]})
    ref.assert_descends(actor_loss, policy, {"mean": new["policy_optimizer"]["mean"]["net"]})
    step = 0 if preset else 1e-4 * np.sign(gaps(old["critic"]["net"]).mean() - 10)
    assert new["log_alpha"] - old["log_alpha"] == pytest.approx(step, abs=1e-6)


@pytest.mark.parametrize(("preset", "deterministic"), [(None, False), ("robust", False), (None, True)])
def test_iql_matches_the_equations(preset, deterministic):
    old, batch, new, metrics = run(
        ref.make_agent("iql", preset, deterministic_actor=deterministic), updates=np.int32(50)
    )
    slow = ref.q(old["critic_target"], batch["observation"], batch["action"]).min(0)

    def value_loss(value):
        error = slow - ref.mlp(value, batch["observation"])[:, 0]
        return (np.abs(0.7 - (error < 0)) * error**2).mean()

    weight = np.exp(3 * (slow - ref.mlp((old if preset else new)["value"], batch["observation"])[:, 0])).clip(0, 100)

    def actor_loss(policy):
        mean = ref.mlp(policy["net"], batch["observation"])
        mean = mean if preset else np.tanh(mean)
        if deterministic:
            return (weight * ((mean - batch["action"]) ** 2).sum(1)).mean()
        return -(weight * ref.log_normal(batch["action"], mean, np.exp(policy["log_std"]))).mean()

    def critic_loss(critic):
        return td_loss(critic, batch, ref.mlp(new["value"], batch["next_observation"])[:, 0])

    for name, owner, loss in (
        ("value", "value", value_loss),
        ("actor", "policy", actor_loss),
        ("critic", "critic", critic_loss),
    ):
        assert metrics[f"{name}_loss"] == pytest.approx(loss(old[owner]), rel=1e-4)
        ref.assert_descends(loss, old[owner], new[f"{owner}_optimizer"])
    moved = np.abs(new["policy"]["net"][-1]["b"] - old["policy"]["net"][-1]["b"])
    np.testing.assert_allclose(moved, 1.5e-4, rtol=1e-2)  # half-way down the cosine
    assert np.array_equal(new["critic_target"][0]["w"], old["critic_target"][0]["w"]) == bool(preset)


@pytest.mark.parametrize("algo", ["bc", "td3_bc", "crr", "cql", "iql"])
def test_actions_exactly_on_the_bounds_keep_every_loss_finite(algo):
    agent, batch = ref.make_agent(algo), ref.make_batch()
    _, metrics = ref.update(agent, ref.make_state(agent), batch | {"action": np.sign(batch["action"])})
    assert np.isfinite(list(metrics.values())).all()
