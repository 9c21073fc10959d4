"""`train`: starts a run, resumes it, or finds it finished."""

import contextlib
import logging
import threading
from collections.abc import Mapping
from typing import Any

from lfd import fields
from lfd.checkpoint import log
from lfd.checkpoint.stores import open_store
from lfd.errors import BadInput, Difference
from lfd.preemption import notices, signals
from lfd.preemption.stop import Stop
from lfd.run import settings as run_settings
from lfd.run import views
from lfd.run.groups import RunSettings, SaveSettings
from lfd.run.header import is_done
from lfd.run.settings import Settings
from lfd.run.stored import Run

logger = logging.getLogger("lfd")


def train(*, stop: threading.Event | None = None, **settings: Any) -> Run:
    """Trains until `training_steps`, going on from whatever `save_dir` already holds.

    Takes the settings of `lfd train`. A signal, or setting `stop`, commits the state and raises `lfd.Preempted`.
    """
    flag = Stop(stop)
    with signals.listen(flag):
        return train_with(settings, flag, contextlib.nullcontext())


def train_with(
    given: Mapping[str, Any],
    stop: Stop,
    listening: contextlib.AbstractContextManager,
    until: tuple[int, int] | None = None,
) -> Run:
    """`listening` is entered once there is state to lose. `until` is a (step, updates) at which to commit and stop."""
    given = run_settings.with_config(given)
    location = fields.declared(RunSettings)["save_dir"].parse(given.get("save_dir"))
    if location is None:
        run_settings.resolve(given)  # a wrong setting is the more useful thing to hear of
        raise BadInput("Give --save_dir: the folder or bucket address where the run is kept.")
    patience = fields.declared(SaveSettings)["storage_patience"]
    store = open_store(location, patience.parse(given.get(patience.name, patience.default)))
    record = log.look(store)
    settings = resolve(given, record and Run(location).checked(record))
    if record and is_done(store, record, settings):
        logger.info("%s is already at step %d.", location, record.latest.step)  # type: ignore[union-attr]
        views.repair(store, record)
    else:
        from lfd.run import session

        with notices.watch(settings.group(notices.NoticeSettings), stop):
            session.run(store, settings, record, stop, listening, until)
    run = Run(location, code=given)
    expected = settings.expect_digest
    if expected is not None and run.digest != expected.strip().lower():
        raise Difference(f"The run ended with digest {run.digest}, not the expected {expected}.")
    return run


def resolve(given: Mapping[str, Any], record: log.Record | None) -> Settings:
    """The settings of this start: over the stored run's if there is one, or else over its parent's."""
    if record is None:
        parent = given.get("init_from")
        return run_settings.resolve(given, Run(parent).header if parent else None, branch=True)
    settings = run_settings.resolve(given, record.header)
    run_settings.require_unchanged(settings, record.header, record.latest.step if record.latest else 0)
    return settings
