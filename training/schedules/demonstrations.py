"""Demonstrations beside a run's own rows."""

import copy
from dataclasses import replace

import numpy as np
import torch

from rlbuf.agents import Agent
from rlbuf.buffers import Batch, Buffer, Steps
from rlbuf.buffers.files import loader, saver
from rlbuf.core.data import Array, Field, State, leaves, map_leaves
from rlbuf.core.data.batch import joined, rows_of
from rlbuf.core.data.extras import CLONED
from rlbuf.core.errors import FormatError, bad_setting
from rlbuf.readers.steps.dataset import conformed, in_episodes, opened
from rlbuf.readers.steps.spaces import check_actions, refuse_text_actions

from ..seeding import Draws, generator
from ..spec.model import Spec
from .sources import Source, can_clone

KEY = "buffer.demonstrations"
STREAM = 1_000_000
"""Theirs, which is beyond any env's."""


class Demonstrations(Source):
    """With a share, they have a buffer of their own, and ids below 0.

    Without one they fill the first slots of the run's buffer, and are written there again each
    time that it comes round.
    """

    name = "demonstrations"

    def __init__(self, spec: Spec, agent: Agent, seats: int, obs: object, action: object) -> None:
        """`obs` and `action` are the env's fields."""
        assert spec.buffer.demonstrations is not None
        self._spec, self._settings = spec, spec.buffer.demonstrations
        if seats > 1:
            raise bad_setting(KEY, f" are one learner's rows, and this env has {seats} seats.")
        if self._settings.cloning and not can_clone(spec):
            problem = f"defines act() or sets uses_cloning, and {spec.agent.kind} does neither"
            raise bad_setting(f"{KEY}.cloning", f" needs an agent that {problem}. Remove it.")
        with opened(self._settings, KEY) as data:
            if not data.has_rewards:
                raise FormatError(
                    f"{self._settings.path} has no rewards, so values cannot be learned from it. "
                    "Train bc on it, and name that run in train.init_from"
                )
            refuse_text_actions(data.notes, spec.env.id)
            steps = conformed(data.steps(), obs, action, spec.env.id)
            check_actions(data, agent.actions.space, spec.env.id)
            self._fingerprint, self.steps = data.fingerprint, in_episodes(steps)[0]
        self.steps.stream = self.steps.stream + STREAM
        self.room = len(self.steps) if self._settings.share is None else 0
        """The rows that they need in the run's buffer."""
        self.clones = bool(self._settings.cloning)

    def join(self, buffer: Buffer) -> Buffer:
        """Returns a buffer of them alone."""
        assert buffer.schema is not None
        count, known = len(self.steps), dict(leaves(self.steps.extras, "extras"))

        def column(field: Field) -> Array:
            """Of an info, NaN stands for what a row lacks. A memory's state is this agent's own."""
            shape, is_info = (count, *field.shape), field.name.startswith("extras/info/")
            if is_info and np.shape(known.get(field.name, ())) == shape:
                return np.asarray(known[field.name])
            return np.full(shape, np.nan if is_info and field.dtype.kind == "f" else 0, field.dtype)

        self.steps.extras = map_leaves(column, buffer.schema.extras)
        self._buffer, self._own = buffer, Buffer(
            count, copy.copy(buffer.sampler), buffer.n_step, buffer.gamma,
            generator(self._spec.seed, Draws.DEMONSTRATIONS), view=buffer.view,
        )  # fmt: skip
        self._own.reserve(buffer.schema)
        self._own.extend(self.steps)
        if not self.room:
            del self.steps
        return self._own

    def extend(self, steps: Steps) -> None:
        buffer = self._buffer
        self.step += len(steps)
        while self.room and len(steps) > (free := -buffer.ids.stop % buffer.capacity):
            if free:
                buffer.extend(rows_of(steps, slice(free)))
            buffer.extend(self.steps)
            steps = rows_of(steps, slice(free, None))
        buffer.extend(steps)

    def sample(self, size: int, beta: float | None) -> Batch:
        settings = self._settings
        if settings.share is None:
            batch = self._buffer.sample(size, beta)
            is_shown = batch.ids % self._buffer.capacity < self.room
        else:
            count = max(1, min(round(settings.share * size), size - 1))
            shown = self._own.sample(count, beta)
            parts = [self._buffer.sample(size - count, beta)] if size > count else []
            batch = joined([*parts, replace(shown, ids=-1 - shown.ids)])
            is_shown = batch.ids < 0
        if weight := self.faded(settings.cloning, settings.cloning_steps):
            weights = np.zeros(batch.reward.shape, np.float32)
            weights[is_shown] = weight
            batch.extras[CLONED] = batch.action, weights
        return batch

    def update(self, ids: Array, errors: Array | torch.Tensor) -> None:
        sizes, is_own = torch.as_tensor(errors).numpy(force=True).reshape(-1), ids < 0
        self._buffer.update(ids[~is_own], sizes[~is_own])
        self._own.update(-1 - ids[is_own], sizes[is_own])

    def state(self) -> State:
        own = saver.state_of(self._own) | {"view": None}
        return {"fingerprint": self._fingerprint, "step": self.step, "buffer": own}

    def restore(self, state: State) -> None:
        if state["fingerprint"] != self._fingerprint:
            raise bad_setting(KEY, f": {self._settings.path} has changed since the run began.")
        self.step = state["step"]
        loader.restore_state(self._own, state["buffer"])
