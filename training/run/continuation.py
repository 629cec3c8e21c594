"""Which run a checkpoint goes on with, and what may change as it does."""

import filecmp
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.agents.settings import OWN_SHAPING, SHAPING
from rlbuf.core.data import State
from rlbuf.core.errors import InputError, Key, dotted

from ..saved import directory as files
from ..saved.checkpoints import Checkpoint
from ..saved.named_files import leaves, shortened
from ..seeding import seeded_globals
from ..spec.model import Spec, choose, is_within
from ..spec.sections import Mapped
from ..spec.source import SpecSource, changes_option
from ..tasks.base import Problem, Task
from ..tasks.feed import Feed
from .loader import resolve_saved
from .teams import make_team

_INCIDENTAL = (
    "name", "train.steps", "train.updates", "train.minutes", "train.checkpoint_every",
    "train.threads", "train.device", "train.backend", "env.import", "env.workers", "buffer.storage",
    "log", "cluster",
)  # fmt: skip
"""They say how far a run goes, and where, and not what it does on its way."""
_FIXED = {
    "the weights depend on it": (
        "env.normalize", "env.action_mask", "env.action_bounds", "agent.kind", "players",
        *(f"agent.{name}" for name in (*SHAPING, *OWN_SHAPING)),
    ),
    "the rows that it holds depend on it": (
        "data", "env.num_envs", "agent.rollout_steps", "buffer.capacity", "buffer.view.kind",
        "buffer.view.frames", "buffer.propensities", "buffer.demonstrations.path",
        "buffer.demonstrations.map", "train.schedule.kind",
    ),
    "the run began from it": ("seed", "train.init_from"),
}  # fmt: skip


def _refusal(name: str, why: str) -> InputError:
    return InputError(
        f"{changes_option()}: {name} cannot change in the middle of a run, as {why}. "
        "A new run can start from these weights, with train.init_from."
    )


def _flat(values: Mapped) -> dict[str, object]:
    return {dotted(key): value for key, value in leaves(values, in_lists=False).items()}


def _steered(checkpoint: Checkpoint, spec: Spec, keys: Sequence[Key]) -> list[str]:
    """Of the settings at or beneath these keys, those that now say something else."""
    before, now = _flat(checkpoint.source().values), _flat(spec.to_dict())
    idle = (*_INCIDENTAL, *(f"data.{name}" for name in spec.task.settings.paths))
    given = (n for n in now | before if is_within(n, map(dotted, keys)) and not is_within(n, idle))
    return [name for name in given if not _is_alike(name, before.get(name), now.get(name))]


def continued(checkpoint: Checkpoint, source: SpecSource, keys: Sequence[Key], trust: bool) -> Spec:
    """`source` is the checkpoint's, in which these settings have been changed."""
    spec, done, option = resolve_saved(source, trust), checkpoint.manifest["step"], changes_option()
    steered = _steered(checkpoint, spec, keys)
    for why, fixed in _FIXED.items():
        for name in steered:
            if is_within(name, fixed):
                raise _refusal(name, why)
    if spec.collects and source.get("train", "steps") is None and not spec.is_open_ended:
        raise InputError(f"{option}: a rate that moves over the run needs train.steps too.")
    if spec.length < min(done, checkpoint.planned_steps() or done):
        name = "steps" if "train.updates" in spec.unused else "updates"
        raise InputError(f"{option}: train.{name} cannot be below the {done:,} already done.")
    return replace(spec, steered=tuple(steered))


def changes_of(spec: Spec) -> dict[str, object]:
    """The new values of those that are `steered`, with no whole paths."""
    values = _flat(shortened(spec.to_dict()))
    return {name: values.get(name) for name in spec.steered}


def _overlaid(saved: Any, old: Any, new: Any) -> Any:
    """What was saved, but for the parts that the old and the new settings make differently."""
    if all(type(own) is dict for own in (saved, old, new)):
        return {
            name: _overlaid(part, old[name], new[name]) if name in old else part
            for name, part in saved.items()
            if name in new or name not in old
        }
    if type(saved) is type(old) is type(new) is list and len(saved) == len(old) == len(new):
        return list(map(_overlaid, saved, old, new))
    if type(old) is type(new) is np.ndarray:
        return saved if (old.shape, old.tobytes()) == (new.shape, new.tobytes()) else new
    return saved if repr(old) == repr(new) else new


def steered_parts(
    checkpoint: Checkpoint, task: Task, problem: Problem, feed: Feed, saved: State, progress: float
) -> State:
    """`saved` has the `weights`, the `agent`'s state and the `schedules`'.

    A part may have copied a setting into those, as SAC does its entropy's first weight. So each is
    made afresh under both specs, and what then differs is taken to be the setting's.
    """
    spec, before = task.spec, checkpoint.source().values
    train = {n: x for n, x in before["train"].items() if spec.steers(f"train.{n}")}
    former = spec.changed({f"train.{name}": value for name, value in train.items()})
    former = replace(former, agent=choose("agent", before["agent"], ("agent",)))
    if before["train"].get("schedule"):
        former = replace(former, schedule=choose("schedule", before["train"]["schedule"], ()))

    def fresh(own: Spec) -> State:
        task.spec = own
        with seeded_globals(spec.seed):
            team = make_team(task, problem)
            for agent in team.members:
                agent.advance(progress)
            pairs = zip(team.members, feed.schedules, strict=True)
            schedules = [type(made)(own, agent, made.buffer).state() for agent, made in pairs]
        return {"weights": team.weights(), "agent": team.state(), "schedules": schedules}

    old, new = fresh(former), fresh(spec)
    if len({str({n: w.shape for n, w in own["weights"].items()}) for own in (old, new)}) > 1:
        names = " or ".join(name for name in spec.steered if name.startswith("agent."))
        raise _refusal(names, "the shapes of the weights depend on it")
    overlaid: State = _overlaid(saved, old, new)
    return overlaid


def _is_alike(name: str, before: object, now: object) -> bool:
    """Whether a setting differs at most in where its files lie."""
    if isinstance(before, list) and isinstance(now, list):
        before, now = dict(enumerate(before)), dict(enumerate(now))
    if isinstance(before, dict) and isinstance(now, dict):
        return all(_is_alike(name, before.get(key), now.get(key)) for key in before | now)
    if not (isinstance(before, str) and isinstance(now, str) and os.path.isabs(before)):
        return before == now or [before, now] in ([None, {}], [{}, None])
    if not is_within(name, ("env.kwargs", "env.reset_options", "eval.env.kwargs")):
        return True  # code, or rows that the run holds
    if os.path.isfile(before) and os.path.isfile(now):
        return filecmp.cmp(before, now, shallow=False)
    return before == now or (os.path.exists(now) and not os.path.exists(before))


def run_directory(folder: Path) -> Path:
    if folder.resolve().name != files.LATEST:
        raise InputError(
            f"{folder} is not the latest checkpoint of a run, so it cannot be resumed. "
            "Give the run directory."
        )
    return (folder if folder.name == files.LATEST else folder.resolve()).parent


def is_edited(checkpoint: Checkpoint) -> bool:
    settings = leaves(checkpoint.source().values)
    places = {*map(tuple, checkpoint.manifest["places"]), ("eval", "stochastic")}
    recorded = leaves(checkpoint.record())
    return any(settings.get(key) != recorded[key] for key in recorded.keys() - places)
