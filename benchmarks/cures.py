"""Three published cures for prioritized replay's faults, written as a user's parts."""

from dataclasses import dataclass, replace

import numba
import numpy as np
import torch

from rlbuf.agents import SAC, Report, compiled
from rlbuf.agents.losses import td_target
from rlbuf.buffers import Prioritized
from rlbuf.training import Section, register
from rlbuf.training.schedules import Replay


def uniform_batch(buffer, count):
    ids = buffer.ids
    return buffer.get(ids.start + buffer.sampler.rng.integers(len(ids), size=count))


@torch.no_grad()
def errors_now(agent, batch):
    """DQN's or SAC's errors on these rows, without learning from them."""
    batch = agent.tensors(batch)
    if isinstance(agent, SAC):
        action, log_prob = agent.sample(batch.next_obs)
        later = agent.critics.least_target(batch.next_obs, action)
        later = later - agent.log_weight.exp() * log_prob
        return agent.critics.loss(batch, td_target(batch, later), "mse")[1]
    best = agent._values(agent.q(batch.next_obs)).argmax(1, keepdim=True)
    later = agent._values(agent.target_q(batch.next_obs)).gather(1, best).view(-1)
    values = agent._values(agent.q(batch.obs)).gather(1, batch.action.long()).view(-1)
    return values - td_target(batch, later)


@register("refreshing")
class Refreshing(Replay):
    """Also rescores `rows` random rows for each row that is learned from."""

    class Settings(Section):
        rows: int = 1

    updates = 0

    def feed_back(self, batch, report):
        super().feed_back(batch, report)
        self.updates += 1
        if self.updates % 16 == 0:
            rows = uniform_batch(self.buffer, 16 * self.batch_size * self.settings.rows)
            self.buffer.update(rows.ids, errors_now(self.agent, rows))


@register("two_batches")
class TwoBatches(Replay):
    def sample(self):
        batch, other = super().sample(), uniform_batch(self.buffer, self.batch_size)
        return replace(batch, extras=batch.extras | {"actor_obs": other.obs.astype(np.float32)})


@register("sac_uniform_actor")
class UniformActor(SAC):
    """The critics learn from the sampler's rows, and the actor from uniform ones."""

    @compiled
    def learn(self, batch):
        with torch.no_grad():
            weight = self.log_weight.exp()
            action, log_prob = self.sample(batch.next_obs)
            later = self.critics.least_target(batch.next_obs, action) - weight * log_prob
        loss, errors = self.critics.loss(batch, td_target(batch, later), self.settings.loss)
        self.critic_optimizer.minimize(loss)
        action, log_prob = self.sample(obs := batch.extras["actor_obs"])
        actor = (weight * log_prob - self.critics.least(obs, action)).mean()
        excess = self.actions.size - log_prob.detach().mean()
        self.actor_optimizer.minimize(actor + self.log_weight * excess)
        self.critics.follow(self.settings.tau)
        return Report({"critic": loss, "actor": actor}, errors)


@numba.njit
def _reliabilities(firsts, after, errors, is_over, largest):
    slots, shares = [], []
    for slot in firsts:
        begin, total = len(slots), 0.0
        while slot >= 0:
            total += errors[slot]
            slots.append(slot)
            shares.append(total)
            slot = after[slot]
        largest = max(largest, total)
        for index in range(begin, len(slots)):
            shares[index] /= total if is_over[slots[-1]] else largest
    return np.array(slots), np.array(shares), largest


@register("reliable")
@dataclass(eq=False)
class Reliable(Prioritized):
    """Pleiss et al. 2025: the mass also has the share of its episode's error that is not later.

    For a buffer that never wraps.
    """

    omega: float = 0.2

    def start(self):
        super().start()
        size = self.rows.capacity
        self.first, self.after = np.arange(size), np.full(size, -1)
        self.errors, self.is_over = np.ones(size), np.zeros(size, bool)
        self.top_error = self.top_sum = 1.0

    def add(self, slots):
        super().add(slots)
        self.errors[slots] = self.top_error
        self.is_over[slots] = self.rows.read("terminated", slots) | self.rows.read(
            "truncated", slots
        )
        for slot, before in self.rows.predecessors(slots, 2).tolist():
            if before >= 0:
                self.first[slot], self.after[before] = self.first[before], slot

    def update(self, slots, errors):
        self.errors[slots] = errors + self.eps
        self.top_error = max(self.top_error, errors.max())
        firsts = np.unique(self.first[slots])
        slots, shares, self.top_sum = _reliabilities(
            firsts, self.after, self.errors, self.is_over, self.top_sum
        )
        super().update(slots, self.errors[slots] * shares ** (self.omega / self.alpha))
