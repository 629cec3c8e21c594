"""A collector on a worker: it takes the policy's weights, and returns a block of steps."""

import contextlib
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.agents.team import members_of
from rlbuf.buffers.data import Nested, State, Steps, map_leaves
from rlbuf.envs.collect.collector import Collector
from rlbuf.envs.collect.episodes import Episode
from rlbuf.envs.collect.group import select
from rlbuf.envs.errors import EnvError

from ..run import assembly
from ..run.sources import explore
from ..spec.draft import Draft
from ..spec.resolve import blaming, resolve
from .child import Parent
from .luggage import Values


@dataclass
class Order:
    ticks: int
    """How often to step all of the collector's envs."""
    random_ticks: int
    briefings: Sequence[State]
    """One for each seat."""


Tick = tuple[Steps, list[Episode], Nested]
"""One step of every env, the episodes that it ended, and the frame stacks shown, if wanted."""


@dataclass
class Block:
    columns: Nested
    episodes: list[list[Episode]]

    @classmethod
    def of(cls, ticks: Sequence[Tick]) -> "Block":
        rows = [
            (*(getattr(steps, field.name) for field in fields(Steps)), shown)
            for steps, _, shown in ticks
        ]
        columns = map_leaves(lambda *parts: np.stack(parts), *rows)
        return cls(columns, [episodes for _, episodes, _ in ticks])

    def __iter__(self) -> Iterator[Tick]:
        for index, episodes in enumerate(self.episodes):
            *columns, shown = select(self.columns, index)
            yield Steps(*columns), episodes, shown


def serve(parent: Parent, values: Values, first_stream: int) -> None:
    draft = Draft(values, "a worker", Path.cwd())
    draft.set(("train", "device"), "cpu")
    spec = resolve(draft)
    # Episodes are seeded as in any run. Exploration needs a seed of this collector's own.
    own: Any = assembly.generator(spec.seed, assembly.Draws.COLLECTOR, first_stream)
    exploring = spec.model_copy(update={"seed": int(own.integers(2**63))})
    with assembly.configured(exploring), contextlib.ExitStack() as stack:
        with blaming(draft, ("env",), EnvError):
            group = assembly.make_group(spec, assembly.make_recipe(spec), spec.env.num_envs)
            stack.callback(group.close)
            collector = Collector(group, spec.seed, spec.frames, first_stream)
        spaces = (group.observation_space, group.action_space)
        agent = assembly.make_agent(exploring, draft, *spaces, group.seats, group.lookups)
        members, sends_stacks = members_of(agent), spec.frames and spec.env.normalize
        parent.answer(None)
        while True:
            order: Order = pickle.loads(parent.receive())
            for member, briefing in zip(members, order.briefings, strict=True):
                member.take_briefing(briefing)
            ticks = []
            for tick in range(order.ticks):
                shown = collector.obs if sends_stacks else ()
                steps, episodes = explore(agent, collector, tick < order.random_ticks)
                for member, share in zip(members, agent.split(steps), strict=True):
                    member.observe(share)
                ticks.append((steps, episodes, shown))
            parent.answer(pickle.dumps(Block.of(ticks)))
