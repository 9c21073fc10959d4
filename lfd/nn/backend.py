"""TensorFlow, imported at first use so that commands which only read settings or files start at once."""

import functools
import sys
from typing import Any

Tensor = Any


@functools.cache
def load() -> Any:
    # TensorFlow ends its import by loading Keras (and through it JAX, if installed), which doubles the time and
    # which it treats as optional. Hiding that one module leaves Keras to load when somebody uses it.
    eager_keras = "keras.src.optimizers"
    hidden = eager_keras not in sys.modules
    if hidden:
        sys.modules[eager_keras] = None  # type: ignore[assignment]
    try:
        import tensorflow
    finally:
        if hidden:
            del sys.modules[eager_keras]
    return tensorflow


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(load(), name)
        setattr(self, name, value)
        return value


tf: Any = _Lazy()
