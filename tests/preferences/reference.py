"""The reward models for one unpadded segment, as the papers write them, in float64."""

import numpy as np

from lfd import tree


def dense(layer, x):
    return x @ layer["w"] + layer["b"]


def relus(stack, x):
    for layer in stack:
        x = np.maximum(dense(layer, x), 0)
    return x


def norm(layer, x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * layer["scale"] + layer["offset"]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def markovian(w, observation, action, settings):
    rewards = dense(w[-1], relus(w[:-1], np.hstack([observation, action])))[:, 0]
    return rewards, rewards


def recurrent(w, observation, action, settings):
    x = relus(w["encoder"], np.hstack([observation, action]))
    h = c = np.zeros(x.shape[1])
    outputs = []
    for step in x:
        i, f, g, o = np.split(dense(w["gates"], step) + h @ w["recurrent"], 4)
        c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        outputs.append(h := np.tanh(c) / (1 + np.exp(-o)))
    rewards = dense(w["reward"], relus(w["head"], np.hstack([x, outputs])))[:, 0]
    return rewards, rewards


def transformer(w, observation, action, settings):
    tokens = []
    for t in range(len(action)):
        tokens += [dense(w["action"], action[t]) + w["time"][t], dense(w["observation"], observation[t]) + w["time"][t]]
    x = norm(w["first_norm"], np.array(tokens))
    for block in w["blocks"]:
        p = block["attention"]
        y = norm(p, x)
        parts = [dense(p["query"], y), y @ p["key"], dense(p["value"], y)]
        heads = [
            softmax(np.where(np.tri(len(x)), q @ k.T / np.sqrt(q.shape[1]), -np.inf)) @ v
            for q, k, v in zip(*(np.hsplit(part, settings.num_heads) for part in parts), strict=True)
        ]
        x = x + dense(p["out"], np.hstack(heads))
        x = x + dense(block["narrow"], relus([block["widen"]], norm(block["widen"], x)))
    x = norm(w["last_norm"], x)[1::2]
    if not settings.use_weighted_sum:
        rewards = dense(w["reward"], relus([w["hidden"]], x))[:, 0]
        return rewards, rewards
    rewards = dense(w["reward"], x)[:, 0]
    return rewards, softmax(dense(w["query"], x) @ (x @ w["key"]).T) @ rewards


def outputs(model, weights, observation, action):
    """The rewards (L,) and the segment's score."""
    function = {"Markovian": markovian, "Recurrent": recurrent, "Transformer": transformer}[type(model).__name__]
    rewards, steps = function(tree.map(np.float64, weights), observation, action, model.settings)
    return rewards, {"mean": steps.mean(), "sum": steps.sum(), "last": steps[-1]}[model.settings.train_type]


def loss(model, weights, batch):
    total = 0
    for observations, actions, second in zip(batch["observation"], batch["action"], batch["preference"], strict=True):
        scores = np.array([outputs(model, weights, *segment)[1] for segment in zip(observations, actions, strict=True)])
        total -= np.log(softmax(scores)) @ [1 - second, second]
    return total / len(batch["preference"])
