"""One start of a run: build, claim, restore, then loop until the end or a stop."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from lfd import imports, numerics
from lfd.checkpoint import log
from lfd.checkpoint.stores import Store
from lfd.checkpoint.writer import Writer
from lfd.envs import generators, restorable
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput, Damaged, Diverged, Preempted
from lfd.preemption.stop import Stop
from lfd.run import branch, exactness, header
from lfd.run.job import Job
from lfd.run.loop import Loop, interruptibly
from lfd.run.metrics import Row
from lfd.run.progress import Progress
from lfd.run.saver import Saver
from lfd.run.settings import Settings
from lfd.run.stored import Run

logger = logging.getLogger("lfd")

Json = dict[str, Any]

observers: list[Callable[[Loop], None]] = []
"""Called after every piece of work. `verify` and the tests use this to choose a moment to stop at."""


@contextlib.contextmanager
def open_job(settings: Settings, stop: Stop, record: log.Record | None = None) -> Iterator[Job]:
    """A job whose environments are closed afterwards, and which leaves the global generators as it found them."""

    def check() -> None:
        if stop.requested:
            raise stop.error()

    with contextlib.ExitStack() as closing:
        job = Job(settings, check, closing, record)
        closing.enter_context(generators.preserved())
        yield job


def run(
    store: Store,
    settings: Settings,
    record: log.Record | None,
    stop: Stop,
    listening: contextlib.AbstractContextManager,
    until: tuple[int, int] | None,
) -> None:
    code = settings.code_hashes()
    callbacks = [imports.resolve(callback).object for callback in settings.callbacks]
    with open_job(settings, stop, record) as job:
        header.to_claim(job, code, record)  # refusals come before the compile
        mirror = _mirror(job.settings, store)
        _warn_of_limits(job)
        machine = {"rendering": exactness.rendering(job)} | interruptibly(lambda: exactness.machine(job), job.check)
        loop, info, reason = Loop(job), None, None
        branching = bool(settings.init_from and not (record and record.latest))
        if branching:
            loop, info, reason = branch.start_from(Run(settings.init_from), loop)
        elif settings.require_exact and record:  # find out before anything is written
            for checkpoint in reversed(record.newest):
                with contextlib.suppress(Damaged):
                    info, reason = checkpoint.info, loop.load(log.contents(store, checkpoint))
                    break
        _inexact(settings, info, machine, reason, loop.step)
        job.check()

        def decide(found: log.Record | None) -> Json | None:
            return None if found and header.is_done(store, found, settings) else header.to_claim(job, code, found)

        writer = Writer.claim(store, decide)
        if writer is None:
            return
        if restored := writer.restore(lambda checkpoint, contents: (checkpoint.info, loop.load(contents))):
            info, reason = restored
            logger.info("Resuming %s at step %d.", store.location, loop.step)
        inexact = _inexact(settings, info, machine, reason, loop.step)
        if inexact:
            logger.warning("This run is not exact from step %d: %s.", inexact["step"], inexact["reason"])
            if restored and not restored[0]["inexact"]:
                writer.keep_restored()
        loop.logbook.restarts = writer.record.header["restarts"]
        job.references = writer.record.header["references"]  # they came with the dataset's name, which may change
        with listening, mirror as on_commit:
            saver = Saver(loop, writer, {"machine": machine, "inexact": inexact}, on_commit)
            if branching:
                saver.save(keep=True)
            _train(loop, saver, stop, callbacks, until)


def _train(loop: Loop, saver: Saver, stop: Stop, callbacks: list[Callable], until: tuple[int, int] | None) -> None:
    settings, end = loop.settings, loop.settings.end_step
    progress = Progress(loop.step, settings.last_step, settings.progress)

    def on_row(row: Row) -> None:
        progress.row(row)
        with generators.preserved():
            for callback in callbacks:
                callback(dict(row))

    loop.logbook.on_row, loop.logbook.on_file = on_row, saver.write_file
    most_updates = until[1] if until else float("inf")
    try:
        while not ((loop.step >= end or loop.stopped_early) and loop.settled) and (loop.step, loop.updates) != until:
            loop.job.check()
            loop.advance(min(end, saver.next_step()), most_updates)
            if stop.take_save_request():
                saver.save()
            if loop.step < end or not loop.settled:  # the end is committed below
                saver.save_if_due()
            progress.at(loop.step)
            for observer in observers:
                observer(loop)
        saver.save()
    except Preempted:
        saver.save()
        raise
    except Diverged as error:
        saver.save(diverged=str(error))
        raise
    finally:
        progress.close()
        saver.finish()


def _inexact(settings: Settings, info: Json | None, machine: Json, episode: str | None, step: int) -> Json | None:
    """From which step, and why, a run that goes on from a checkpoint with this `info` is not exact."""
    if info is None:
        return None
    reason = "; ".join(filter(None, [info["machine"] and exactness.difference(info["machine"], machine), episode]))
    if settings.require_exact and (reason or info["inexact"]):
        raise BadInput(f"require_exact: this run cannot stay exact: {reason or info['inexact']['reason']}.")
    if reason and info["inexact"]:
        logger.warning("Another break in exactness, at step %d: %s.", step, reason)
    return info["inexact"] or ({"step": step, "reason": reason} if reason else None)


def _warn_of_limits(job: Job) -> None:
    settings = job.settings
    while numerics.loaded_too_early:
        logger.warning(
            "%s was imported before lfd, so it may compute other bits on another CPU. Import lfd first.",
            numerics.loaded_too_early.pop(),
        )
    if job.collects and (reason := restorable.check_restorable(settings.group(EnvSettings))):
        if settings.require_exact:
            raise BadInput(f"require_exact: {reason}.")
        logger.warning("This run will not resume exactly: %s.", reason)
    if settings.last_step > (schedule := settings.values.get("schedule_steps", settings.last_step)):
        logger.warning(
            "The policy will not change after update %d (schedule_steps), where its learning rate reaches 0. "
            "To train it further, branch with --init_from and a longer --schedule_steps.",
            schedule,
        )


def _mirror(settings: Settings, store: Store) -> contextlib.AbstractContextManager:
    """A context that gives the function to call with the committed rows."""
    if settings.wandb_project is None:
        return contextlib.nullcontext(lambda rows: None)
    from lfd.run import wandb_mirror

    return wandb_mirror.Mirror(settings, store)
