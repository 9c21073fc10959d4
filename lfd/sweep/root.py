"""The folder or bucket that holds a sweep's runs: which runs they are, and how each stands."""

import json
from collections.abc import Sequence
from typing import Any

from lfd.checkpoint import log, records
from lfd.checkpoint.stores import Store, delete_all, open_store, overlapped
from lfd.errors import BadInput, Damaged
from lfd.run.stored import READ_PATIENCE, Run

MANIFEST = "sweep.json"
_FAILURES = "_failed/"  # no member's name starts with an underscore

_NOT_STARTED = {
    **dict.fromkeys(["training_steps", "digest", "last_commit_time", "eval_return"]),
    **{"step": 0, "finished": False, "diverged": False, "restarts": 0, "exact": True},
}


def location_of(root: str, name: str) -> str:
    return f"{root.rstrip('/')}/{name}"


def register(root: str, names: Sequence[str]) -> None:
    """Marks `root` as holding these members, beside any earlier ones that have begun."""
    store = open_store(root)
    if records.numbers(store):
        raise BadInput(f"root {root} is itself a run. Give the sweep a folder of its own.")
    begun, known = set(_folders(store)), _names(store) or []
    wanted = list(dict.fromkeys([*names, *(name for name in known if name in begun)]))
    content = json.dumps({"members": wanted}, indent=1).encode()
    if content != _get(store, MANIFEST):  # every task of an array comes here, and only the first need write
        store.put(MANIFEST, content)


def record_failure(root: str, name: str, message: str) -> None:
    """Keeps why a member failed, for `lfd status`."""
    open_store(root, READ_PATIENCE).put(_FAILURES + name, message.encode(errors="replace"))


def forget_failures(root: str, names: Sequence[str]) -> None:
    store = open_store(root)
    delete_all(store, {_FAILURES + name for name in names}.intersection(store.list(_FAILURES)))


def members(location: str) -> list[str] | None:
    """The locations of the runs that have a checkpoint, or None if this is not a sweep's root."""
    found = statuses(location)
    return None if found is None else [location_of(location, name) for name in found if found[name]["digest"]]


def statuses(location: str) -> dict[str, dict[str, Any]] | None:
    """Each member's status by name, with its `state` and `error`; or None if this is not a sweep's root."""
    store = open_store(location, READ_PATIENCE)
    names = _names(store)
    if names is None:
        return None
    begun, failed = set(_folders(store)), set(store.list(_FAILURES))

    def status(name: str) -> dict[str, Any]:
        facts, state = _NOT_STARTED, "waiting"
        error = (_get(store, _FAILURES + name) or b"").decode(errors="replace") if _FAILURES + name in failed else None
        try:
            if name in begun and log.look((run := Run(location_of(location, name))).store):
                facts = run.status()
                state = "finished" if facts["finished"] else "unfinished"
        except (BadInput, Damaged) as problem:
            error = str(problem)
        return facts | {"state": "diverged" if facts["diverged"] else "failed" if error else state, "error": error}

    return dict(zip(names, overlapped(store, status, names), strict=True))


def table(members: dict[str, dict[str, Any]]) -> str:
    """One line a member, then the totals, then the last line of each failure."""
    rows = [("run", "state", "step", "eval return", "restarts", "exact", "digest")]
    for name, one in members.items():
        step = "-" if one["training_steps"] is None else f"{one['step']}/{one['training_steps']}"
        score = "-" if one["eval_return"] is None else f"{one['eval_return']:.1f}"
        exact = "yes" if one["exact"] else "no"
        rows.append((name, one["state"], step, score, str(one["restarts"]), exact, (one["digest"] or "-")[:12]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    states = [one["state"] for one in members.values()]
    lines += ["", ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states)))]
    lines += [f"{name}: {one['error'].splitlines()[-1]}" for name, one in members.items() if one["error"]]
    return "\n".join(lines)


def _get(store: Store, name: str) -> bytes | None:
    try:
        return store.get(name)
    except FileNotFoundError:
        return None


def _folders(store: Store) -> list[str]:
    return [entry[:-1] for entry in store.entries() if entry.endswith("/") and entry[0] not in "._"]


def _names(store: Store) -> list[str] | None:
    content = _get(store, MANIFEST)
    if content is None:
        return None
    try:
        return [name for name in json.loads(content)["members"] if "/" not in name and not name.startswith(".")]
    except (ValueError, LookupError, TypeError, AttributeError):  # torn by a kill; the next start writes it again
        return _folders(store)
