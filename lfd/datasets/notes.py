"""What a dataset says about itself beyond its arrays. None of it is trusted: a hint is plain data or is dropped."""

import json
import re
from typing import Any

import numpy as np

from lfd.datasets.episodes import EnvHint, Episodes, sums
from lfd.datasets.table import reading

KEY = "lfd"

# No colon, which would import a module; and in text no dot or slash, which could name a file.
_ENV_ID = re.compile(r"(\w[\w-]*/)?\w[\w-]{0,99}", re.ASCII)
_WORDS = re.compile(r"[\w -]{0,64}", re.ASCII)
_NAMES_A_FILE = re.compile(r"file|path|xml|module|entry|url|(^|_)(dir|folder|model)", re.IGNORECASE)


def with_hint(episodes: Episodes, name: Any, kwargs: Any) -> Episodes:
    """`episodes` with this environment as their hint if that is safe, and otherwise with a warning."""
    if not (isinstance(name, str) and _ENV_ID.fullmatch(name)):
        return without_hint(episodes, f"its name, {ascii(name)[:80]}, is not a plain id")
    kwargs = {key: value for key, value in dict(kwargs or {}).items() if key != "render_mode"}
    for key, value in kwargs.items():
        if not _harmless({key: value}):
            return without_hint(episodes, f"{name}'s argument {ascii(key)[:80]} could name a file or code")
    return episodes.replace(env=EnvHint(name, kwargs))


def without_hint(episodes: Episodes, reason: str) -> Episodes:
    """`episodes` with a warning that gives the reason why their environment is not made."""
    return episodes.warn(f"The dataset's environment is not used: {reason}. Give --env to evaluate.")


def _harmless(value: Any) -> bool:
    if isinstance(value, dict):
        return all(
            _harmless(key)
            and _harmless(item)
            and not (_NAMES_A_FILE.search(key) and not isinstance(item, float | None))
            for key, item in value.items()
        )
    if isinstance(value, list):
        return all(map(_harmless, value))
    return bool(_WORDS.fullmatch(value)) if isinstance(value, str) else True


def of(episodes: Episodes) -> str:
    """The JSON that lfd's writers store, holding what no format has a place for."""
    notes: dict[str, Any] = {
        "env": episodes.env and {"name": episodes.env.name, "kwargs": episodes.env.kwargs},
        "action_repeat": episodes.action_repeat,
        "unit_actions": episodes.unit_actions,
        "rewards": episodes.rewards is not None,
    }
    summed = None if episodes.rewards is None else sums(episodes.rewards, episodes.lengths)
    if episodes.returns is not None and (summed is None or not np.array_equal(episodes.returns, summed)):
        notes |= {"returns": episodes.returns, "sums": summed}
    return json.dumps(notes, default=plain)


def plain(value: Any) -> Any:
    """What JSON stores for a value that it has no form for."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def apply(episodes: Episodes, text: str | bytes, where: str) -> Episodes:
    """`episodes` with what `of` stored."""
    with reading(f"lfd's notes in {where}"):
        notes = json.loads(text)
        repeat = notes["action_repeat"]
        if repeat is not None and not (isinstance(repeat, int) and 1 <= repeat <= 1000):
            raise ValueError("action_repeat must be a whole number from 1 to 1,000")
        episodes = episodes.replace(action_repeat=repeat, unit_actions=bool(notes["unit_actions"]), env=None)
        if not notes["rewards"]:
            episodes = episodes.replace(rewards=None, returns=None)
        if len(notes.get("returns", ())) >= (count := len(episodes.lengths)):
            returns = notes["returns"][:count]
            if episodes.returns is not None:  # an episode that has since been moved or edited keeps its own sum
                returns = np.where(episodes.returns == notes["sums"][:count], returns, episodes.returns)
            episodes = episodes.replace(returns=returns)
        return with_hint(episodes, notes["env"]["name"], notes["env"]["kwargs"]) if notes["env"] else episodes
