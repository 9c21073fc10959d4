"""Starts a new run from another's checkpoint, taking as much of it as fits."""

import logging

import numpy as np

from lfd import fields, tree
from lfd.checkpoint import log
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput, Damaged
from lfd.run import learner
from lfd.run.loop import Loop
from lfd.run.settings import plain
from lfd.run.stored import Run
from lfd.tree import Tree

logger = logging.getLogger("lfd")


def start_from(parent: Run, loop: Loop) -> tuple[Loop, dict | None, str | None]:
    """The loop to train with; and if it continues the parent's, that checkpoint's info and any inexactness."""

    def take(record: log.Record) -> tuple[Loop, dict | None, str | None]:
        checkpoint = parent.checkpoint(record)
        contents, source = log.contents(parent.store, checkpoint), f"{parent.location}@{checkpoint.step}"
        policy, now, before = contents.read("policy"), loop.settings, parent.settings
        if checkpoint.kind != "snapshot" and before["algo"] == plain("algo", now.algo):
            state = learner.join(policy, contents.read("learner"))
            if learner.layout(state) == learner.layout(loop.learner.first):
                if checkpoint.step > now.last_step:
                    raise BadInput(
                        f"init_from is at step {checkpoint.step}, past training_steps. Raise training_steps."
                    )
                task = [name for name in fields.declared(EnvSettings) if name in now.values]
                try:
                    reason = loop.load(
                        contents, all(before.get(name) == plain(name, now.values[name]) for name in task)
                    )
                except Damaged as error:
                    if log.moved(parent.store, record.number):
                        raise
                    logger.warning("%s Took only the learner from %s.", error, source)
                    return _fresh(loop, state), None, None
                logger.info("Took the full state from %s.", source)
                return loop, checkpoint.info, reason
        fresh = _fresh(loop, _with_policy(loop.learner.first, policy, source))
        logger.info("Took only the policy from %s; everything else starts afresh.", source)
        return fresh, None, None

    return log.read(parent.store, take)


def _fresh(loop: Loop, state: Tree) -> Loop:
    if loop.job.buffer:
        loop.job.buffer.clear()
    fresh = Loop(loop.job)
    fresh.load_learner(state)
    return fresh


def _with_policy(state: Tree, stored: Tree, source: str) -> Tree:
    """`state` with the stored policy in place of its own, or with just the network if the rest differs."""

    def net(policy: Tree) -> Tree:
        return policy["net"] if isinstance(policy, dict) and "net" in policy else policy

    agent, policy = dict(state["agent"]), stored["policy"]
    if learner.layout(policy) != learner.layout(agent["policy"]):
        if learner.layout(net(policy)) != learner.layout(net(agent["policy"])):
            shapes = [
                [np.shape(x) for x in tree.leaves(net(one)) if np.ndim(x) > 1] for one in (policy, agent["policy"])
            ]
            raise BadInput(
                f"init_from: the policy in {source} has kernels {shapes[0]}, but this run's has {shapes[1]}."
            )
        whole = net(agent["policy"]) is agent["policy"]
        policy = net(policy) if whole else agent["policy"] | {"net": net(policy)}
    agent["policy"] = policy
    if "policy_target" in agent:
        agent["policy_target"] = net(policy)
    return {"agent": agent, "normalizer": stored["normalizer"]}
