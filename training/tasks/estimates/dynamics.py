"""The state that a state and an action lead to, given the luck of a logged step."""

import numpy as np

from rlbuf.core.data import Array

from .history import History
from .logged import Logged
from .regression import Pilot, fit, surprises


def draws_behind(chances: Array, happened: Array, rng: np.random.Generator) -> Array:
    """Uniform draws that fall below these chances just where the log says that they did."""
    chances, draws = chances.clip(0, 1), rng.random(chances.shape)
    return np.where(happened, draws * chances - 1e-6, chances + draws * (1 - chances) + 1e-6)


def _beyond(x: Array, given: Array) -> Array:
    """What a line through `given` leaves of each column."""
    line = np.column_stack([given, np.ones(len(x))])
    return np.asarray(x - line @ np.linalg.lstsq(line, x)[0])


def _unreached(
    x: Array, changes: Array, history: History, rows: Array, rng: np.random.Generator
) -> Array:
    """Which columns of the state no action reaches, by these `rows` of the log.

    What follows the weather also foretells it, so an input must tell more than a column's past.
    """
    sources = [*range(x.shape[1] - len(history.spans)), *(span.column for span in history.spans)]
    pilot, left = Pilot(x, changes, rng), np.arange(changes.shape[1])
    some = pilot.rows[:: 1 + len(pilot.rows) // 20_000]
    x, changes, rows = x[some], changes[some], rows[some]
    while len(left):
        own, targets = np.isin(sources, left), changes[:, left]
        errors = targets - fit(x[:, own], targets, rng)(x[:, own])
        past = np.hstack([x[:, own], history.values(history.candidates(left.tolist()))[rows]])
        others, errors = np.hsplit(_beyond(np.hstack([x[:, ~own], errors]), past), [-len(left)])
        evidence = -2 * len(x) * np.log(Pilot(others, errors, rng).noise)
        is_reached = evidence > 12 + 3 * others.shape[1] ** 0.5
        is_reached |= errors.std(0) > np.maximum(3 * pilot.noise[left], 0.1) * targets.std(0)
        is_reached &= np.ptp(targets, axis=0) > 0
        if not is_reached.any():
            break
        left = left[~is_reached]
    return np.isin(np.arange(changes.shape[1]), left)


def _is_controlled(states: Array, actions: Array) -> Array:
    """For each column, whether the logged actions answered to it."""
    x = (states - states.mean(0)) / np.maximum(states.std(0), 1e-30)
    inverse = np.linalg.inv(x.T @ x + 1e-3 * np.eye(x.shape[1]))
    weights, noise = inverse @ (x.T @ (actions - actions.mean(0))), _beyond(actions, x).var(0)
    return np.asarray((weights**2 > 14 * noise * inverse.diagonal()[:, None]).any(1))


class Limits:
    """What no logged state breaks, and a model's errors soon would."""

    def __init__(self, rows: Array, states: Array) -> None:
        low, high = states.min(0), states.max(0)
        # A column may leave its range by that range's width, unless it stops at zero or piles up.
        self._low = np.where((low == 0) | self._piles_up(rows), low, 2 * low - high)
        self._high = np.where(self._piles_up(-rows), high, 2 * high - low)
        squares = states[:: 1 + len(states) // 100] ** 2
        is_round = (abs(squares[..., None] + squares[:, None] - 1) < 1e-3).all(0)
        is_round &= (states % 1).any(0)
        self._circles = np.argwhere(np.triu(is_round, 1))
        """The pairs of columns that are an angle's sine and cosine."""

    @staticmethod
    def _piles_up(rows: Array) -> Array:
        """For each column, whether its lowest value is commoner than the next."""
        counts = (np.unique(column, return_counts=True)[1] for column in rows.T)
        return np.array([len(own) < 3 or own[0] > max(own[1], len(rows) / 500) for own in counts])

    def __call__(self, states: Array) -> Array:
        states = states.clip(self._low, self._high).astype(np.float32)
        for pair in self._circles:
            states[..., pair] /= np.linalg.norm(states[..., pair], axis=-1, keepdims=True) + 1e-12
        return states


class Dynamics:
    """Arrays have an axis for the members, one for the rows, and one for the state's columns."""

    def __init__(
        self, logged: Logged, x: Array, history: History, drifts: Array, resamples: Array,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        """`x` has each row's state, action and spans."""
        points, moved, width = logged.points, logged.has_next, logged.points.shape[1]
        now, then, present = (
            x[:, :width],
            points[logged.next_state],
            x.shape[1] - len(history.spans),
        )
        self._then, self._has_next, self._low = then, moved, points.min(0)
        self._is_whole, self.limits = (points == points.round()).all(0), Limits(then[moved], points)
        self._is_flag = flags = self._is_whole & (np.ptp(points, axis=0) == 1)
        changes = (then - now)[moved]

        # A replay takes from the log what no action reaches, such as the weather. But an effect may
        # be too weak to show, so some members doubt it of a column that the logged rule watched.
        is_unreached = _unreached(x[moved], changes, history, np.flatnonzero(moved), rng)
        is_clockwork = np.isclose(changes, np.median(changes, 0), 0.01, 0).mean(0) > 0.8
        is_suspect = _is_controlled(now.astype(float), x[:, width:present]) & ~is_clockwork
        doubts = np.arange(len(resamples))[:, None, None] % 3 == 0
        self._is_given = is_unreached & ~(is_suspect & (doubts | is_unreached.all()))

        drifts, self._parts = drifts * ~flags, []
        kinds = np.where(is_unreached, -1, drifts)
        for kind in np.unique(kinds):
            pilot = Pilot(x[moved], changes[:, kinds == kind], rng, max(kind, 0))
            self._parts.append((kinds == kind, pilot.ensemble(resamples[:, moved])))
        expected = self._expected(x)
        self.expected = expected.mean(0)
        self.arrivals = np.where(moved[:, None], then, self.expected)
        """Each row's next state, or a guess at it."""

        # Luck is a level that wanders, and noise, whose size may go by the state and the action.
        self._level = (then - expected) * moved[:, None]
        self._noise = self._level.copy()
        for column in np.flatnonzero(kinds > 0):
            self._noise[..., column] = surprises(self._level[..., column].T, kinds[column]).T
        self._level -= self._noise
        sizes = abs(self._noise[:, moved].mean(0))
        self._sizes, usual = fit(x[moved], sizes, rng), sizes.mean(0) + 1e-20
        self._size_limits = usual / 5, 3 * usual
        self._noise /= self._size(x)
        low = self._low[flags]
        self._noise[..., flags] = draws_behind(
            expected[..., flags] - low, then[:, flags] > low, rng
        )

    def _expected(self, x: Array) -> Array:
        changes = np.concatenate([ensemble(x) for _, ensemble in self._parts], -1)
        order = np.concatenate([np.flatnonzero(columns) for columns, _ in self._parts])
        return np.asarray(x[..., : len(order)] + changes[..., order.argsort()])

    def _size(self, x: Array) -> Array:
        return np.asarray(self._sizes(x).clip(*self._size_limits))

    def __call__(
        self, x: Array, rows: Array, is_own: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """With and without the luck of these rows, which may be the episode's own."""
        at, expected, low = (np.arange(len(x))[:, None], rows), self._expected(x), self._low
        after = expected + self._level[at] + self._noise[at] * self._size(x)
        if self._is_whole.any():
            rounded = np.floor(after + rng.uniform(0.01, 0.99, after.shape))
            flags = low + (self._noise[at] < (expected - low).clip(0, 1))
            after = np.where(self._is_flag, flags, np.where(self._is_whole, rounded, after))
        is_given = self._is_given & (is_own & self._has_next[rows])[..., None]
        return self.limits(np.where(is_given, self._then[rows], after)), expected
