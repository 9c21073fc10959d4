"""Loads the code that a setting names, and identifies it so that a change is noticed on resume."""

import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from lfd import fields
from lfd.errors import BadInput

_REFERENCE = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")


@dataclasses.dataclass(frozen=True)
class Resolved:
    """A piece of the user's code, with the name and the hash that a run stores for it."""

    object: Any
    name: str
    source_hash: str


def is_reference(value: Any) -> bool:
    """Whether `value` is text of the form `module:name` or `path/file.py:name`."""
    return isinstance(value, str) and _REFERENCE.fullmatch(value.strip()) is not None


def resolve(reference: Any) -> Resolved:
    """The object behind `module:name`, `path/file.py:name` or a Python callable."""
    if callable(reference):
        return Resolved(reference, name_of(reference), _hash("\n".join(_describe(reference, set())).encode()))
    match = _REFERENCE.fullmatch(reference.strip()) if isinstance(reference, str) else None
    if match is None:
        raise BadInput(f"Expected module:name or path/file.py:name, not {reference!r}.")
    found = module = load_module(match["module"])
    for part in match["name"].split("."):
        try:
            found = getattr(found, part)
        except AttributeError:
            public = [name for name in dir(found) if not name.startswith("_")]
            raise fields.unknown(f"name in {match['module']}:", part, public) from None
    return Resolved(found, match[0], source_hash(module))


def load_module(name: str) -> ModuleType:
    """Imports a dotted name or a `.py` file. The working directory is searched after the installed packages."""
    _search(os.getcwd())
    try:
        return _load_file(Path(name).expanduser().resolve()) if name.endswith(".py") else importlib.import_module(name)
    except BadInput:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise BadInput(f"No module '{name}' is installed or in {os.getcwd()}.") from None
        raise BadInput(f"Importing {name} failed: {type(error).__name__}: {error}") from error


def source_hash(module: ModuleType) -> str:
    """A hash of the module's file, the same with either kind of line ending."""
    path = getattr(module, "__file__", None)
    found = path is not None and os.path.isfile(path)
    return _hash(Path(str(path)).read_bytes().replace(b"\r\n", b"\n") if found else module.__name__.encode())


def name_of(function: Any) -> str:
    """`module:qualified.name` of a callable: the same in every process, unlike its `repr`."""
    if isinstance(function, functools.partial):
        return name_of(function.func)
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def require(module: str, extra: str) -> ModuleType:
    """Imports a module that one of lfd's extras installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise BadInput(
            f"This needs the package '{error.name}', which is not installed. "
            f'In the lfd checkout, run: pip install ".[{extra}]"'
        ) from None


def _search(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise BadInput(f"There is no file {path}.")
    name = f"{path.stem}_{_hash(os.fsencode(path))[:8]}"  # two folders may each hold an env.py
    if name not in sys.modules:
        _search(str(path.parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    """Text that changes when what a callable does changes, and holds no address or line number.

    Code in a module is described by the module's file. Code in a script or notebook is described by itself and by
    what it refers to, so that editing `training_steps` beside it is not a change. Mutable values are left out.
    """
    if value is None or isinstance(value, str | bytes | int | float):
        yield repr(value)
    elif isinstance(value, tuple | frozenset):
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _describe(item, seen)
    elif isinstance(value, CodeType):
        yield from _describe((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, functools.partial):
        yield from _describe((value.func, value.args, tuple(sorted(value.keywords.items()))), seen)
    elif callable(value) and id(value) not in seen:
        seen.add(id(value))
        yield from _describe(_ingredients(getattr(value, "__func__", value)), seen)


def _ingredients(function: Any) -> tuple[Any, ...]:
    if not hasattr(function, "__qualname__"):
        return (type(function),)
    module = sys.modules.get(function.__module__)
    in_file = module is not None and function.__module__ != "__main__"
    own: tuple[Any, ...] = (function.__qualname__, source_hash(module) if module and in_file else None)
    if inspect.isfunction(function):
        own += (function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ()))
        if not in_file or function.__name__ == "<lambda>":  # lambdas in one file share a name
            used = [function.__globals__.get(name) for name in function.__code__.co_names]
            own += (function.__code__, *(item for item in used if not in_file and _is_local(item, function)))
    elif inspect.isclass(function) and not in_file:
        members = [item for name, item in sorted(vars(function).items()) if name != "__firstlineno__"]
        own += tuple(item for item in (*members, *function.__bases__) if _is_local(item, function))
    return own


def _is_local(value: Any, beside: Any) -> bool:
    return not callable(value) or getattr(value, "__module__", None) == beside.__module__
