"""Declares a setting once, and turns what people type for it into a checked value."""

import dataclasses
import difflib
import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

from lfd import yamltext
from lfd.errors import BadInput

T = TypeVar("T")

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def setting(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    free: bool = False,
    code: bool = False,
) -> Any:
    """A field of a frozen settings dataclass.

    `low` and `high` are inclusive bounds. A `free` setting never changes training, so it may change on resume.
    A `code` setting may hold `module:name` or a Python callable, and is then never taken from a stored run.
    """
    metadata = {"help": help, "low": low, "high": high, "free": free, "code": code}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Field:
    """One declared setting."""

    name: str
    type: Any
    default: Any
    help: str = ""
    low: float | None = None
    high: float | None = None
    free: bool = False
    code: bool = False

    def parse(self, value: Any) -> Any:
        """`value` (text from a flag, or a Python or YAML value) as this field's type, within its bounds."""
        try:
            parsed = self._convert(value, self.type)
        except ValueError as error:
            if value is True:
                raise BadInput(f"{self.name} needs a value: {error}.") from None
            raise BadInput(f"{self.name} must be {error}, not {_brief(value)}.") from None
        for number in parsed if isinstance(parsed, tuple) else [parsed]:
            if not isinstance(number, numbers.Real):
                continue
            if self.low is not None and number < self.low:
                raise BadInput(f"{self.name} must be at least {self.low:g}, not {_brief(value)}.")
            if self.high is not None and float(number) > self.high:
                raise BadInput(f"{self.name} must be at most {self.high:g}, not {_brief(value)}.")
        return parsed

    def _convert(self, value: Any, kind: Any) -> Any:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin in (types.UnionType, typing.Union):
            if type(None) in arguments and (value is None or _word(value) in ("", "none", "null")):
                return None
            return self._convert(value, arguments[0])
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if kind is Any or (self.code and callable(value) and origin is not tuple):
            return value
        if origin is tuple:
            return tuple(self._convert(item, arguments[0]) for item in self._sequence(value))
        if origin is Literal:
            for choice in arguments:
                if _word(value) == choice.lower():
                    return choice
            raise ValueError(f"one of {', '.join(arguments)}")
        if dict in (origin, kind):
            mapping = yamltext.parse(value, self.name) if isinstance(value, str) else value
            if mapping is not None and not isinstance(mapping, Mapping):
                raise ValueError("a mapping such as '{name: value}'")
            if isinstance(value, str) and _has_joined_pair(mapping or {}):
                raise ValueError("a mapping such as '{name: value}', with a space after each colon")
            return dict(mapping or {})
        return _scalar(value, kind)

    def _sequence(self, value: Any) -> Iterable[Any]:
        if isinstance(value, str):
            text = value.strip()
            if text.startswith("[") and (isinstance(listed := yamltext.parse(text, self.name), list)):
                return listed
            return [item.strip() for item in text.strip("()").split(",") if item.strip()]
        if value is None:
            return ()
        return value if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


def _has_joined_pair(mapping: Mapping[Any, Any]) -> bool:
    """YAML reads `{size:3}` and `{size=3}` as one key with no value."""
    return any(item is None and (":" in str(key) or "=" in str(key)) for key, item in mapping.items())


def _word(value: Any) -> str | None:
    return str(value).strip().lower() if isinstance(value, str | numbers.Number) else None


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _scalar(value: Any, kind: type) -> Any:
    if kind is bool:
        word = (_word(value) or "").removesuffix(".0")
        if word not in _TRUTH:
            raise ValueError("true or false")
        return _TRUTH[word]
    if kind is str:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise ValueError("text")
        return str(value)
    wanted = "a whole number" if kind is int else "a number"
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(wanted) from None
    if isinstance(value, bool) or math.isnan(number) or (kind is int and not number.is_integer()):
        raise ValueError(wanted)
    if kind is int:  # through int() where possible: a float would round a large seed
        return int(value) if str(value).strip().lstrip("+-").isdecimal() else int(number)
    if math.isinf(number):
        raise ValueError("a finite number")
    return number


def declared(group: type) -> dict[str, Field]:
    """The settings of a dataclass, by name."""
    return _declared(group)


@functools.cache
def _declared(group: type) -> dict[str, Field]:
    hints = typing.get_type_hints(group)
    return {
        field.name: Field(
            field.name,
            hints[field.name],
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
            **field.metadata,
        )
        for field in dataclasses.fields(group)
    }


def negated(name: str) -> str:
    """The setting that absl's `--noNAME` turns off."""
    return name.removeprefix("no").lstrip("_")


def unknown(what: str, name: str, valid: Iterable[str]) -> BadInput:
    """The error for a name that does not exist, with the nearest one that does."""
    nearest = difflib.get_close_matches(str(name).lower(), list(valid), n=1, cutoff=0.5)
    return BadInput(f"Unknown {what} '{name}'." + (f" Did you mean '{nearest[0]}'?" if nearest else ""))


def build(group: type[T], values: Mapping[str, Any]) -> T:
    """An instance of the settings dataclass `group`, with each of `values` parsed and checked."""
    fields = declared(group)
    for name in values:
        if name not in fields:
            raise unknown("setting", name, fields)
    return group(**{name: fields[name].parse(value) for name, value in values.items()})
