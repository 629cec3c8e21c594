"""A policy's value, by replaying the log under it in an ensemble of fitted models.

What a model fails to explain in a logged step is that step's luck: weather, drift, noise. A replay
meets the same luck in the same order, so the logged actions would give back the log exactly, and
what differs is the policy's doing (as in Buesing et al. 2019).
"""

import math

import numpy as np
import scipy

from rlbuf.core.data import Array, Nested, leaves, map_leaves
from rlbuf.core.progress import report

from .candidates import Candidate
from .classifiers import classifiers
from .dynamics import Dynamics, draws_behind
from .history import History, Span
from .intervals import Found, error_of_mean, spread_of
from .logged import Logged
from .regression import Pilot, fit
from .support import Habit, Support

MEMBERS = 12
MOST_STEPS = 100_000
"""That one member plays, if the episodes are short enough for 30 of them to fit."""
_STEPS_CHECKED = 4000
_LOST_MARGINS = 5


class Replay:
    def __init__(self, logged: Logged) -> None:
        self._logged, rng = logged, np.random.default_rng(0)
        group, self._now = logged.group, logged.points[logged.state]
        self._then, ended = logged.points[logged.next_state], ~logged.goes_on[:, None]
        x = np.hstack([self._now, logged.amounts(logged.codes)])
        self._support, self._history = Support(x, group), History(logged)
        self._habit, self._looks_ahead = Habit(logged, self._history, x), False
        amounts = x[:, self._now.shape[1] :]
        coming = np.where(logged.has_next[:, None], np.roll(amounts, -1, 0), amounts)
        resamples = rng.exponential(size=(MEMBERS, group.max() + 1))[:, group]
        self._dynamics, self._end, after, drifts = None, None, x[:, :0], np.zeros(1)
        if len(moved := np.flatnonzero(logged.has_next)):
            outcomes = np.column_stack([self._then - self._now, logged.reward])[moved]
            given = x[moved], np.hstack([x, self._then])[moved]  # a reward may go by what followed
            parts = zip(given, np.hsplit(outcomes, [-1]), strict=True)
            fitted = np.hstack([fit(inputs, own, rng)(inputs) for inputs, own in parts])
            drifts = self._history.explain(moved, outcomes, fitted)

            # A cost on moving the action is no line, and may be booked on either side of the move.
            def matters(more: Array, share: float) -> bool:
                left, reward = outcomes[:, -1] - fitted[:, -1], outcomes[:, -1:]
                noise = Pilot(np.hstack([given[1], more[moved]]), reward, rng).noise[0]
                return bool(max(noise, 0.03) * reward.std() < share * left.std())

            last = [Span(column, 1, 2) for column in range(self._now.shape[1], x.shape[1])]
            if matters(self._history.values(last), 0.8):
                self._history.spans = sorted({*self._history.spans, *last})
            self._looks_ahead = matters(coming, 0.4)
            x = np.hstack([x, self._history.values(self._history.spans)])
            report("fitting a model", 0.2)
            self._dynamics = Dynamics(logged, x, self._history, drifts[:-1], resamples, rng)
            after = self._dynamics.arrivals
        report("fitting a model", 0.7)
        if ended.any():
            expected = x if self._dynamics is None else np.hstack([x, self._dynamics.expected])
            self._end = classifiers(expected, ended[:, 0], resamples, group % 3 == 0, rng)
            self._fate = draws_behind(scipy.special.expit(self._end(expected)), ended, rng)[..., 0]
        x = np.hstack([x, after, ended, *[coming] * self._looks_ahead], dtype=np.float32)
        self._reward = Pilot(x, logged.reward[:, None], rng, drifts[-1]).ensemble(resamples)
        self._bonus = logged.reward - self._reward(x)[..., 0]

    def _obs(self, points: Array) -> Nested:
        flat, obs = points.reshape(-1, points.shape[-1]), self._logged.obs
        parts = iter(np.split(flat, np.cumsum([leaf[0].size for _, leaf in leaves(obs)]), 1))

        def shaped(known: Array) -> Array:
            part = next(parts).reshape(-1, *known.shape[1:])
            # An id that the log lacks may be none that the policy takes.
            part = part if known.dtype.kind == "f" else part.clip(known.min(), known.max())
            return part.astype(known.dtype)

        return map_leaves(shaped, obs)

    def _starts(self, gamma: float) -> tuple[Array, Array, Array]:
        """For each member, the episodes or blocks that it replays; and their rows and lengths."""
        logged = self._logged
        if logged.is_series:
            lengths = np.bincount(logged.group)
            cases = np.tile(np.arange(len(lengths)), (MEMBERS, 1))
            return cases, (lengths.cumsum() - lengths)[cases], lengths[cases]
        whole = np.flatnonzero(logged.is_whole)
        count = min(len(whole), max(MOST_STEPS // len(logged.clock(gamma)), 30))
        cases = np.resize(np.random.default_rng(0).permutation(len(whole)), (MEMBERS, count))
        return cases, logged.firsts[whole[cases]], logged.lengths[whole[cases]]

    def __call__(self, candidate: Candidate, gamma: float) -> Found:
        logged, members, history = self._logged, np.arange(MEMBERS)[:, None], self._history
        rng, habit = np.random.default_rng(0), self._habit
        cases, starts, lengths = self._starts(gamma)
        wait = max([logged.settling_steps, *(3 * span.far for span in history.spans)])
        wait *= logged.is_series
        clock = np.ones(wait + lengths.max()) if logged.is_series else logged.clock(gamma)
        rows, alive = (starts - wait) % len(logged), np.ones(starts.shape)
        now, follow = self._now[rows], history.follower(history.spans + habit.spans, rows)
        carry, codes = candidate.act(candidate.start(rows.size), self._obs(now))
        totals, beyond, steps, seen = 0 * alive, 0.0, 0.0, []
        stride = -(-len(clock) * rows.size // (20 * _STEPS_CHECKED))
        for time in range(len(clock)):
            amounts, age = logged.amounts(codes).reshape(*rows.shape, -1), time - wait
            taken, following = np.concatenate([now, amounts], -1), (rows + 1) % len(logged)
            past, latest = np.split(follow(rows, taken), [len(history.spans)], -1)
            x, ended = np.concatenate([taken, past], -1), np.zeros(rows.shape, bool)
            after = expected = now[..., :0]
            if self._dynamics:
                now, expected = self._dynamics(x, rows, age < lengths, rng)
                after = now
                if logged.is_series:  # across a hole, it jumps as the log does
                    now = self._dynamics.limits(after + self._now[following] - self._then[rows])
                carry, codes = candidate.act(carry, self._obs(now))
            if self._end:
                odds = self._end(np.concatenate([x, expected], -1))[..., 0]
                ended = self._fate[members, rows] < scipy.special.expit(odds)
            coming = [logged.amounts(codes).reshape(amounts.shape)] * self._looks_ahead
            reward = self._reward(np.concatenate([x, after, ended[..., None], *coming], -1))[..., 0]
            counts = ((age >= 0) & (age < lengths)) / lengths if logged.is_series else alive
            totals += (paid := counts * (reward + self._bonus[members, rows]))
            beyond += paid.mean() * (age >= logged.lengths.max())
            steps += counts.mean()
            picked = (rng.random(rows.shape) * stride < 1) & (counts > 0)
            has_past = habit.has_past[rows] if logged.is_series else time > 1
            is_new = habit.is_broken(taken, latest) & has_past
            seen.append((taken[picked], counts[picked], is_new[picked]))
            if not logged.is_series:  # a time limit that the logged episode met or outlasted holds
                is_cut = (age == lengths - 1) & logged.goes_on[rows]
                alive = alive * gamma * ~ended * np.where(age < lengths, ~is_cut, clock[time])
                if not alive.any():
                    break
            rows = following
            report("estimating", time / len(clock))
        points, counts, is_new = map(np.concatenate, zip(*seen, strict=True))
        picked = rng.choice(len(points), _STEPS_CHECKED, p=counts / counts.sum())
        near, is_far = self._support(points[picked])
        is_far |= is_new[picked]
        gains = totals - logged.returns(gamma)[cases]

        def error(each: Array) -> float:
            """That of the model, and that of the luck in these cases."""
            played = np.bincount(cases.ravel())
            by_case = np.bincount(cases.ravel(), each.ravel())[played > 0] / played[played > 0]
            return math.hypot(spread_of(each.mean(1)), error_of_mean(by_case, logged.is_series))

        return Found(
            gains.mean(), error(gains), error(totals), np.bincount(near, minlength=len(logged)),
            is_far.mean(), gains.mean(1), steps, beyond, alive.mean() * (not logged.is_series),
            float(np.mean(self._support.overshoot(points[picked]) > _LOST_MARGINS)),
        )  # fmt: skip
