"""Reads the YAML (and so JSON) that people write: settings files, sweep files and mappings in flags."""

import os
from pathlib import Path
from typing import Any

from lfd.errors import BadInput

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32


def parse(text: str | bytes, source: str) -> Any:
    """Plain data from YAML 1.2, in which `1e6` is a number and a repeated key is an error."""
    from ruamel.yaml import YAML, YAMLError

    try:
        data = YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise BadInput(f"{where} is not valid YAML: {getattr(error, 'problem', None) or error}") from None
    except (RecursionError, ValueError) as error:
        raise BadInput(f"{source} is not valid YAML: {error}") from None
    _check_size(data, source)
    return data


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The mapping in a YAML file."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    data = parse(content, str(path))
    if data is not None and not isinstance(data, dict):
        raise BadInput(f"{path} must hold 'name: value' lines.")
    return data or {}


def _check_size(data: Any, source: str) -> None:
    """Aliases let a tiny file expand without bound, so count values as they expand."""
    pending, count = [(data, 0)], 0
    while pending:
        value, depth = pending.pop()
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise BadInput(f"{source} holds more than {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
        if isinstance(value, dict | list):
            pending += [(child, depth + 1) for child in (value.values() if isinstance(value, dict) else value)]
