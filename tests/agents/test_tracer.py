import numpy as np
import pytest

from lfd import tree
from lfd.errors import BadInput
from lfd.nn import quantiles, schedules
from lfd.nn.backend import tf
from lfd.run.settings import resolve
from tests.agents import reference as ref
from tests.agents.test_riql import expectile, huber

N, K, B = 6, 4, ref.ROWS
SIGMA, MODEL_SIGMA, LEVEL, ETA = 1.5, 0.8, 0.25, 0.7
PARTS = [slice(0, ref.OBSERVATIONS), slice(ref.OBSERVATIONS, -1), slice(-1, None)]


def make(**given):
    sizes = {"num_quantiles": N, "num_qs": K, "huber_sigma": SIGMA, "model_huber_sigma": MODEL_SIGMA}
    agent = ref.make_agent("tracer", **sizes | {"consistency_weight": ETA, "critic_init": "orthogonal_relu"} | given)
    return agent, ref.make_state(agent), ref.make_batch()


def row(batch):
    return np.concatenate([batch["observation"], batch["action"], batch["reward"][:, None]], -1)


def fractions(purpose, members):
    """τ and p, (members, B, N)."""
    p = ref.draw("uniform", purpose, [members, N, B]).swapaxes(1, 2) + 0.1
    p /= p.sum(-1, keepdims=True)
    return p.cumsum(-1) - p / 2, p


def net(params, x, tau):
    """(members, B, N), a member at a time."""

    def member(k):
        own = tree.map(lambda leaf: leaf[k].T, params)
        phi = ref.relu(ref.dense(own["embedding"], np.cos(np.pi * np.arange(1, 65) * tau[k][..., None])))
        return ref.mlp([own["mixing"], own["output"]], ref.mlp(own["trunk"], x)[:, None] * phi)[..., 0]

    return np.array([member(k) for k in range(len(tau))])


def rho(x, tau, y):
    error = x[..., None] - y[..., None, :]
    return (np.abs(tau[..., None] - (error > 0)) * huber(error, SIGMA)).sum(-1)


def entropy(values, p):
    order = values.argsort(-1, kind="stable")
    values, p = (np.take_along_axis(np.broadcast_to(x, values.shape), order, -1) for x in (values, p))
    between = (p[..., 1:] + p[..., :-1]) / 2
    return -(np.diff(values) * between * np.log(between)).sum(-1)


def variational(params, frozen, batch, best, weighted=True, gaussian=True):
    """(each model's share of L_rec (M, 3), L_con, H, w). What carries no gradient is computed from `frozen`."""
    x, (tau, p) = row(batch), fractions("variational", K)

    def predict(model, critic, field):
        hidden = x.copy()
        hidden[:, PARTS[field]] = 0
        returns = np.quantile(net(critic, x, tau), LEVEL, 0)
        output = ref.mlp(model, np.concatenate([hidden, batch["next_observation"], returns], -1))[field::3]
        mean, log_std = np.split(output, 2, -1) if gaussian else (output, 0 * output)
        return mean[..., PARTS[field]], log_std[..., PARTS[field]].clip(-5, 2)

    def resampled(params, field):
        mean, log_std = (one[best[field]] for one in predict(params["model"], frozen["critic"], field))
        changed = x.copy()
        noise = ref.draw("normal", "sample", x.shape)[:, PARTS[field]]
        changed[:, PARTS[field]] = mean + gaussian * np.exp(log_std) * noise
        return net(params["critic"], changed, tau)

    fixed = np.array([resampled(frozen, field) for field in range(3)])
    spread = entropy(fixed, p)
    u = np.exp(-spread / (np.abs(fixed).mean() + 1e-6))
    w = 0.9 + 0.1 * (u - u.min()) / (u.max() - u.min() + 1e-6) if weighted else np.ones_like(u)
    shares, consistency = [], 0
    for field in range(3):
        mean, log_std = predict(params["model"], params["critic"], field)
        misfit = huber((mean - x[:, PARTS[field]]) / np.exp(log_std), MODEL_SIGMA) + 2 * log_std
        shares.append((w[field].mean(0)[:, None] * misfit).sum((1, 2)) / x.size)
        consistency += np.mean(w[field][..., None] * rho(resampled(params, field), tau, net(frozen["critic"], x, tau)))
    return np.transpose(shares), consistency / 3, spread, w


def test_cosine_is_accurate_over_all_frequencies():
    x = np.random.default_rng(0).uniform(0, 64, 5000).astype("f")
    np.testing.assert_allclose(quantiles.cos_pi(tf.constant(x)), np.cos(np.pi * x.astype(float)), atol=4e-7)


def test_entropy_sorts_with_ties():
    rng = np.random.default_rng(0)
    values, p = rng.integers(-3, 4, (2, 9, 7)).astype("f"), rng.dirichlet(np.ones(7), (2, 9)).astype("f")
    found = quantiles.entropy(tf.constant(values.swapaxes(1, 2)), tf.constant(p.swapaxes(1, 2)))
    np.testing.assert_allclose(found, entropy(values, p), rtol=1e-5)


def test_value_actor_and_critic_losses_match_float64_in_order():
    agent, first, given = make(target_clip=(-1, 1.2), temperature=1)
    given["corrupted"] = given["mask"]
    after, metrics = ref.update(agent, first, given)
    state, batch = ref.double([first, given])
    x, s, tau = row(batch), batch["observation"], fractions("critic", K)[0]
    targets = net(state["critic_target"], x, fractions("target", K)[0])
    slow = np.quantile(targets, LEVEL, 0)

    def advantage(value):
        return slow - net(value, s, fractions("value", 1)[0])[0]

    def actor_loss(policy):
        weight = np.minimum(np.exp(advantage(state["value"])), 100).mean(-1)
        return -np.mean(weight * ref.log_normal(batch["action"], ref.mlp(policy["net"], s), np.exp(policy["log_std"])))

    def critic_loss(critic):
        following = net(after["value"], batch["next_observation"], fractions("next", 1)[0])[0]
        y = (batch["reward"][:, None] + 0.99 * batch["mask"][:, None] * following).clip(-1, 1.2)
        return rho(net(critic, x, tau), tau, y).mean()

    between = first | {"value": tree.map(np.float32, after["value"])}
    between = ref.double(agent.critic_step(*tree.map(tf.constant, [between, given, row(given), ref.KEY]))[0])
    for part, metric, loss, stepped in [
        ("value", "value_loss", lambda value: expectile(advantage(value)), after),
        ("policy", "actor_loss", actor_loss, after),
        ("critic", "critic_loss", critic_loss, between),
    ]:
        np.testing.assert_allclose(metrics[metric], loss(state[part]), rtol=1e-4)
        ref.assert_descends(loss, state[part], stepped[f"{part}_optimizer"])

    _, consistency, spread, w = variational(between, between, batch, [0, 0, 0])
    np.testing.assert_allclose(metrics["consistency_loss"], consistency, rtol=1e-4)
    np.testing.assert_allclose(after["critic_optimizer"]["correction"][0], 1 - 0.9**2, rtol=1e-5)  # two Adam steps
    hit = batch["corrupted"] > 0
    np.testing.assert_allclose(metrics["entropy_corrupted"], spread[..., hit].mean(), rtol=1e-4)
    np.testing.assert_allclose(metrics["entropy_weight_clean"], w[..., ~hit].mean(), rtol=1e-4)
    np.testing.assert_allclose(metrics["q_std_clean"], targets.std(0)[~hit].mean(), rtol=1e-4)


@pytest.mark.parametrize("given", [{"models_per_field": 2}, {"entropy_weighting": False, "observation_model": "mean"}])
def test_variational_loss_and_gradient_match_float64(given):
    agent, state, batch = make(**given)
    options = {"best": [0, 0, 0], "weighted": False, "gaussian": False}
    if "models_per_field" in given:
        state["model_losses"], options = np.array([[1, 0, 3], [0, 2, 0]], "f"), {"best": [1, 0, 1]}
    after, metrics = ref.double(agent.variational_step(*tree.map(tf.constant, [state, batch, row(batch), ref.KEY])))
    state, batch = ref.double([state, batch])
    shares, consistency, _, _ = variational(state, state, batch, **options)
    found = [metrics[f"{name}_model_loss"] for name in ("observation", "action", "reward")]
    np.testing.assert_allclose([*found, metrics["consistency_loss"]], [*shares.mean(0), consistency], rtol=1e-4)
    totals = state["model_losses"] + shares
    np.testing.assert_allclose(after["model_losses"], totals - totals.min(0), atol=1e-4)
    for part in ("critic", "model"):

        def loss(params, part=part):
            shares, consistency, _, _ = variational(state | {part: params}, state, batch, **options)
            return shares.mean(0).sum() + ETA * consistency

        ref.assert_descends(loss, state[part], after[f"{part}_optimizer"])


@pytest.mark.parametrize("centre", [-50, 0, 50])
def test_wide_returns_weigh_least_whatever_their_sign(centre):
    values = centre + np.linspace(-1, 1, N)[:, None] * np.arange(1, B + 1) * np.ones((3, K, 1, 1))
    _, weights = make()[0].entropy_weights(tf.constant(values, tf.float32), tf.fill([K, N, B], 1 / N))
    assert (np.diff(weights) < 0).all()
    np.testing.assert_allclose(weights.numpy()[0, 0, [0, -1]], [1, 0.9], atol=1e-4)


def test_consistency_weight_holds_then_rises():
    eta = ref.make_agent("tracer").eta
    found = [schedules.value(eta, tf.constant(step)) for step in (1, 5000, 1_002_500, 2_000_000, 3_000_000)]
    np.testing.assert_allclose(found, [1e-4, 1e-4, 0.00505, 1e-2, 1e-2], rtol=1e-5)


def test_q_values_are_mean_returns_at_the_mean_reward():
    agent, state, batch = make()
    assert ref.update(agent, state, batch)[0]["mean_reward"] == pytest.approx(batch["reward"].mean(), abs=1e-6)
    found = agent.q_values(*tree.map(tf.constant, [state, batch["observation"], batch["action"]]))
    x = row(batch | {"reward": np.full(B, state["mean_reward"])})
    tau = np.broadcast_to((np.arange(N) + 0.5) / N, (K, B, N))
    np.testing.assert_allclose(found, net(ref.double(state["critic"]), x, tau).mean(-1), atol=1e-4)


def test_paper_preset_sets_rates_that_the_agent_reads_and_yields_to_the_user():
    given = {"algo": "tracer", "preset": "paper", "dataset": "hopper-medium-replay-v2", "attacker": "edac"}
    values = resolve(given | {"corruption": "adversarial", "corrupt": "act", "actor_lr": 3e-4}).values
    names = ["batch_size", "critic_lr", "actor_lr", "model_huber_sigma", "target_update_every"]
    assert [values[name] for name in names] == [16, 1e-4, 3e-4, 0.01, 2]
    values = resolve(given | {"corruption": "adversarial", "corrupt": "act,rew"}).values
    assert [values[name] for name in ("huber_sigma", "ensemble_quantile", "target_update_every")] == [0.001, 0.5, 1]


@pytest.mark.parametrize("given", [{"consistency_weight": "soon"}, {"trunk_norm": True}, {"hidden_dims": ()}])
def test_bad_settings_are_refused_by_name(given):
    with pytest.raises(BadInput, match=next(iter(given))):
        ref.make_agent("tracer", **given)
