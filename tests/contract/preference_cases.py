import lfd

REWARD = {
    "labels": "scripted",
    "num_query": 40,
    "query_len": 6,
    "batch_size": 8,
    "validation_epochs": 1.5,
    "training_steps": 90,
    "log_interval": 20,
}
MODELS = {
    "reward_mr": {"hidden_dims": [16, 16]},
    "reward_nmr": {"embd_dim": 16},
    "reward_pt": {"embd_dim": 8, "num_heads": 2},
}


def reward(algo, **settings):
    return lambda data: REWARD | MODELS[algo] | {"algo": algo, "dataset": data.pendulum} | settings


def trained(data, algo):
    """A finished run of a small reward model. Never write to it."""
    return data.cached(algo, lambda path: lfd.train(**reward(algo)(data), save_dir=path))


def relabelled(data):
    schedule = {"training_steps": 80, "log_interval": 20, "eval_interval": 50, "eval_episodes": 1}
    learned = {"dataset": data.pendulum, "reward_model": trained(data, "reward_pt"), "use_diff": True}
    return {"algo": "iql", "hidden_dims": [16, 16], "batch_size": 16} | schedule | learned


CASES = {
    "reward_mr": reward("reward_mr", early_stop=True, patience=8, min_improvement=1),
    "reward_nmr": reward("reward_nmr"),
    "reward_pt": reward("reward_pt"),
    "iql-relabelled": relabelled,
}
