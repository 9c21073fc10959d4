import numpy as np
import pytest

from lfd import tree
from tests.agents import reference as ref


def expected_target(state, batch, noise, policy="policy_target", **options):
    action = (np.tanh(ref.mlp(state[policy], batch["next_observation"], **options)) + noise).clip(-1, 1)
    following = ref.q(state["critic_target"], batch["next_observation"], action, **options).min(0)
    return batch["reward"] + 0.99 * batch["mask"] * following


def run(agent, **changes):
    state, batch = ref.make_state(agent) | changes, ref.make_batch()
    return ref.double(state), ref.double(batch), *ref.update(agent, state, batch)


@pytest.mark.parametrize(("algo", "std"), [("td3", 0.2), ("ddpg", 0), ("td3_bc", 0.2)])
def test_losses_and_gradients_match_the_equations(algo, std):
    old, batch, new, metrics = run(ref.make_agent(algo), updates=np.int32(1))
    target = expected_target(old, batch, (std * ref.draw("normal", "target", (ref.ROWS, ref.ACTIONS))).clip(-0.5, 0.5))

    def critic_loss(critic):
        return ((ref.q(critic, batch["observation"], batch["action"]) - target) ** 2).mean(1).sum()

    def first_q(policy):
        return ref.q(new["critic"], batch["observation"], np.tanh(ref.mlp(policy, batch["observation"])))[0]

    def actor_loss(policy):
        if algo != "td3_bc":
            return -first_q(policy).mean()
        cloning = ((np.tanh(ref.mlp(policy, batch["observation"])) - batch["action"]) ** 2).mean()
        return -2.5 * first_q(policy).mean() / np.abs(first_q(old["policy"])).mean() + cloning

    assert len(old["critic"][0]["w"]) == (1 if algo == "ddpg" else 2)
    assert metrics["critic_loss"] == pytest.approx(critic_loss(old["critic"]), rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(actor_loss(old["policy"]), rel=1e-4)
    ref.assert_descends(critic_loss, old["critic"], new["critic_optimizer"])
    ref.assert_descends(actor_loss, old["policy"], new["policy_optimizer"])
    for name in ("policy", "critic"):
        moved = tree.map(lambda slow, fast: 0.995 * slow + 0.005 * fast, old[f"{name}_target"], new[name])
        tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), new[f"{name}_target"], moved)


def test_actor_and_targets_rest_between_delayed_updates():
    old, _, new, _ = run(ref.make_agent("td3"))
    for name in ("policy", "policy_target", "critic_target", "policy_optimizer"):
        tree.map(np.testing.assert_array_equal, new[name], old[name])
    assert not np.array_equal(new["critic"][0]["w"], old["critic"][0]["w"])


def test_exorl_preset_uses_the_online_actor_the_least_critic_and_a_noise_schedule():
    agent = ref.make_agent("td3", "exorl", target_noise="step_linear(1,0.6,10,0.2,20)")
    old, batch, new, metrics = run(agent, updates=np.int32(20))
    noise = {
        name: (0.4 * ref.draw("normal", name, (ref.ROWS, ref.ACTIONS))).clip(-0.3, 0.3) for name in ("target", "actor")
    }
    target = expected_target(old, batch, noise["target"], "policy", trunk_norm=True)
    q = ref.q(old["critic"], batch["observation"], batch["action"], trunk_norm=True)
    action = (np.tanh(ref.mlp(old["policy"], batch["observation"], trunk_norm=True)) + noise["actor"]).clip(-1, 1)
    assert metrics["critic_loss"] == pytest.approx(((q - target) ** 2).mean(1).sum(), rel=1e-5)
    least = ref.q(new["critic"], batch["observation"], action, trunk_norm=True).min(0)
    assert metrics["actor_loss"] == pytest.approx(-least.mean(), rel=1e-4)
