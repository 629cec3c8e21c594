"""The one step that settles what a spec leaves to the env or the data.

The run saves the result, in which nothing is left open, so this changes nothing when it is resumed.
"""

import contextlib

from rlbuf.agents import Networks
from rlbuf.agents.base import observations_for
from rlbuf.agents.spaces.scales import to_normalize
from rlbuf.core.data import Nested
from rlbuf.core.errors import SpaceError, bad_setting
from rlbuf.envs.collect.episodes import FrameStacker
from rlbuf.envs.masks import has_mask_part

from ..spec.model import Changes, Spec
from ..tasks.base import Problem, Task
from .selection import MOST_VALIDATIONS
from .teams import context_for


def settle(task: Task, problem: Problem, to_train: bool = True) -> Spec:
    """The task is handed the result, before any agent, buffer or schedule is made."""
    spec = task.spec.changed(problem.settled)
    if to_train:
        spec = spec.changed(_validating(spec, task))
    if spec.env.action_mask == "auto":  # as no env has said
        has_mask = has_mask_part(problem.observation_space, problem.action_space)
        spec = spec.changed({"env.action_mask": has_mask})
    if spec.eval.stochastic == "auto" and not (spec.collects and problem.seats == 1):
        spec = spec.changed({"eval.stochastic": False})
    if spec.env.normalize == "auto":
        needs = [_to_normalize(spec, task, problem, seat) for seat in range(problem.seats)]
        is_alike = all(own == needs[0] for own in needs)
        spec = spec.changed({"env.normalize": needs[0] if is_alike else True})
    task.spec, task.settings = spec, spec.task.settings
    return spec


def _to_normalize(spec: Spec, task: Task, problem: Problem, seat: int) -> object:
    agent, context = spec.agent, context_for(spec, task, problem, seat, "cpu")

    def sample() -> Nested | None:
        obs = task.some_observations() if problem.seats == 1 and not problem.lineup else None
        return obs if obs is None else FrameStacker(obs, spec.frames).shown

    if agent.part.abilities.normalized and context.networks is Networks:
        with contextlib.suppress(SpaceError):  # which is reported when the agent is made
            return to_normalize(observations_for(context, agent.settings), sample)
    return False


def _validating(spec: Spec, task: Task) -> Changes:
    """When to validate. Settings that would have no scores to go by are refused."""
    train, is_free = spec.train, not spec.gives("eval.every")
    choosing = {"stop_at": train.stop_at is not None, "patience": train.patience}
    choosing |= {"keep": train.keep, "restore_best": train.restore_best}
    for name in filter(choosing.get, choosing):
        if task.no_score:
            raise bad_setting(f"train.{name}", f" goes by validation scores. {task.no_score}.")
        if is_free and spec.eval.share is None:
            return {"eval.every": max(1, spec.span // MOST_VALIDATIONS)}
        if not (spec.eval.every or spec.eval.share):
            raise bad_setting(f"train.{name}", " goes by validation scores. Set eval.every.")
    if task.validation_share and spec.eval.episodes and is_free and not spec.gives("eval.share"):
        return {"eval.share": task.validation_share}
    return {}
