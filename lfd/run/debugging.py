"""Loads any one update of a stored run, to be run uncompiled."""

import dataclasses

from lfd import tree
from lfd.agents.agent import Agent, Batch, Metrics
from lfd.checkpoint import log
from lfd.errors import BadInput
from lfd.nn.backend import Tensor, tf
from lfd.preemption.stop import Stop
from lfd.run import learner, session, train
from lfd.run.groups import MAX_STEPS
from lfd.run.loop import Loop
from lfd.run.stored import Run
from lfd.tree import Tree


@dataclasses.dataclass(frozen=True)
class Update:
    """The arguments of one call of `agent.update`, as eager tensors."""

    agent: Agent
    state: Tree
    batch: Batch
    key: Tensor

    def run(self) -> tuple[Tree, Metrics]:
        """Runs it operation by operation, so that breakpoints work. Rounding differs a little from compiled code."""
        return self.agent.update(self.state, self.batch, self.key)


def load_update(run: Run, number: int) -> Update:
    """Trains in memory, from the nearest checkpoint before update `number` up to it."""
    record = run.record
    if number < 0:
        raise BadInput(f"Updates are counted from 0, so there is no update {number}.")
    quiet, stored = {"eval_interval": 0, "log_interval": MAX_STEPS}, record.header["settings"]
    settings = train.resolve(run.code | {name: quiet[name] for name in quiet if name in stored}, record)
    with session.open_job(settings, Stop()) as job:
        loop = Loop(job)
        earlier = [one for one in record.checkpoints if one.kind != "snapshot" and one.info["updates"] <= number]
        if earlier:
            loop.load(log.contents(run.store, earlier[-1]))
        elif settings.init_from:
            raise BadInput(f"{run} was branched after update {number}. Load it from the parent, {settings.init_from}.")
        while loop.updates < number or not (loop.owed or loop.step < job.offline_steps):
            if loop.step >= settings.last_step and not loop.owed:
                raise BadInput(f"{run} makes {loop.updates} updates, counted from 0, so there is no update {number}.")
            loop.advance(settings.last_step, number)
        state = tree.map(tf.constant, job.learner.state(loop.carried))
        stacked = [job.sampler.batches(number, 1), learner.keys(settings.seed, number, 1)]
        batch, key = tree.map(lambda x: tf.constant(x[0]), stacked)
        batch = learner.normalize_batch(state["normalizer"], batch) | {"step": tf.constant(loop.step)}
        return Update(job.agent, state["agent"], batch, key)
