"""Nested dicts, lists and tuples of arrays: the shape of all state."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

Tree = Any


def items(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields ("a/0/w", leaf), dict keys sorted, so the order never depends on how a tree was built."""
    if isinstance(tree, dict):
        for name in sorted(tree):
            yield from items(tree[name], f"{prefix}{name}/")
    elif isinstance(tree, list | tuple):
        for index, child in enumerate(tree):
            yield from items(child, f"{prefix}{index}/")
    else:
        yield prefix[:-1], tree


def leaves(tree: Tree) -> list[Any]:
    """The leaves in the order of `items`."""
    return [leaf for _, leaf in items(tree)]


def map(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Applies `function` to matching leaves, in the order of `items`."""
    if isinstance(tree, dict):
        return {name: map(function, tree[name], *(other[name] for other in others)) for name in sorted(tree)}
    if isinstance(tree, list | tuple):
        return type(tree)([map(function, *children) for children in zip(tree, *others, strict=True)])
    return function(tree, *others)


def unflatten(like: Tree, values: Iterable[Any]) -> Tree:
    """The inverse of `leaves`."""
    remaining = iter(values)
    return map(lambda _: next(remaining), like)
