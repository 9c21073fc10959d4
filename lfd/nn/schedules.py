"""A number that may change with the update count, written as ExORL writes it."""

import re

from lfd.errors import BadInput
from lfd.nn.backend import Tensor, tf


def parse(name: str, text: str) -> list[float]:
    """[a] for a number, [a, b, T] for `linear(a,b,T)`, [a, b, T1, c, T2] for `step_linear(a,b,T1,c,T2)`."""
    call = re.fullmatch(r"(linear|step_linear)\((.*)\)", text.strip().lower())
    try:
        numbers = [float(word) for word in (call[2] if call else text).split(",")]
    except ValueError:
        numbers = []
    expected = {"linear": 3, "step_linear": 5}[call[1]] if call else 1
    if len(numbers) != expected or not all(0 <= x < float("inf") for x in numbers) or 0 in numbers[2::2]:
        raise BadInput(f"{name} must be a number, linear(a,b,T) or step_linear(a,b,T1,c,T2), not '{text}'.")
    return numbers


def value(numbers: list[float], count: Tensor) -> Tensor | float:
    current = previous = numbers[0]
    start = 0.0
    for goal, steps in zip(numbers[1::2], numbers[2::2], strict=True):
        current += (goal - previous) * tf.clip_by_value((tf.cast(count, tf.float32) - start) / steps, 0.0, 1.0)
        previous, start = goal, start + steps
    return current
