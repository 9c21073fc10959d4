"""ExORL's Jaco reach: dm_control's reach-to-site scene with a target that is fixed and not observed."""

from typing import Any

from dm_control import composer
from dm_control.manipulation import reach as stock

from lfd.envs import control


class _Environment(composer.Environment):
    def reset(self) -> Any:
        with control.quiet():  # placing the hand logs each pose that it tries in vain
            return super().reset()


def reach(target: tuple[float, float, float], time_limit: float = 10, random: Any = None) -> composer.Environment:
    """The task for a target position in metres. `time_limit` is in seconds."""
    task = stock.reach_site_features()
    del task.task_observables["target_position"]
    task._target.pos = target
    task._target_placer = lambda random_state: target
    return _Environment(
        task,
        time_limit=time_limit,
        random_state=random,
        strip_singleton_obs_buffer_dim=True,
        recompile_mjcf_every_episode=False,  # the model never changes
    )
