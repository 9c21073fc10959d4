"""The process-wide settings that make arithmetic the same on every x86-64 CPU.

NumPy and TensorFlow read them from the environment when first loaded, so `import lfd` sets them.
"""

import os
import platform
import sys

VERSION = 1
"""Raised by any change that moves a golden digest. Runs stored under another value resume marked inexact."""

_X86 = platform.machine().lower() in ("x86_64", "amd64")
# The limit is for XLA's generated loops, whose sums follow the vector width. Its matrix products still use AVX-512.
_XLA_FLAGS = "--xla_cpu_enable_platform_dependent_math=false --xla_cpu_max_isa=AVX2"
_VARIABLES = {
    "numpy": {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR", "OPENBLAS_CORETYPE": "Haswell"},
    "tensorflow": {"TF_ENABLE_ONEDNN_OPTS": "0"},
}

loaded_too_early: list[str] = []
"""Libraries that were imported before their settings were in place."""


def configure() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise a large update's scratch memory goes back to the system, and is faulted in again, at every call.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    if not _X86:
        return
    for library, variables in _VARIABLES.items():
        if library in sys.modules and not variables.keys() <= os.environ.keys():
            loaded_too_early.append(library)
        for name, value in variables.items():
            os.environ.setdefault(name, value)
    if _XLA_FLAGS not in os.environ.get("XLA_FLAGS", ""):
        os.environ["XLA_FLAGS"] = f"{_XLA_FLAGS} {os.environ.get('XLA_FLAGS', '')}".strip()
