"""Starts a new run from another's checkpoint, taking as much of it as fits."""

import logging

import numpy as np

from lfd import fields, tree
from lfd.checkpoint import log
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput, Damaged
from lfd.run import learner
from lfd.run import settings as run_settings
from lfd.run.loop import Loop
from lfd.run.settings import plain
from lfd.run.stored import Run
from lfd.tree import Tree

logger = logging.getLogger("lfd")


Start = tuple[Loop, dict | None, str | None]
"""The loop to train with; and if it continues the parent's, that checkpoint's info and why it may be inexact."""


def start_from(parent: Run, loop: Loop) -> Start:
    return log.read(parent.store, lambda record: _take(parent, record, loop))


def _take(parent: Run, record: log.Record, loop: Loop) -> Start:
    checkpoint, now, before = parent.checkpoint(record), loop.settings, parent.settings
    contents, source = log.contents(parent.store, checkpoint), f"{parent.location}@{checkpoint.step}"
    policy = contents.read("policy")
    same_algo = checkpoint.kind != "snapshot" and before["algo"] == plain("algo", now.algo)
    state = learner.join(policy, contents.read("learner")) if same_algo else {}
    if learner.layout(state) != learner.layout(loop.learner.first):
        fresh = _fresh(loop, _with_policy(loop.learner.first, policy, source))
        hint = " Only full checkpoints hold more; --keep_every keeps them." if checkpoint.kind == "snapshot" else ""
        logger.info("Took only the policy from %s, with its observation scaling, and starts at step 0.%s", source, hint)
        return fresh, None, None
    changed = run_settings.changes(now, record.header, checkpoint.step)
    for name in sorted(changed.keys() & {"normalize_observations", "pretrain_steps"}):
        raise BadInput(f"{name} cannot change in a branch from the full state of {source}, which has used it already.")
    task = [name for name in fields.declared(EnvSettings) if name in now.values]
    altered = [name for name in task if before.get(name) != plain(name, now.values[name])]
    collected = not now.offline or checkpoint.step > before["training_steps"]
    other_mode = now.mode != run_settings.mode_of(now.agent_class, before.get("dataset") is not None)
    if other_mode or (collected and "env" in altered):
        why = "steps were of another kind" if other_mode else "replay rows are another task's"
        logger.info("Took only the learner from %s, whose %s.", source, why)
        return _fresh(loop, state), None, None
    if checkpoint.step > now.last_step:
        raise BadInput(f"init_from is at step {checkpoint.step}, past training_steps. Raise training_steps.")
    try:
        reason = loop.load(contents, not altered)
    except Damaged as error:
        if log.moved(parent.store, record.number):
            raise
        logger.warning("%s Took only the learner from %s.", error, source)
        return _fresh(loop, state), None, None
    logger.info("Took the full state from %s.", source)
    if collected and altered:
        logger.warning("Its replay rows are kept, though they were collected with another %s.", " and ".join(altered))
    # With other settings or data this is another computation, which the parent's probe says nothing about.
    same = not changed and loop.job.inputs == record.header["inputs"]
    same &= before.get("schedule_steps") == now.values.get("schedule_steps")
    return loop, checkpoint.info | ({} if same else {"machine": None}), reason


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
    if isinstance(policy, dict) and "trunk" in policy:  # the actor's convolutions are copied from the critic's
        agent |= {name: agent[name] | {"trunk": policy["trunk"]} for name in ("critic", "critic_target")}
    return {"agent": agent, "normalizer": stored["normalizer"]}
