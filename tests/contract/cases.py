"""Every case of the contract: a name, and a function from the `data` fixture to settings."""

import importlib
from pathlib import Path

CASES = {
    name: case
    for path in sorted(Path(__file__).parent.glob("*_cases.py"))
    for name, case in importlib.import_module(f"tests.contract.{path.stem}").CASES.items()
}
