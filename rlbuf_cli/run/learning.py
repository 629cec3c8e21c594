"""When updates happen and what they draw: from replay, or from each finished rollout."""

from collections.abc import Iterator
from typing import Any

from rlbuf.agents import Agent, Report
from rlbuf.buffers import Buffer, Steps

from ..errors import RunError
from ..spec.model import Spec


class Learner:
    def __init__(self, spec: Spec, agent: Agent, buffer: Buffer) -> None:
        self.train, self.agent, self.buffer = spec.train, agent, buffer
        self.spent = False
        """Whether the buffer holds a rollout that has been learned from."""

    def acts_at_random(self, step: int) -> bool:
        return False

    def take(self, steps: Steps, step: int) -> Iterator[Report]:
        """Store the rows that brought the run to `step`, and make the updates that are due."""
        raise NotImplementedError


class ReplayLearner(Learner):
    def acts_at_random(self, step: int) -> bool:
        return step < self.train.warmup_steps

    def _updates_by(self, step: int) -> int:
        train = self.train
        paid = max(0, step - train.warmup_steps) // train.update_every * train.update_every
        return int(paid * train.updates_per_step + 1e-9)

    def take(self, steps: Steps, step: int) -> Iterator[Report]:
        self.buffer.extend(steps)
        return self.learn(self._updates_by(step) - self._updates_by(step - len(steps)))

    def learn(self, updates: int) -> Iterator[Report]:
        agent, buffer = self.agent, self.buffer
        for _ in range(updates):
            batch = buffer.sample(agent.settings.batch_size, buffer.sampler.beta_at(agent.progress))
            report = agent.learn(batch)
            yield report  # first, so that a non-finite loss is reported as such
            if buffer.sampler.uses_errors:
                if report.errors is None:
                    raise RunError(
                        f"{buffer.sampler.kind} needs errors, and the agent reports none."
                    )
                buffer.update(batch.ids, report.errors)


class RolloutLearner(Learner):
    def take(self, steps: Steps, step: int) -> Iterator[Report]:
        agent, buffer = self.agent, self.buffer
        settings: Any = agent.settings  # `register` has made sure of `epochs`
        # Cleared only now, so that the last rollout is still there when the run ends.
        if self.spent:
            buffer.clear()
            self.spent = False
        buffer.extend(steps)
        # The run's last rollout may be short. A very short one would do more harm than good.
        is_last = step >= self.train.steps and len(buffer) >= min(settings.batch_size, step)
        if len(buffer) < buffer.capacity and not is_last:
            return
        self.spent = True
        with agent.evaluating(explore=True):
            buffer.annotate(**agent.prepare(buffer.steps()))
        for _ in range(settings.epochs):
            for batch in buffer.epoch(settings.batch_size):
                report = agent.learn(batch)
                yield report
                if report.stop:
                    return
