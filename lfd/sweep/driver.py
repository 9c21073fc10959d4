"""Brings every member of a sweep to its end, going on from whatever the root already holds."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence

from lfd import errors
from lfd.checkpoint import log
from lfd.checkpoint.stores import open_store, overlapped
from lfd.envs import settings as envs
from lfd.preemption.stop import Stop
from lfd.run import train, views
from lfd.sweep import cluster, local, process, root
from lfd.sweep.plan import Member, Sweep, blaming
from lfd.sweep.process import Outcome

logger = logging.getLogger("lfd")


def run(sweep: Sweep, address: str | None = None, parallel: int | None = None) -> dict[str, Outcome]:
    """Runs what is unfinished, here or on the Ray cluster at `address`, and returns the failures by name.

    Raises BadInput before any run starts, and Preempted after a signal, once every run has committed.
    """
    done = list(overlapped(open_store(sweep.root), _is_done, sweep.members))
    pending = [member for member, finished in zip(sweep.members, done, strict=True) if not finished]
    stop = Stop()
    outcomes: Iterator[tuple[Member, Outcome]] = iter(())
    if pending and address:
        outcomes = cluster.run(cluster.connect(address), sweep, pending, stop)
    elif pending:
        _check_inputs(pending)
        outcomes = local.run(pending, local.shares(sweep, pending, parallel), stop)
    root.register(sweep.root, [member.name for member in sweep.members])
    root.forget_failures(sweep.root, [member.name for member in sweep.members])
    failures, ended = {}, len(sweep.members) - len(pending)
    for member, outcome in outcomes:
        if outcome.status == process.PREEMPTED:
            continue
        ended += 1
        verdict = "Failed" if outcome.status else "Finished"
        logger.info("[%s] %s. %d of %d have ended.", member.name, verdict, ended, len(sweep.members))
        if outcome.status:
            failures[member.name] = outcome
            _record(sweep, member, outcome)
    if ended < len(sweep.members):
        raise stop.error()
    return failures


def run_one(sweep: Sweep, member: Member, trainer: Callable[[dict], object]) -> None:
    """Calls `trainer(settings)` in this process, so that a scheduler's signals and the exit status are the run's."""
    root.register(sweep.root, [one.name for one in sweep.members])
    root.forget_failures(sweep.root, [member.name])
    try:
        trainer({"threads": sweep.cpus or 0} | member.settings)
    except errors.Preempted:
        raise
    except Exception as error:
        known = isinstance(error, errors.Error)
        _record(sweep, member, Outcome(getattr(error, "status", 1), str(error) if known else repr(error)))
        raise


def _record(sweep: Sweep, member: Member, outcome: Outcome) -> None:
    if outcome.status != errors.TakenOver.status:  # that run is alive, in other hands
        with contextlib.suppress(errors.StorageError):
            root.record_failure(sweep.root, member.name, outcome.message)


def _is_done(member: Member) -> bool:
    """Refuses settings that are not those with which the run began."""
    store = open_store(member.location)
    try:
        with blaming(f"run {member.name}"):
            record = log.look(store)
            if record is None:
                return False
            settings = train.resolve(member.settings, record)
    except errors.Damaged:  # its own process will report that, and the others go on
        return False
    if settings.expect_digest is not None or not train.is_done(store, record, settings):
        return False
    views.repair(store, record)
    return True


def _check_inputs(members: Sequence[Member]) -> None:
    """Finds a misspelt environment or dataset now, not when its turn comes hours later."""
    from lfd.datasets import names
    from lfd.envs import make

    seen = set()
    for member in members:
        env, kwargs, dataset = map(member.settings.get, ("env", "env_kwargs", "dataset"))
        if env and not envs.imports_code(env) and (key := repr((env, kwargs))) not in seen:
            seen.add(key)
            with blaming(f"run {member.name}: env"):
                make.make(envs.EnvSettings(env=env, env_kwargs=kwargs or {})).close()
        by_name = isinstance(dataset, str) and "://" not in dataset and not os.path.exists(os.path.expanduser(dataset))
        if by_name and not member.settings.get("download"):
            with blaming(f"run {member.name}: dataset"):
                if not names.binary_adroit(str(dataset), include_bc=False):
                    names.locate(str(dataset), download=False, mirror=None)
