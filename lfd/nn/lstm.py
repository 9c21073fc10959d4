"""An LSTM layer from a zero state, over time-major inputs that are already multiplied by the input kernel.

The gates lie along the last axis in the order input, forget, cell, output.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lfd.nn import initializers, layers
from lfd.nn.backend import Tensor, tf


def init_kernel(rng: np.random.Generator, units: int) -> np.ndarray:
    """The recurrent kernel (H, 4H), orthogonal for each gate."""
    return np.hstack([initializers.orthogonal(rng, units, units) for _ in range(4)]).astype(np.float32)


def _gates(sums: Tensor) -> list[Tensor]:
    def sigmoid(x: Tensor) -> Tensor:
        return 0.5 + 0.5 * tf.tanh(0.5 * x)

    enter, forget, candidate, show = tf.split(sums, 4, -1)
    return [sigmoid(enter), sigmoid(forget), tf.tanh(candidate), sigmoid(show)]


def _cell(sums: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    enter, forget, candidate, show = _gates(sums)
    memory = forget * memory + enter * candidate
    return show * tf.tanh(memory), memory


def unroll(kernel: Tensor, inputs: Tensor) -> Tensor:
    """Outputs (L, B, H) for inputs (L, B, 4H).

    The gradient is written out, so that both directions are loops and the kernel's is one large product.
    """
    (length, batch, _), units = inputs.shape, kernel.shape[0]
    zero = tf.zeros([batch, units])

    @tf.custom_gradient
    def run(kernel: Tensor, inputs: Tensor) -> Any:
        def forward(before: tuple[Tensor, ...], step: Tensor) -> tuple[Tensor, ...]:
            sums = step + layers.matmul(before[0], kernel)
            return *_cell(sums, before[1]), before[1], sums

        start = (zero, zero, zero, tf.zeros([batch, 4 * units]))
        outputs, memories, earlier, sums = tf.scan(forward, inputs, start)

        def gradient(d_outputs: Tensor) -> tuple[Tensor, Tensor]:
            flipped = layers.transposed(kernel)

            def backward(later: tuple[Tensor, ...], step: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
                d_output, memory, before, sums = step
                enter, forget, candidate, show = _gates(sums)
                d_output, squashed = d_output + later[0], tf.tanh(memory)
                d_memory = later[1] + d_output * show * (1 - squashed * squashed)
                parts = [
                    d_memory * candidate * enter * (1 - enter),
                    d_memory * before * forget * (1 - forget),
                    d_memory * enter * (1 - candidate * candidate),
                    d_output * squashed * show * (1 - show),
                ]
                d_sums = tf.concat(parts, -1)
                return layers.matmul(d_sums, flipped), d_memory * forget, d_sums

            d_sums = tf.scan(backward, (d_outputs, memories, earlier, sums), start[1:], reverse=True)[2]
            previous = tf.reshape(tf.concat([zero[None], outputs[:-1]], 0), [length * batch, units])
            return layers.matmul(layers.transposed(previous), tf.reshape(d_sums, [length * batch, -1])), d_sums

        return outputs, gradient

    return run(kernel, inputs)


def last_outputs(kernel: Tensor, inputs: Callable[[Tensor], Tensor], real: Tensor, last: int) -> Tensor:
    """The last outputs (last, B, H), with no gradient. `inputs(t)` is (B, 4H).

    The state stays zero through the steps at the start for which `real` (L, B) is false.
    """

    def step(state: tuple[Tensor, ...], t: Tensor) -> tuple[Tensor, ...]:
        stepped = _cell(inputs(t) + layers.matmul(state[0], kernel), state[1])
        return tuple(tf.where(tf.gather(real, t)[:, None], x, 0.0) for x in stepped)

    zero = tf.zeros([real.shape[1], kernel.shape[0]])
    return tf.scan(step, tf.range(real.shape[0]), (zero, zero))[0][-last:]
