"""Initial weights for one dense layer, as NumPy arrays that are the same on every machine."""

import math
from typing import Literal

import numpy as np

Scheme = Literal["glorot", "orthogonal", "orthogonal_relu", "fan_in", "edac", "lecun"]


def dense(
    rng: np.random.Generator, scheme: Scheme, inputs: int, outputs: int, last: bool = False
) -> dict[str, np.ndarray]:
    """A kernel `w` (inputs, outputs) and a bias `b` (outputs,)."""
    shape = (inputs, outputs)
    bias = np.zeros(outputs)
    if scheme == "glorot":
        kernel = math.sqrt(6 / (inputs + outputs)) * rng.uniform(-1, 1, shape)
    elif scheme in ("orthogonal", "orthogonal_relu"):
        kernel = orthogonal(rng, inputs, outputs) * (1 if scheme == "orthogonal" else math.sqrt(2))
    elif scheme == "lecun":
        kernel = rng.standard_normal(shape)
        while (outside := np.abs(kernel) > 2).any():
            kernel[outside] = rng.standard_normal(outside.sum())
        kernel /= 0.8796256610342398 * math.sqrt(inputs)  # the deviation of a normal truncated at 2
    else:
        bound = 1 / math.sqrt(inputs) if scheme == "fan_in" else 0.003 if last else 1 / math.sqrt(outputs)
        kernel, bias = bound * rng.uniform(-1, 1, shape), bound * rng.uniform(-1, 1, outputs)
        if scheme == "edac" and not last:
            bias[:] = 0.1
    return {"w": kernel.astype(np.float32), "b": bias.astype(np.float32)}


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """A random matrix whose rows or columns, whichever are fewer, are orthonormal.

    LAPACK's QR rounds differently on each CPU. This is Gram-Schmidt on unit vectors held as multiples of 2^-26,
    whose products sum exactly in float64, in any order.
    """

    def snap(x: np.ndarray) -> np.ndarray:
        return np.rint(x * 2.0**26) * 2.0**-26

    basis = rng.standard_normal((min(rows, columns), max(rows, columns)))
    for index, vector in enumerate(basis):
        done = basis[:index]
        vector = snap(vector / math.sqrt(math.fsum(vector * vector)))
        for _ in range(2):  # the second pass removes what rounding left of the first
            vector = snap(vector - snap(done @ vector) @ done)
            vector = snap(vector / math.sqrt(vector @ vector))
        basis[index] = vector
    return basis if rows < columns else basis.T.copy()
