"""Processes whose truth is known, each with a rule that logs it and other rules to judge.

A process steps many copies of itself at once. A rule is `rule(obs, rng)`, and gives their actions.
"""

import numpy as np


class Process:
    steps = None
    """An episode's time limit. With none, it is a series."""
    rows = 6000
    choices = None
    columns = ()

    def __init__(self, copies, rng):
        self.copies, self.rng, self.time = copies, rng, 0
        self.start()

    def noise(self, size):
        return self.rng.normal(0, size, self.copies)

    def full(self, value):
        return np.full(self.copies, float(value))


def linear(base, gain, target, noise, low, high, column=0):
    def rule(obs, rng):
        amounts = base + gain * (target - obs[:, column]) + rng.normal(0, noise, len(obs))
        return amounts.clip(low, high)[:, None]

    return rule


def threshold(level, slips, column=0, above=False):
    def rule(obs, rng):
        wanted = (obs[:, column] < level) != above
        return (
            np.where(rng.random(len(obs)) < slips, rng.random(len(obs)) < 0.5, wanted)[:, None] * 1
        )

    return rule


class Room(Process):
    """Heat costs now and pays later, and the weather wanders through the day."""

    columns, actions = ("temperature", "outdoor", "hour"), ("power",)
    logs = (linear(2, 0.2, 20, 0.4, 0, 5), linear(1.6, 0.3, 19, 0.8, 0, 5))
    rules = tuple(
        linear(*own, 0, 0, 5)
        for own in ((2, 0.6, 20), (1.6, 0.2, 20), (2.3, 0.2, 20), (1.8, 0.4, 19.5), (0, 0, 20))
    )

    def start(self):
        self.inside, self.front = self.full(20), self.noise(1.5)

    def observe(self):
        hour = self.time / 12 % 24
        self.outside = 10 + 2 * np.sin(hour * np.pi / 12) + self.front
        return np.column_stack([self.inside, self.outside, self.full(hour)])

    def step(self, action):
        power = action[:, 0]
        reward = -abs(self.inside - 20) - 0.5 * power
        self.inside = (
            self.inside + 0.1 * (self.outside - self.inside) + 0.5 * power + self.noise(0.2)
        )
        self.front = 0.99 * self.front + self.noise(0.2)
        return reward, False


class Dryer(Process):
    """Steam acts after six steps, through a sensor with noise. The rule has little of its own."""

    columns, actions = ("moisture", "feed"), ("steam",)
    logs = (linear(5, -0.25, 8, 0.15, 0, 10), linear(4.6, -0.1, 8, 0.5, 0, 10))
    rules = tuple(
        linear(*own, 0, 0, 10)
        for own in ((5.2, -0.25, 8), (4.75, -0.25, 8), (5, -0.4, 8), (4.6, 0, 8), (6.5, -0.2, 8))
    )

    def start(self):
        self.moisture, self.feed, self.pipe = self.full(8), self.full(0), [self.full(5)] * 6

    def observe(self):
        return np.column_stack([self.moisture + self.noise(0.1), 30 + self.feed])

    def step(self, action):
        self.pipe = [*self.pipe, action[:, 0]]
        settles = 8.5 + 0.5 * self.feed - 4 * np.tanh((self.pipe.pop(0) - 5) / 2)
        self.moisture = self.moisture + 0.12 * (settles - self.moisture) + self.noise(0.05)
        self.feed = 0.95 * self.feed + self.noise(0.3)
        return -((self.moisture - 8) ** 2) - 0.3 * action[:, 0], False


class Chiller(Process):
    """A thermostat that seldom slips, under a load and a fouling that nothing measures."""

    columns, actions, choices = ("temperature",), ("compressor",), 2
    logs = (threshold(5, 0.04, above=True), threshold(4, 0.3, above=True))
    rules = tuple(threshold(level, 0, above=True) for level in (3.5, 4.2, 4.7, 5.4, 7))

    def start(self):
        self.warmth, self.load, self.coil = self.full(5), self.noise(0.05), self.full(0.5)

    def observe(self):
        return (self.warmth + self.noise(0.05)).round(1)[:, None]

    def step(self, action):
        self.coil += 0.5 * (action[:, 0] - self.coil)
        cooling = (0.9 + 0.1 * np.sin(self.time / 700)) * self.coil
        self.warmth = (
            self.warmth + 0.03 * (18 - self.warmth) + self.load - cooling + self.noise(0.1)
        )
        self.load = 0.998 * self.load + self.noise(0.003)
        return -np.maximum(self.warmth - 4.5, 0) - 1.5 * action[:, 0], False


class Machine(Process):
    """It earns until it wears out, and a service costs."""

    steps, columns, actions, choices = 30, ("wear",), ("service",), 2
    logs = (threshold(9, 0.3, above=True), threshold(4, 0.5, above=True))
    rules = tuple(threshold(level, 0, above=True) for level in (1, 2, 3, 4, 9))

    def start(self):
        self.wear = self.full(0)

    def observe(self):
        return self.wear[:, None]

    def step(self, action):
        self.wear = (self.wear + self.rng.integers(3, size=self.copies)) * (1 - action[:, 0])
        return 1 - 1.5 * action[:, 0] + self.noise(0.3), self.wear >= 6


class Stock(Process):
    """Whole units, lost sales, and a demand whose spread grows with the season."""

    steps, columns, actions = 20, ("stock", "season"), ("order",)
    logs = (linear(0, 1, 14, 3, 0, 30), linear(6, 0.4, 10, 2, 0, 30))
    rules = tuple(
        linear(*own, 0, 0, 30)
        for own in ((0, 1, 10), (0, 1, 13), (0, 1, 17), (7, 0.5, 8), (3, 0, 0))
    )

    def start(self):
        self.stock, self.season = self.full(5), self.rng.uniform(0.6, 1.4, self.copies)

    def observe(self):
        return np.column_stack([self.stock, self.season])

    def step(self, action):
        order = action[:, 0].round()
        sold = np.minimum(self.stock + order, self.rng.poisson(8 * self.season))
        self.stock = self.stock + order - sold
        return 3 * sold - order - 0.4 * self.stock, False


class Price(Process):
    """Single decisions, with no propensities."""

    steps, columns, actions = 1, ("quality", "rivals", "noise"), ("price",)
    logs = (linear(5, -1, 0, 1.5, 1, 12), linear(4, -0.5, 0, 0.7, 1, 12))
    rules = tuple(
        linear(*own, 0, 1, 12)
        for own in ((5, -1.5, 0), (4, -0.5, 0), (3, -1, 0), (5.5, 0, 0), (8, -1, 0))
    )

    def start(self):
        self.seen = self.rng.normal(size=(self.copies, 3))

    def observe(self):
        return self.seen

    def step(self, action):
        worth = (
            6 + 1.5 * self.seen[:, 0] - 0.7 * self.seen[:, 1] + self.rng.logistic(size=self.copies)
        )
        return (action[:, 0] - 1) * (worth > action[:, 0]), False


def paired(first, second):
    return lambda obs, rng: np.hstack([first(obs, rng), second(obs, rng)])


class Reactor(Process):
    """Kept aside. Two inputs, a reaction that heats itself, a late coolant, a fading catalyst."""

    columns, actions = ("temperature", "concentration", "inlet"), ("coolant", "feed")
    logs = tuple(
        paired(linear(3, -0.25, 60, noise, 0, 8), linear(feed, 0.5, 0.5, noise / 4, 0.2, 2, 1))
        for noise, feed in ((0.2, 1), (0.6, 0.9))
    )
    rules = tuple(
        paired(linear(base, gain, 60, 0, 0, 8), linear(feed, 0.5, 0.5, 0, 0.2, 2, 1))
        for base, gain, feed in (
            (3, -0.25, 1.08), (3.3, -0.25, 0.92), (2.7, -0.3, 1), (3, -0.25, 0.8), (4, -0.1, 1.6),
        )
    )  # fmt: skip

    def start(self):
        self.heat, self.left, self.inlet = self.full(60), self.full(0.5), self.full(0)
        self.pipe, self.catalyst = [self.full(3)] * 3, self.noise(0.05)

    def observe(self):
        seen = self.heat + self.noise(0.1), self.left + self.noise(0.003), 40 + self.inlet
        return np.column_stack(seen)

    def step(self, action):
        self.pipe = [*self.pipe, action[:, 0]]
        made = 0.1 * self.left * np.exp(0.04 * (self.heat - 60) + self.catalyst)
        self.left = self.left + 0.1 * action[:, 1] * (1 - self.left) - made
        cooled = 0.02 * action[:, 1] * (self.heat - 40 - self.inlet) + 0.2 * self.pipe.pop(0)
        self.heat = self.heat + 20 * made - cooled + self.noise(0.05)
        self.inlet = 0.97 * self.inlet + self.noise(0.5)
        self.catalyst = 0.999 * self.catalyst + self.noise(0.002)
        costs = 0.05 * action[:, 0] + 0.3 * action[:, 1] + 0.05 * np.maximum(self.heat - 61, 0) ** 2
        return 30 * made - costs, False


class Reservoir(Process):
    """Kept aside. Bursts of rain, a price that varies, and an episode that a flood ends."""

    steps, columns, actions = 50, ("level", "price", "is_raining"), ("release",)
    logs = (linear(1, -0.3, 5, 0.5, 0, 4), linear(0.8, -0.15, 6, 0.3, 0, 4))
    rules = (
        linear(1, -0.3, 6.5, 0, 0, 4), linear(1.2, -0.5, 5, 0, 0, 4), linear(0.7, -0.1, 6, 0, 0, 4),
        linear(1, -0.3, 3, 0, 0, 4), linear(1, -1.5, 1, 0, 0, 4, 1),
    )  # fmt: skip

    def start(self):
        self.level, self.price = self.rng.uniform(3, 7, self.copies), self.noise(0.3)
        self.rains = self.rng.random(self.copies) < 0.3

    def observe(self):
        return np.column_stack([self.level, np.exp(self.price), self.rains])

    def step(self, action):
        flow = np.minimum(action[:, 0], self.level)
        reward = flow * np.sqrt(self.level) * np.exp(self.price)
        self.level = self.level - flow + 0.4 + self.rains * self.rng.gamma(4, 0.4, self.copies)
        self.price = 0.8 * self.price + self.noise(0.18)
        self.rains = self.rng.random(self.copies) < np.where(self.rains, 0.6, 0.17)
        return reward - 20 * (self.level > 12), self.level > 12


DESIGNED_ON = (Room, Dryer, Chiller, Machine, Stock, Price)
KEPT_ASIDE = (Reactor, Reservoir)
SETTLING = 300


def played(kind, rule, copies, steps, seed):
    """Observations, actions, rewards, ends, and which are real, each by step and copy."""
    rng = np.random.default_rng(seed)
    process, alive, rows = kind(copies, rng), np.ones(copies, bool), []
    for process.time in range(steps):
        obs = process.observe()
        action = rule(obs, rng)
        reward, ended = process.step(action)
        rows.append((obs, action, reward, ended & alive, alive))
        alive = alive & ~np.asarray(ended)
    return [np.array(part) for part in zip(*rows, strict=True)]


def truth(kind, rule):
    """An episode's mean return, or a series' mean reward."""
    if kind.steps is None:
        return played(kind, rule, 200, SETTLING + kind.rows, 7)[2][SETTLING:].mean()
    _, _, reward, _, is_real = played(kind, rule, 400_000 // kind.steps, kind.steps, 7)
    return (reward * is_real).sum(0).mean()


def log(kind, rule, seed, rows=None):
    """The columns of a table, as its owner would export it."""
    rows = rows or kind.rows
    if kind.steps is None:
        obs, action, reward = (
            x[SETTLING:, 0] for x in played(kind, rule, 1, SETTLING + rows, seed)[:3]
        )
        more = {"time": np.datetime64("2025-01-01T00:00", "ms") + np.arange(rows) * 300_000}
    else:
        parts = played(kind, rule, rows // kind.steps, kind.steps, seed)
        is_real = parts[4].T
        obs, action, reward, ended = (part.swapaxes(0, 1)[is_real] for part in parts[:4])
        episode, time = np.nonzero(is_real)
        more = {
            "episode": episode,
            "terminated": ended,
            "truncated": (time == kind.steps - 1) & ~ended,
        }
        more = more if kind.steps > 1 else {}
    names = (*kind.columns, *kind.actions, "reward")
    return dict(zip(names, (*obs.T, *action.T, reward), strict=True)) | more
