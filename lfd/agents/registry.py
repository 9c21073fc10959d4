"""Every algorithm, by the name that `--algo` takes."""

import importlib
from typing import Any

from lfd import fields, imports
from lfd.agents.agent import Agent
from lfd.errors import BadInput

ALGORITHMS = {
    "ddpg": "agents.td3:DDPG",
    "td3": "agents.td3:TD3",
    "sac": "agents.sac:SAC",
    "drq": "agents.sac:DrQ",
    "dac": "agents.dac:DAC",
    "rlpd": "agents.sac:RLPD",
    "bc": "agents.bc:BC",
    "td3_bc": "agents.td3:TD3BC",
    "crr": "agents.crr:CRR",
    "cql": "agents.cql:CQL",
    "iql": "agents.iql:IQL",
    "riql": "agents.riql:RIQL",
    "tracer": "agents.tracer:TRACER",
    "edac": "agents.edac:EDAC",
    "reward_mr": "preferences.markovian:Markovian",
    "reward_nmr": "preferences.recurrent:Recurrent",
    "reward_pt": "preferences.transformer:Transformer",
}


def spelled(algo: Any) -> Any:
    """A built-in name as the registry spells it: `TD3+BC` is `td3_bc`."""
    built_in = isinstance(algo, str) and ":" not in algo
    return algo.strip().lower().replace("+", "_").replace("-", "_") if built_in else algo


def find(algo: Any) -> type[Agent]:
    """The class for a built-in name, for the user's `module:name`, or the class itself."""
    if isinstance(algo, str) and ":" not in algo:
        if algo not in ALGORITHMS:
            raise BadInput(f"{fields.unknown('algo', algo, ALGORITHMS)} The algorithms: {', '.join(ALGORITHMS)}.")
        module, name = ALGORITHMS[algo].split(":")
        return getattr(importlib.import_module(f"lfd.{module}"), name)
    found = imports.resolve(algo).object
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise BadInput(f"algo {algo} is not a subclass of lfd.Agent.")
    return found
