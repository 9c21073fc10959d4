"""Speed against peers, and learning results. Each module runs as `python -m benchmarks.NAME`."""

import lfd  # noqa: F401  (before NumPy and TensorFlow)
