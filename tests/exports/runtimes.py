"""Loads exports in their own runtimes, in a process where lfd cannot be imported."""

import subprocess
import sys

import numpy as np

import lfd
from tests import manual
from tests.running import command

NUMPY = next(block for block in manual.blocks("exports.md") if "def act(" in block)
LOADERS = {
    "savedmodel": """
import tensorflow as tf
def run(path, inputs):
    model = tf.saved_model.load(path)
    served = model.signatures["serving_default"](**{name: tf.constant(x) for name, x in inputs.items()})["action"]
    assert np.array_equal(served, model(*inputs.values()))
    assert np.allclose(served[:1], model(*(x[:1] for x in inputs.values())), atol=1e-5)
    return served
""",
    "tflite": """
import importlib.util
if importlib.util.find_spec("ai_edge_litert"):
    from ai_edge_litert.interpreter import Interpreter
else:
    from tensorflow.lite.python.interpreter import Interpreter
def run(path, inputs):
    act = Interpreter(path).get_signature_runner()
    return [act(**{name: x[i : i + 1] for name, x in inputs.items()})["action"][0] for i in range(ROWS)]
""",
    "tf_agents": """
from tf_agents.policies.py_tf_eager_policy import SavedModelPyTFEagerPolicy
from tf_agents.trajectories import StepType, TimeStep
def run(path, inputs):
    policy = SavedModelPyTFEagerPolicy(path, load_specs_from_pbtxt=True)
    assert policy.get_train_step() > 0
    rows = [{name: x[i] for name, x in inputs.items()} for i in range(ROWS)]
    rows = rows if "frames" in inputs else [row["observation"] for row in rows]
    return [policy.action(TimeStep(StepType.MID, np.float32(0), np.float32(1), row)).action for row in rows]
""",
    "npz": NUMPY
    + """
def run(path, inputs):
    assert "tensorflow" not in sys.modules
    return act(dict(np.load(path)), inputs["observation"])
""",
    "orbax": NUMPY
    + """
import orbax.checkpoint as ocp
def run(path, inputs):
    tree = ocp.StandardCheckpointer().restore(path)
    layers = {f"layers/{i}/{name}": x for i, layer in enumerate(tree["layers"]) for name, x in layer.items()}
    return act(tree | layers, inputs["observation"])
""",
}
ROWS = 5


def case(run, path, format, **settings):
    """Exports `run`, and gives (path, inputs, the actions that lfd itself takes)."""
    shapes = lfd.export(run, path, format=format, **settings)["inputs"]
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.integers(256, size=(ROWS, *shape), dtype=np.uint8)
        if name == "frames"
        else rng.normal(size=(ROWS, *shape)).astype(np.float32)
        for name, shape in shapes.items()
    }
    expected = lfd.Run(run).policy()(inputs.get("observation", np.zeros((ROWS, 0))), inputs.get("frames"))
    assert np.ptp(expected, axis=0).min() > 1e-3
    return path, inputs, expected


def assert_same_actions(format, cases):
    for path, inputs, _ in cases:
        np.savez(f"{path}.inputs.npz", **inputs)
    program = f"import sys\nsys.modules['lfd'] = None\nimport numpy as np\nROWS = {ROWS}\n{LOADERS[format]}"
    program += "for path in sys.argv[1:]:\n    np.save(path + '.npy', run(path, dict(np.load(path + '.inputs.npz'))))"
    paths = [str(path) for path, _, _ in cases]
    result = subprocess.run([sys.executable, "-I", "-c", program, *paths], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "custom gradient" not in result.stderr
    for path, _, expected in cases:
        np.testing.assert_allclose(np.load(f"{path}.npy"), expected, atol=2e-5, err_msg=str(path))


def assert_no_room(run, format, folder):
    """A limit on the size of files stands in for a full disk."""
    words = ["export", run, f"--format={format}", f"--out={folder / 'policy'}"]
    errors = command(*words, before=["prlimit", "--fsize=300"], env={"PYTHONDONTWRITEBYTECODE": "1"}, status=74)[1]
    assert "File too large" in errors.splitlines()[-1] and not list(folder.iterdir())
