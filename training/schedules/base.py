"""The Schedule seam: when an agent learns, and from which batches."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import ClassVar, cast

import numpy as np
import torch

from rlbuf.agents import PPO, Agent, Report, attributes, metrics
from rlbuf.agents.compile.tapes import Tape
from rlbuf.agents.learning.binding import bind_rates, bind_update
from rlbuf.agents.learning.cloning import Cloner
from rlbuf.agents.networks.sequences import own_errors
from rlbuf.agents.policy.actor import evaluating
from rlbuf.buffers import LAP, PSER, Batch, Buffer, Prioritized, Steps, TopK, Uniform
from rlbuf.buffers.bound import BoundBuffer
from rlbuf.buffers.samplers.prioritized import Weighted
from rlbuf.core.data import Array, State
from rlbuf.core.data.batch import pieces, rows_of
from rlbuf.core.data.calls import Calls, needs
from rlbuf.core.data.extras import CARRY, CLONED
from rlbuf.core.errors import RunError, bad_setting, set_option
from rlbuf.core.notes import note

from ..spec.model import Spec, SpecPart
from .self_imitation import Imitation
from .sources import Source, single_rows

MAX_FRAMES = 1024
PACING = ("train.warmup_steps", "train.warmup_hold", "train.updates_per_step", "train.update_every")
_GIVEN = {"spec", "agent", "buffer", "settings", "batch_size", "whole_epochs", "players"}
_GIVEN |= {"_may_wait", "_sources", "_outer"}
_REPLAY_ONLY = ("buffer.capacity", "buffer.n_step", "buffer.view", "buffer.storage")
_ORDERLESS = (Uniform, Prioritized, PSER, LAP)  # whose state owes nothing to how rows were grouped
_BYTES_AT_ONCE = 1 << 19
_MOST_SLOTS = 1 << 22  # of all epochs, which a compiled loop shuffles ahead
_RECENT_ROWS = 5000
_CLONING_PACE = 3  # at full weight it must outrun the update, whose steps are as long
# Multiples of the golden ratio spread evenly, and fall into step with no count of envs.
_SPREAD = np.arange(128) * (math.sqrt(5) - 1) / 2 % 1


def _probe(buffer: Buffer, ids: range, count: int, n_step: int = 1) -> Batch:
    """Rows spread over these ids, as single transitions of up to `n_step`. Nothing is drawn."""
    with single_rows(buffer, n_step):
        return buffer.get(ids.start + (_SPREAD[:count] * len(ids)).astype(np.int64))


class Schedule(SpecPart):
    """A subclass defines `batches`. Its own `Settings` are those under `train.schedule`."""

    role = "schedule"
    unused: ClassVar[Mapping[str, str]] = dict.fromkeys(PACING[2:], "on this schedule")
    _learned: tuple[Array, torch.Tensor | None] | None = None
    """The ids and errors of the latest update, if there was one since the last `figures`."""
    _cloner: Cloner | None = None
    whole_epochs: Callable[[], bool] | None = None
    """From the run: makes the updates of all epochs in one call, if it can."""
    players = 1
    """Of each env, whose rows it gets. So a step gives it at most so many."""

    def __init__(self, spec: Spec, agent: Agent, buffer: Buffer) -> None:
        self.spec, self.agent, self.buffer = spec, agent, buffer
        self.settings = spec.schedule.settings
        length = spec.memory.length if spec.memory else 1
        self.batch_size = max(agent.settings.batch_size // length, 1)
        """The rows to draw. With a memory, each stands for a sequence."""
        self._may_wait = type(buffer.sampler) in _ORDERLESS
        self._sources: list[Source] = []
        self._outer: Source | Buffer = buffer

    def wrap(self, source: Source) -> None:
        """Rows and batches will pass through it, outside the sources that there are."""
        source.inner, self._outer = self._outer, source
        self._sources.append(source)
        setattr(self, f"_{source.name}", source)  # so that it is saved
        if source.clones and not self.agent.abilities.cloning:
            self._cloner = Cloner(self.agent)

    @classmethod
    def capacity(cls, spec: Spec) -> tuple[int, str]:
        """The rows of a buffer that envs fill, and the setting that says so."""
        return spec.buffer.capacity, "buffer.capacity"

    def acts_at_random(self, step: int) -> bool:
        is_warm_up = step < self.spec.train.warmup_steps
        return is_warm_up and not any(source.has_policy for source in self._sources)

    def rows_ahead(self) -> int | None:
        """How many more rows may be collected before the policy must be fresh. None is any."""
        return None

    def idle_until(self, step: int) -> int:
        """No batch is due before this step, so the rows up to it may be stored as one block."""
        return step

    def store(self, steps: Steps) -> None:
        self._outer.extend(steps)

    def cut(self, streams: list[int]) -> None:
        """These streams' open episodes will not go on."""
        for source in self._sources:
            source.cut(streams)
        for stream in streams:
            self.buffer.cut(stream)

    def beta_now(self) -> float | None:
        """For a head start, exact weights come in over the first half of the run.

        Most of what priorities gain comes from counting rare rows for more than their share.
        Patience may end a run at any time, and so rules that out.
        """
        sampler, progress = self.buffer.sampler, self.agent.progress
        can_recover = self.agent.abilities.head_start and not self.spec.train.patience
        if can_recover and isinstance(sampler, Weighted) and sampler.beta is None:
            return min(2 * progress, 1.0) ** 2
        return sampler.beta_at(progress)

    def sample(self) -> Batch:
        """A batch of the agent's size, with the sampler's beta for this point of the run."""
        batch = self._outer.sample(self.batch_size, self.beta_now())
        if scaler := self.agent.batch_scaler:
            batch.reward = scaler.scale(batch.reward)
        return batch

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        """Those to learn from, now that the run has gone from step `start` to step `stop`."""
        raise NotImplementedError(f"{type(self).__name__} must define batches()")

    def feed_back(self, batch: Batch, report: Report) -> None:
        """Give the sampler the errors of an update, and clone if the update has no such term."""
        if self._cloner and CLONED in batch.extras:
            self._cloner.clone(batch, _CLONING_PACE * self.agent.settings.lr)
        errors = None if report.errors is None else own_errors(batch, report.errors)
        self._learned = batch.ids, errors
        if self.buffer.sampler.uses_errors:
            if errors is None:
                kind = self.spec.sampler.kind
                raise RunError(f"{kind} needs errors, and the agent reports none.")
            self._outer.update(batch.ids, errors)

    def note_update(self, ids: Array, errors: torch.Tensor | None) -> None:
        """The latest that a compiled stretch has made."""
        self._learned = ids, errors

    def figures(self) -> dict[str, float]:
        """Metrics of the learning, if there has been an update since the last call."""
        if self._learned is None:
            return {}
        (ids, errors), self._learned = self._learned, None
        found = metrics.of_updates(self.agent)
        if errors is not None and self.agent.abilities.values:
            sizes = abs(torch.as_tensor(errors).detach().float().cpu().numpy())
            found["train/td_error"] = float(sizes.mean()) / self.agent.replay_factor
        return found | self._figures_of_rows(ids)

    def _figures_of_rows(self, drawn: Array) -> dict[str, float]:
        ids, gamma = self.buffer.ids, self.buffer.gamma
        if not ids or not self.agent.abilities.values:
            return {}
        horizon = round(2 / max(1 - gamma, 0.002))
        if not self.spec.collects:
            rows = _probe(self.buffer, ids, 32, horizon)
            rows.extras.pop(CARRY, None)  # some other agent's
            return metrics.of_values(self.agent, rows)
        found = metrics.of_values(self.agent, _probe(self.buffer, ids[-_RECENT_ROWS:], 32, horizon))
        found["buffer/sample_age"] = ids[-1] - float(np.mean(drawn, where=drawn >= 0))
        return found | metrics.of_exploring(self.agent)

    def state(self, unsaved: list[str] | None = None) -> State:
        """Its own attributes, saved as an agent's are. `unsaved` gains those that cannot be."""
        own = {name: part for name, part in vars(self).items() if name not in _GIVEN}
        lost = [] if unsaved is None else unsaved
        return {name: attributes.pack(part, name, (), lost) for name, part in own.items()}

    def restore(self, state: State) -> None:
        for name, saved in state.items():
            current = getattr(self, name, None)
            setattr(self, name, attributes.unpack(saved, current, self.agent.device))


def figures_of(schedules: Iterable[Schedule]) -> dict[str, float]:
    """Each figure's mean over the seats that have a number for it."""
    found: dict[str, list[float]] = {}
    for schedule in schedules:
        for key, value in schedule.figures().items():
            if math.isfinite(value):
                found.setdefault(key, []).append(value)
    return {key: sum(values) / len(values) for key, values in found.items()}


class Replay(Schedule):
    """Samples from the buffer, at the pace that `train` sets."""

    kind = "replay"
    unused: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def check(cls, spec: Spec) -> None:
        agent, train = spec.agent, spec.train
        if isinstance(sampler := spec.sampler.make(), TopK) and sampler.by == "advantage":
            problem = f"{agent.kind} computes no advantages for top_k to rank by"
            cure = "Use by: reward, or the rank sampler to rank by TD error"
            raise bad_setting("buffer.sampler.by", f": {problem}. {cure}.")
        if (spec.frames or 1) > MAX_FRAMES:
            raise bad_setting("buffer.view.frames", f" must be at most {MAX_FRAMES}.")
        if spec.collects and train.warmup_steps >= spec.length:
            note(
                f"train.warmup_steps ({train.warmup_steps:,}) covers the whole run, "
                "so the agent will act at random and learn nothing."
            )

    def __init__(self, spec: Spec, agent: Agent, buffer: Buffer) -> None:
        super().__init__(spec, agent, buffer)
        train = spec.train
        pace = (train.warmup_steps, train.update_every, train.updates_per_step)
        self._warmup, self._every, self._rate = pace if spec.collects else (0, 1, 1.0)

    def _updates_by(self, step: int) -> int:
        return int(max(0, step - self._warmup) // self._every * self._every * self._rate + 1e-9)

    def updates_by(self, steps: Array) -> Array:
        rounds = (steps - self._warmup).clip(0) // self._every
        return np.asarray(rounds * self._every * self._rate + 1e-9, np.int64)

    def bind(self, calls: Calls, steps: Steps, tapes: Sequence[Tape]) -> tuple[list[Calls], Array]:
        """Storing these rows. Gives an update from each of the tapes, and its batch's ids."""
        needs(not self._sources and not self.agent.observations.has_mask)
        buffer, sampling, updates = BoundBuffer(self.buffer, calls), calls.part(), []
        buffer.extend(calls, steps)
        batch = buffer.sample(sampling, self.batch_size, lambda: self.beta_now() or 0.0)
        if scaler := self.agent.batch_scaler:
            scaler.bind(sampling, batch.reward)
        bind_rates(self.agent, calls)
        for tape in tapes:
            updates.append(update := calls.part())
            update.extend(sampling)
            bind_update(self.agent, update, tape, batch)
            buffer.update(update, batch.ids, tape.outputs[tape.span_of("out.errors")])
        return updates, batch.ids

    def idle_until(self, step: int) -> int:
        if not self._may_wait or not self._rate or (self._every == 1 and self._rate >= 1):
            return step
        next_round = (max(step - self._warmup, 0) // self._every + 1) * self._every
        return self._warmup + max(next_round, int((self._updates_by(step) + 1) / self._rate) - 1)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        due = self._updates_by(stop) - self._updates_by(start)
        for _ in range(due if len(self.buffer) else 0):  # a player may be yet to join
            yield self.sample()


class OneStep(Replay):
    """Replay, for an agent that learns the reward of a single step."""

    kind = "one_step"


class Offline(Replay):
    """Replay, for an agent that can only learn from a file."""

    kind = "offline"


class Rollouts(Schedule):
    """Fills the buffer, lets the agent `prepare` its rows, draws the epochs, and clears it."""

    kind = "rollouts"
    unused: ClassVar = dict.fromkeys((*PACING, *_REPLAY_ONLY), "on rollouts")

    @classmethod
    def check(cls, spec: Spec) -> None:
        agent = spec.agent.kind
        if not {"rollout_steps", "epochs"} <= spec.agent.values().keys():
            problem = f"to learn from rollouts, {agent}'s Settings need rollout_steps and epochs"
            raise bad_setting("agent", f": {problem}.")
        if spec.sampler.part.uses_errors:
            raise bad_setting(
                "buffer.sampler",
                f": {agent} cannot use {spec.sampler.kind!r}, which ranks rows by the TD errors of "
                "an off-policy agent. Use uniform or top_k.",
            )
        for name in _REPLAY_ONLY:
            if spec.gives(name) if name == "buffer.capacity" else spec.departs(name):
                cure = f"Remove it, or add {set_option(f'{name}=null')}"
                if name == "buffer.view" and spec.frames:
                    cure = "Use the wrapper {kind: FrameStackObservation, stack_size: N} instead"
                problem = "whose buffer is its rollout (agent.rollout_steps for each env)"
                raise bad_setting(name, f" does not apply to {agent}, {problem}. {cure}.")

    @classmethod
    def capacity(cls, spec: Spec) -> tuple[int, str]:
        return spec.agent.values()["rollout_steps"] * spec.env.num_envs, "agent.rollout_steps"

    is_spent = False
    """Whether the buffer holds a rollout that has been learned from."""
    _kept: dict[str, float] | None = None
    """The figures of the last rollout, if a line of metrics is due before the next one ends."""

    def __init__(self, spec: Spec, agent: Agent, buffer: Buffer) -> None:
        super().__init__(spec, agent, buffer)
        if agent.abilities.self_imitation and spec.agent.values()["self_imitation"]:
            self.wrap(Imitation(cast(PPO, agent), buffer))

    def acts_at_random(self, step: int) -> bool:
        return False

    def rows_ahead(self) -> int:
        return self.buffer.capacity - (0 if self.is_spent else len(self.buffer))

    def idle_until(self, step: int) -> int:
        steps = self.rows_ahead() // self.players - self.spec.env.num_envs + 1
        return step + steps if self._may_wait else step

    def store(self, steps: Steps) -> None:
        if self.is_spent:  # cleared only now, so that the last rollout is there when the run ends
            step, every = self.buffer.ids.stop, self.spec.log.every
            to_next_line = min(every - step % every, self.spec.length - step)
            self._kept = self._measure() if to_next_line <= self.buffer.capacity else None
            self.buffer.clear()
            self.is_spent = False
        self.buffer.extend(steps)

    def _measure(self) -> dict[str, float]:
        return metrics.of_rollout(self.agent, _probe(self.buffer, self.buffer.ids, len(_SPREAD)))

    def _figures_of_rows(self, drawn: Array) -> dict[str, float]:
        return self._measure() if self.is_spent else self._kept or {}

    def _epoch(self) -> Iterator[Batch]:
        """Small rows in a plain shuffle are read many batches at a time, which is quicker."""
        buffer, size = self.buffer, self.batch_size
        together = _BYTES_AT_ONCE * len(buffer) // (buffer.nbytes * size)
        if together < 2 or type(buffer.sampler) is not Uniform or self.spec.memory:
            return buffer.epoch(size)
        return (batch for rows in buffer.epoch(together * size) for batch in pieces(rows, size))

    def bind(self, calls: Calls, tape: Tape, turn: Array) -> tuple[Calls, int, Array]:
        """Shuffling for all epochs. Gives the update of number `turn[0]`, their count, and ids."""
        rows, size, update = self.buffer.capacity, self.batch_size, calls.part()
        needs(type(self) is Rollouts and type(self.buffer.sampler) is Uniform and not self._sources)
        epochs, buffer = self.spec.agent.values()["epochs"], BoundBuffer(self.buffer, calls)
        needs(not rows % size and epochs * rows <= _MOST_SLOTS and not tape.span_of("out.stop"))
        orders, slots = np.zeros((epochs, rows), np.int64), np.zeros(size, np.int64)
        for order in orders:
            buffer.shuffle(calls, order)
        update.copy(slots, orders.reshape(-1, size), turn[0, ...])
        bind_update(self.agent, update, tape, batch := buffer.gather(update, slots))
        return update, orders.size // size, batch.ids

    def _epochs(self, is_last: bool) -> Iterator[Batch]:
        buffer, size = self.buffer, self.agent.settings.batch_size
        # A vector env that skips rows would give a new size each time, and each needs a tape.
        is_short = len(buffer) < buffer.capacity and not is_last
        least = min(self.batch_size, buffer.capacity) * is_short
        if len(buffer) == buffer.capacity and self.whole_epochs and self.whole_epochs():
            return
        for _ in range(self.spec.agent.values()["epochs"]):
            for batch in islice(self._epoch(), math.ceil(len(buffer) / size)):
                rows = len(batch.ids)
                yield batch if rows >= least else rows_of(batch, np.arange(least) % rows)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        agent, buffer = self.agent, self.buffer
        # The run's last rollout may be short. A very short one would do more harm than good.
        is_last = stop >= self.spec.length and len(buffer) >= min(agent.settings.batch_size, stop)
        if is_last or len(buffer) + self.players * self.spec.env.num_envs > buffer.capacity:
            self.is_spent = True
            with evaluating(agent, explore=True):
                buffer.annotate(**agent.prepare(buffer.steps()))
            batches: Iterable[Batch] = self._epochs(is_last)
            for source in self._sources:
                batches = source.beside(batches, self.batch_size)
            yield from batches


def schedule_of(spec: Spec) -> type[Schedule]:
    assert issubclass(spec.schedule.part, Schedule)
    return spec.schedule.part
