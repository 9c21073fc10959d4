"""The environment as the training loop sees it: flat observations, unit actions, and exact snapshots.

A snapshot holds what is needed to play the episode again (generators, carried state, seed, actions), because copying
or pickling a simulator silently leaves state behind.
"""

import dataclasses
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from lfd import tree
from lfd.envs import adapters, generators, layers, physics, rendering, spaces
from lfd.envs.settings import EnvSettings, storable, with_defaults
from lfd.envs.spaces import from_unit, to_unit
from lfd.errors import BadInput
from lfd.tree import Tree

__all__ = ["EnvSpec", "Environment", "Observation", "Step", "from_unit", "to_unit"]

VIDEO_SIZE = 256
_BLOCK_BYTES = 1 << 16
_NO_VECTOR = np.zeros(0, np.float32)


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    """Sizes and bounds. `max_episode_steps` counts agent steps; `frame_shape` is (H, W, 3 * cameras)."""

    observation_size: int
    action_low: np.ndarray
    action_high: np.ndarray
    max_episode_steps: int | None
    frame_shape: tuple[int, int, int] | None


class Observation(NamedTuple):
    """`vector` (D,) float32, and with pixels `frame` (H, W, 3 * cameras) uint8. Neither is ever written to again."""

    vector: np.ndarray
    frame: np.ndarray | None


class Step(NamedTuple):
    """`success` is the environment's `is_success` or `success` at this step, if it reports one."""

    observation: Observation
    reward: float
    terminated: bool
    truncated: bool
    success: bool | None


class Environment:
    """One Gymnasium environment, with the record of its episode so far."""

    observation: Observation

    def __init__(self, env: gymnasium.Env, settings: EnvSettings) -> None:
        self.settings = settings = with_defaults(settings)
        self.name = str(storable(settings.env))
        self.gymnasium = env
        self._repeat = settings.action_repeat or 1
        self._actions = spaces.Actions(env.action_space, self.name)
        self.state_size, self._flatten = spaces.flattener(env.observation_space, self.name)
        stack = layers.unwrap(env)
        self._generators, self._carried = layers.OwnGenerators(stack), layers.CarriedState(stack)
        self._physics = physics.find(stack)
        self._view = rendering.view(env, self._physics, settings)
        self._shows_state = settings.pixel_state or not settings.pixels
        self._frame_size = settings.image_size if settings.pixels else None
        self._adopted: Tree = None
        self._was_reset = False
        limit, side = adapters.step_limit(env), self._frame_size
        self.spec = EnvSpec(
            observation_size=self.state_size if self._shows_state else 0,
            action_low=self._actions.low,
            action_high=self._actions.high,
            max_episode_steps=None if limit is None else -(-limit // self._repeat),
            frame_shape=(side, side, 3 * max(1, len(settings.cameras))) if side else None,
        )
        self._forget_episode()

    def reset(self, seed: int) -> Observation:
        """Starts the episode that `seed` (at least 0) stands for."""
        if self._adopted is not None:
            self._carried.set(self._adopted)
            self._carried.freeze()
        self._begin({"seed": int(seed), "generators": generators.capture(), "carried": self.carried()})
        return self._observe(self._frame())

    def step(self, action: np.ndarray) -> Step:
        """Takes `action` (A,) in [-1, 1], `action_repeat` times or until the episode ends, and sums the rewards."""
        if self.needs_reset:
            raise RuntimeError("The episode is over: call reset first.")
        action = np.asarray(action, np.float32)
        if action.shape != self._actions.low.shape:
            raise ValueError(f"Expected an action of shape {self._actions.low.shape}, not {action.shape}.")
        terminated, truncated, success = self._advance(action)
        return Step(self._observe(self._frame()), self._reward, terminated, truncated, success)

    def snapshot(self) -> Tree:
        """Everything `restore` needs. Equal states give equal snapshots, however each was reached."""
        episode = None
        if self._start is not None:
            episode = {
                "start": self._start,
                "actions": [*self._blocks, bytes(self._tail)],
                "jumps": list(self._jumps),
                "outcome": self._outcome(),
                "frame": self.observation.frame,
            }
        return {"episode": episode, "generators": generators.capture(), "carried": self.carried()}

    def restore(self, snapshot: Tree) -> str | None:
        """Goes back to a snapshot without rendering. Returns None if that was exact, or else what happened instead."""
        episode, reason = snapshot["episode"], None
        self._forget_episode()
        if not self._carried.fits(snapshot["carried"]):
            reason = f"{self.name} no longer keeps the state that was saved; starting a new episode"
        else:
            if episode is not None:
                reason = self._replay(episode, snapshot["carried"])
            if episode is None or reason:
                self._carried.set(snapshot["carried"])
        generators.restore(snapshot["generators"])
        return reason

    def carried(self) -> Tree:
        """A copy of the state that outlives episodes: normalisers' statistics and what `get_state` returns."""
        return self._carried.get(before_first_reset=not self._was_reset)

    def adopt(self, carried: Tree) -> None:
        """For evaluation: every later episode starts from another environment's `carried()`.

        Observation statistics then stand still, and `NormalizeReward` passes rewards through.
        """
        self._adopted = carried

    @property
    def state(self) -> np.ndarray:
        """The state vector now, (D,) float32, even where the agent sees only pixels."""
        return self._state

    def physics(self) -> np.ndarray | None:
        """MuJoCo's [qpos, qvel, act] as (P,) float64, or None for other environments."""
        return self._physics.get() if self._physics else None

    def render(self, size: int = VIDEO_SIZE) -> np.ndarray:
        """The scene now from the first camera, (size, size, 3) uint8."""
        return self._view.picture(size)

    def show_physics(self, state: np.ndarray, size: int = VIDEO_SIZE) -> np.ndarray:
        """A picture (size, size, 3) uint8 of a stored `physics()` state. The episode is not disturbed."""
        current = self.physics()
        if current is None:
            raise BadInput(f"{self.name} is not a MuJoCo environment, so it cannot show a stored simulator state.")
        if np.shape(state) != current.shape:
            raise BadInput(f"The stored simulator state has shape {np.shape(state)}; {self.name} has {current.shape}.")
        return self._view.picture(size, np.asarray(state, np.float64))

    def close(self) -> None:
        """Frees the simulator and any graphics memory."""
        self._view.close()
        self.gymnasium.close()

    def _forget_episode(self) -> None:
        self.needs_reset = True
        self._start: Tree = None
        self._blocks: list[bytes] = []  # full blocks are shared between snapshots, so a long episode is not copied
        self._tail = bytearray()
        self._jumps: list[tuple[int, np.ndarray]] = []  # (steps taken, physics) wherever a restore was not exact
        self._reward = 0.0
        self._state = _NO_VECTOR
        self.observation = Observation(_NO_VECTOR, None)

    def _begin(self, start: Tree) -> None:
        self._forget_episode()
        self._generators.seed(start["seed"])
        self._state = self._flatten(self.gymnasium.reset(seed=start["seed"] % 2**32)[0])
        if self._state.size != self.state_size:
            raise BadInput(
                f"{self.name} gave an observation of {self._state.size} values, "
                f"but its observation space has {self.state_size}."
            )
        self._start, self.needs_reset, self._was_reset = start, False, True

    def _advance(self, action: np.ndarray) -> tuple[bool, bool, bool | None]:
        total, success = 0.0, None
        for _ in range(self._repeat):
            observation, reward, terminated, truncated, info = self.gymnasium.step(self._actions.native(action))
            total += reward.item() if isinstance(reward, np.ndarray) else float(reward)
            if info and (reported := info.get("is_success", info.get("success"))) is not None:
                success = success or bool(reported)
            if terminated or truncated:
                self.needs_reset = True
                break
        self._state, self._reward = self._flatten(observation), total
        self._tail += action.tobytes()
        if len(self._tail) >= _BLOCK_BYTES:
            self._blocks.append(bytes(self._tail))
            self._tail.clear()
        return bool(terminated), bool(truncated), success

    def _frame(self) -> np.ndarray | None:
        return self._view.frame(self._frame_size) if self._frame_size else None

    def _observe(self, frame: np.ndarray | None) -> Observation:
        self.observation = Observation(self._state if self._shows_state else _NO_VECTOR, frame)
        return self.observation

    def _outcome(self) -> Tree:
        return {
            "observation": self._state,
            "reward": self._reward,
            "ending": self.needs_reset,
            "physics": self.physics(),
        }

    def _replay(self, episode: Tree, carried: Tree) -> str | None:
        start, saved, jumps = episode["start"], episode["outcome"], dict(episode["jumps"])
        actions = np.frombuffer(b"".join(episode["actions"]), np.float32).reshape(-1, self._actions.low.size)
        generators.restore(start["generators"])
        self._carried.set(start["carried"])
        self._begin(start)
        for taken in range(len(actions) + 1):
            if taken in jumps and self._physics:
                self._jump(taken, jumps[taken], saved if taken == len(actions) else None)
            if taken == len(actions) or self.needs_reset:
                break
            self._advance(actions[taken])
        now: dict[str, Any] = {**self._outcome(), "carried state": self.carried()}
        different = [name for name, value in {**saved, "carried state": carried}.items() if not same(value, now[name])]
        if not different and taken == len(actions):
            self._observe(episode["frame"])
            return None
        reason = f"playing the episode's {len(actions)} steps again gave another {min(different, default='ending')}"
        fits = self._physics and np.shape(saved["physics"]) == now["physics"].shape
        if not fits or self.needs_reset or saved["ending"]:
            self._forget_episode()
            return f"{reason} in {self.name}; starting a new episode"
        self._jump(taken, saved["physics"], saved)
        self._observe(episode["frame"])
        return f"{reason} in {self.name}; going on from the saved physics state"

    def _jump(self, taken: int, state: np.ndarray, outcome: Tree) -> None:
        assert self._physics
        self._physics.set(state)
        self._jumps.append((taken, state))
        if outcome is not None:
            self._state, self._reward = outcome["observation"], outcome["reward"]


def same(first: Tree, second: Tree) -> bool:
    """Whether two trees hold the same bits, so that a NaN equals itself."""
    left, right = dict(tree.items(first)), dict(tree.items(second))
    return left.keys() == right.keys() and all(_bits(left[name]) == _bits(right[name]) for name in left)


def _bits(leaf: Any) -> Any:
    return np.asarray(leaf).tobytes() if isinstance(leaf, np.ndarray | np.generic | float) else leaf
