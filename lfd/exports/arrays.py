"""The formats that hold a policy as arrays: NumPy's npz, and Orbax."""

import logging
import os
import re
from pathlib import Path

import numpy as np

from lfd import imports, tree
from lfd.exports.portable import Portable
from lfd.nn import networks
from lfd.nn.backend import tf
from lfd.tree import Tree

_PROBES = 64


def npz(policy: Portable, path: Path) -> None:
    """Each array under its path in the tree, such as `layers/0/w`."""
    with path.open("wb") as file:  # given a name, NumPy would add a suffix
        np.savez(file, allow_pickle=False, **dict(tree.items(_tree(policy))))


def orbax(policy: Portable, path: Path) -> None:
    """A checkpoint of Orbax's StandardCheckpointer."""
    try:
        with imports.require("orbax.checkpoint", "orbax").StandardCheckpointer() as checkpointer:
            checkpointer.save(path.absolute(), _tree(policy))
    except ValueError as error:  # how TensorStore reports a failed write
        if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1]))) from error


def _tree(policy: Portable) -> Tree:
    arrays: Tree = {"step": policy.step, "action_low": policy.low, "action_high": policy.high}
    if policy.mean.size:
        arrays |= {"observation_mean": policy.mean, "observation_scale": policy.scale}
    if layers := _layers(policy):
        arrays["layers"] = layers
    else:
        arrays["policy"] = policy.policy
        logging.getLogger("lfd").warning(
            "This policy is not a plain stack of layers, so the export holds its weights without a way to run them. "
            "The savedmodel and tflite formats run any policy."
        )
    if policy.learner is not None:
        arrays["learner"] = policy.learner
    return tree.map(np.asarray, arrays)


def _layers(policy: Portable) -> list[Tree] | None:
    """The policy as layers that `_run` applies, or None if it is anything else.

    Only `act` knows what an agent does with its actor's outputs, so each reading is tried against it.
    """
    actor = getattr(getattr(policy.agent, "learner", policy.agent), "actor", None)
    params = policy.policy.get("net") if isinstance(policy.policy, dict) else policy.policy
    if not isinstance(actor, networks.MLP) or not isinstance(params, list) or "frames" in policy.inputs:
        return None
    layers: list[Tree] = [dict(layer) | {"tanh": actor.activation == "tanh"} for layer in params]
    for layer in layers:
        if "scale" in layer:
            layer |= {"epsilon": np.float32(1e-6)}
    if actor.norm == "first" and actor.hidden:
        layers[0] |= {"tanh": True, "epsilon": np.float32(1e-5)}
    layers[0]["w"] = layers[0]["w"][: policy.mean.size]  # further inputs are 0 when acting
    last = layers[-1]
    last |= {name: last[name][..., : policy.low.size] for name in ("w", "b")}  # the rest are for exploring
    if actor.unit_features:
        last["unit_input"] = True
    # Small inputs too, in case every output saturates at the usual size.
    inputs = (
        np.random.default_rng(0).normal(size=(_PROBES, policy.mean.size)) * np.geomspace(0.01, 10, _PROBES)[:, None]
    )
    inputs = inputs.astype(np.float32)
    weights = tree.map(tf.constant, policy.policy)
    wanted = np.concatenate([policy.agent.act(weights, tf.constant(row[None]), None) for row in inputs]).clip(-1, 1)
    errors = {
        tanh: np.abs(_run([*layers[:-1], last | {"tanh": tanh}], inputs) - wanted).max() for tanh in (True, False)
    }
    last["tanh"] = min(errors, key=errors.__getitem__)
    return layers if errors[last["tanh"]] < 1e-3 else None


def _run(layers: list[Tree], x: np.ndarray) -> np.ndarray:
    for layer in layers:
        if "unit_input" in layer:
            x = x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-20)
        x = x @ layer["w"] + layer["b"]
        if "scale" in layer:
            x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + layer["epsilon"])
            x = x * layer["scale"] + layer["offset"]
        x = np.tanh(x) if layer["tanh"] else x.clip(-1, 1) if layer is layers[-1] else np.maximum(x, 0)
    return x
