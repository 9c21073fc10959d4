"""The formats that hold a policy as a TensorFlow graph: SavedModel, TF-Agents' policy, and TFLite."""

import contextlib
import errno
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lfd import imports
from lfd.exports.portable import Portable
from lfd.nn.backend import Tensor, tf

Inputs = dict[str, Tensor]


def savedmodel(policy: Portable, path: Path) -> None:
    """`model(observation)` gives actions for a batch of any size; so does the serving signature."""
    act, names = _batched(policy), list(policy.inputs)
    specs = _specs(policy, None)
    model = tf.Module()
    model.__call__ = tf.function(lambda *arrays: act(dict(zip(names, arrays, strict=True))), specs, autograph=False)
    serve = tf.function(lambda *arrays: {"action": model.__call__(*arrays)}, specs, autograph=False)
    with _saving():
        tf.saved_model.save(model, str(path), signatures=serve)


def tflite(policy: Portable, path: Path) -> None:
    """One row a call, in float32, with built-in operators only."""
    act, names = _one_row(policy), list(policy.inputs)
    model = tf.Module()
    model.act = tf.function(
        lambda *arrays: {"action": act(dict(zip(names, arrays, strict=True)))}, _specs(policy, 1), autograph=False
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.act.get_concrete_function()], model)
    with contextlib.redirect_stdout(io.StringIO()):
        path.write_bytes(converter.convert())


def tf_agents(policy: Portable, path: Path) -> None:
    """What TF-Agents' own PolicySaver writes. From pixels, a time step's observation is a dict of the inputs."""
    imports.require("tf_keras", "tf-agents")
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # TF-Agents does not import with Keras 3
    library = imports.require("tf_agents", "tf-agents")
    act, trajectories = _batched(policy), library.trajectories
    specs = {name: tf.TensorSpec(*spec, name=name) for name, spec in policy.inputs.items()}
    pixels = "frames" in specs

    class Greedy(library.policies.TFPolicy):  # type: ignore[name-defined]
        def _distribution(self, time_step: Any, policy_state: Any) -> Any:
            import tensorflow_probability

            action = act(time_step.observation if pixels else {"observation": time_step.observation})
            return trajectories.PolicyStep(tensorflow_probability.distributions.Deterministic(action), policy_state)

    greedy = Greedy(
        trajectories.time_step_spec(specs if pixels else specs["observation"]),
        library.specs.BoundedTensorSpec(policy.low.shape, tf.float32, policy.low, policy.high, "action"),
    )
    step = tf.Variable(policy.step, dtype=tf.int64, trainable=False)
    saver = library.policies.PolicySaver(greedy, train_step=step)
    with _saving():
        saver.save(str(path))


@contextlib.contextmanager
def _saving() -> Iterator[None]:
    """TensorFlow reports a failed write with errors of its own."""
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(errno.EIO, error.message.partition("\n")[0].rpartition("; ")[2]) from error


def _specs(policy: Portable, rows: int | None) -> list[Any]:
    return [tf.TensorSpec([rows, *shape], dtype, name) for name, (shape, dtype) in policy.inputs.items()]


def _one_row(policy: Portable) -> Callable[[Inputs], Tensor]:
    """The policy for a batch of one, without the custom gradients that only lfd could load."""
    names = list(policy.inputs)
    traced = tf.function(lambda *arrays: policy.act(**dict(zip(names, arrays, strict=True))), autograph=False)
    function = traced.get_concrete_function(*_specs(policy, 1))
    graph = function.graph.as_graph_def()
    for node in graph.node:
        node.attr.pop("_gradient_op_type", None)

    def act(inputs: Inputs) -> Tensor:
        given = {slot.name: inputs[name] for slot, name in zip(function.inputs, names, strict=True)}
        return tf.graph_util.import_graph_def(graph, given, [function.outputs[0].name])[0]

    return act


def _batched(policy: Portable) -> Callable[[Inputs], Tensor]:
    """An agent may rely on static shapes, so it is traced for one row and TensorFlow adds the batch axis."""
    act = _one_row(policy)
    return lambda inputs: tf.vectorized_map(lambda row: act({name: x[None] for name, x in row.items()})[0], inputs)
