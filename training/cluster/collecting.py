"""A collector on a Dask worker: it takes the policy's weights, and returns a block of steps."""

import contextlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbuf.core.data import Nested, State, Steps
from rlbuf.core.data.nest import select
from rlbuf.core.errors import EnvError, blaming
from rlbuf.core.notes import hearing_notes
from rlbuf.envs.collect.collector import collector_for
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.subprocesses import Parent
from rlbuf.envs.wrappers.effects import Effect

from ..run.resolve import resolve
from ..run.settle import settle
from ..run.teams import make_team
from ..seeding import Draws, configured, generator
from ..spec.sections import Mapped
from ..spec.source import SpecSource
from ..tasks.env import EnvTask


@dataclass
class Order:
    ticks: int
    """How often to step all of the collector's envs."""
    random_ticks: int
    policy_states: Sequence[State]
    """One for each seat."""
    wrapper_states: Sequence[State] = ()
    """The latest of any collector's envs, which a new collector's start from."""


Tick = tuple[Steps, list[Episode], Nested]
"""One step of every env, the episodes that it ended, and the frame stacks shown, if wanted."""


@dataclass
class Block:
    ticks: Sequence[Tick]
    wrappers: Sequence[Sequence[Effect]]
    wrapper_states: Sequence[State]


def serve(parent: Parent, values: Mapped, first_stream: int) -> None:
    source = SpecSource(values, "a worker", Path.cwd())
    source.set(("train", "device"), "cpu")
    with hearing_notes(lambda text: None):  # the learner has said them
        spec = resolve(source)
    # Episodes are seeded as in any run. Exploration needs a seed of this collector's own.
    own = generator(spec.seed, Draws.COLLECTOR, first_stream)
    task = EnvTask(spec.changed({"seed": int(own.integers(2**63)), "eval.env": None}))
    with (
        source.locating(),
        configured(task.spec.seed, spec.train.threads),
        contextlib.closing(task),
    ):
        settle(task, problem := task.open(None), to_train=False)
        team = make_team(task, problem)
        with blaming("env", EnvError):
            kind = collector_for(task.group)
            collector = kind(task.group, team.policy, spec.seed, spec.frames, first_stream)
        sends_stacks = spec.frames and team.members[0].observations.moments is not None
        parent.answer(None)
        for number, request in enumerate(parent.requests):
            order: Order = pickle.loads(request)
            for policy, state in zip(team.policies, order.policy_states, strict=True):
                policy.restore(state)
            if order.wrapper_states and not number:
                task.group.restore_wrappers(order.wrapper_states)
                collector.skip_to(0)
            ticks = []
            for tick in range(order.ticks):
                shown = collector.obs if sends_stacks else ()
                is_random = tick < order.random_ticks
                steps, episodes = collector.step("random" if is_random else "explore")
                for policy, share in zip(team.policies, team.split(steps), strict=True):
                    policy.observe(share)
                ticks.append((steps, episodes, select(shown, steps.stream - first_stream)))
            block = Block(ticks, task.group.wrappers(), task.group.wrapper_states())
            parent.answer(pickle.dumps(block))
