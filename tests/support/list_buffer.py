"""A slow, obvious twin of `Buffer`: a list of every row ever added, and the design's rules."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(eq=False)
class Row:
    id: int
    obs: np.ndarray
    action: int
    reward: float
    next_obs: np.ndarray
    terminated: bool
    truncated: bool
    stream: int | None
    before: Row | None = None
    after: Row | None = None
    mass: float = 0.0
    error: float = np.inf


class ListBuffer:
    def __init__(self, capacity, sampler, n_step, gamma):
        self.capacity, self.sampler, self.n_step, self.gamma = capacity, sampler, n_step, gamma
        self.rows = []
        self.next_id = self.dropped_updates = 0
        self.largest = 1.0

    def _open_tail(self, stream):
        rows = [row for row in self.rows if row.stream == stream and stream is not None]
        return rows[-1] if rows and not (rows[-1].terminated or rows[-1].truncated) else None

    def add(self, **values):
        row = Row(self.next_id, **values)
        tail = self._open_tail(row.stream)
        if tail and np.array_equal(tail.next_obs, row.obs):
            row.before, tail.after = tail, row
        row.mass = self._mass(0.0) if self.sampler.get("initial") == "eps" else self.largest
        self.rows = [*self.rows, row][-self.capacity :]
        self.next_id += 1

    def cut(self, stream):
        if tail := self._open_tail(stream):
            tail.truncated = True

    def clear(self):
        self.rows, self.largest = [], 1.0

    def _mass(self, error):
        if self.sampler["kind"] == "lap":
            return max(error, 1.0) ** self.sampler["alpha"]
        return (error + self.sampler.get("eps", 0.0)) ** self.sampler.get("alpha", 0.0)

    def update(self, ids, errors):
        live = {row.id: row for row in self.rows}
        worst = {}
        for row_id, error in zip(ids, errors, strict=True):
            if row_id in live:
                worst[live[row_id]] = max(abs(error), worst.get(live[row_id], 0.0))
            else:
                self.dropped_updates += 1
        for row, error in worst.items():
            row.error = error
            row.mass = max(self._mass(error), self.sampler.get("eta", 0.0) * row.mass)
            self.largest = max(self.largest, row.mass)
        for row, mass in [(row, row.mass) for row in worst]:
            for k in range(1, self.sampler.get("window", 0) + 1):
                row = row.before
                if row not in self.rows:
                    break
                share = self.sampler["rho"] ** k * mass
                if self.sampler["mode"] == "add":
                    row.mass = min(row.mass + share, self.largest)
                else:
                    row.mass = max(row.mass, share)

    def probabilities(self):
        masses = np.array([row.mass for row in self.rows])
        return self.mixed(masses if masses.any() else masses + 1)

    def mixed(self, masses):
        is_exact = "beta" not in self.sampler and self.sampler.get("correct", True)
        return (1 - 0.2 * is_exact) * masses / masses.sum() + 0.2 * is_exact / len(masses)

    @staticmethod
    def onward(row, length):
        rows = [row]
        while len(rows) < length and rows[-1].after:
            rows.append(rows[-1].after)
        return rows

    @staticmethod
    def stack(row, frames):
        """The obs of `row` and of those before it, oldest first; an episode's first repeats."""
        rows = [row]
        while len(rows) < frames:
            rows.append(rows[-1].before or rows[-1])
        return [row.obs for row in reversed(rows)]

    def transition(self, row, frames=None):
        window = self.onward(row, self.n_step)
        last = window[-1]
        obs, next_obs = row.obs, last.next_obs
        if frames:
            obs, next_obs = self.stack(row, frames), [*self.stack(last, frames)[1:], next_obs]
        return {
            "obs": np.array(obs),
            "action": row.action,
            "reward": sum(self.gamma**k * step.reward for k, step in enumerate(window)),
            "discount": 0.0 if last.terminated else self.gamma ** len(window),
            "next_obs": np.array(next_obs),
            "terminated": last.terminated,
            "truncated": last.truncated,
        }

    def sequence(self, row, length):
        steps = [self.transition(step) for step in self.onward(row, length)]
        padding = length - len(steps)
        columns = {name: [step[name] for step in steps] for name in steps[0]}
        columns["mask"] = [True] * len(steps)
        return {name: part + [np.zeros_like(part[0])] * padding for name, part in columns.items()}
