"""Reinforcement learning that survives preemption, bit for bit."""

import importlib
from typing import Any

from lfd import numerics

__version__ = "0.1.0"

numerics.configure()

# Each name is imported at first use, so that `import lfd` costs nothing.
_PUBLIC = {
    "run.train": ["train"],
    "run.stored": ["Run", "load_policy"],
    "run.verify": ["verify"],
    "run.compare": ["diff"],
    "run.scoring": ["evaluate", "watch"],
    "run.recording": ["collect"],
    "run.exporting": ["export"],
    "run.checkpointer": ["Checkpointer"],
    "agents.agent": ["Agent", "AgentSettings"],
    "datasets.episodes": ["Episodes"],
    "fields": ["setting"],
    "errors": [
        "Error",
        "BadInput",
        "Damaged",
        "Difference",
        "Diverged",
        "Interrupted",
        "Preempted",
        "StorageError",
        "TakenOver",
    ],
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lfd' has no attribute '{name}'")
    return getattr(importlib.import_module(f"lfd.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
