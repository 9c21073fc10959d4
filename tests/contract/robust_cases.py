import lfd
from tests.contract.core_cases import OFFLINE, offline

EDAC = {"num_qs": 3}


def attacker(data):
    """A finished EDAC run on the Pendulum data. Never write to it."""
    settings = offline("edac", **EDAC, training_steps=40, eval_interval=0, normalize_observations=True)(data)
    return data.cached("attacker", lambda path: lfd.train(**settings, save_dir=path))


def attacked(data):
    return OFFLINE | {"algo": "iql", "dataset": data.pendulum, "corruption": "adversarial", "attacker": attacker(data)}


CASES = {
    "edac": offline("edac", **EDAC),
    "riql": offline("riql", corruption="random", ensemble_quantile=0.1, target_clip=[-20, 20]),
    "tracer": offline("tracer", corruption="random", corrupt="rew,dynamics", num_quantiles=8, models_per_field=2),
    "iql-attacked": attacked,
}
