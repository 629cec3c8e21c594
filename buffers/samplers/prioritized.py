"""Samplers that draw rows in proportion to a mass kept in a sum tree."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..checks import check_choice, check_range, whole_number
from ..data import Array, State
from ..parts import setting
from . import sum_tree
from .base import Sampler, saved_array, uniform_slots

ALPHA = "How strongly errors count: 0 is uniform."
BETA = "How much of the bias the weights remove: 0 none, 1 all."
BETA_FINAL = "Anneal beta linearly to this over the run. Null keeps it constant."
EPS = "Added to every error, so that no row's chance is zero."
INITIAL = "New rows take the largest mass seen (max) or the mass of error 0 (eps)."


@dataclass(eq=False)
class Weighted(Sampler):
    """A sampler with importance weights, whose exponent may be annealed."""

    alpha: float = 0.6
    beta: float = 0.4
    beta_final: float | None = field(default=None, kw_only=True, metadata={"help": BETA_FINAL})

    def __post_init__(self) -> None:
        check_range("alpha", self.alpha, 0)
        check_range("beta", self.beta, 0, 1)
        if self.beta_final is not None:
            check_range("beta_final", self.beta_final, 0, 1)

    def beta_at(self, progress: float) -> float:
        if self.beta_final is None:
            return self.beta
        return self.beta + (self.beta_final - self.beta) * min(progress, 1.0)


class _Masses(Sampler):
    """The tree, and the largest mass that it has been given."""

    alpha: float
    eps = _least = 0.0

    def start(self) -> None:
        tree = sum_tree.SumTree(self.rows.capacity)
        self._nodes, self._starts = tree._nodes, tree._starts
        self._largest = 1.0

    def _fresh(self, errors: Array) -> Array:
        masses = np.empty(len(errors))
        largest = sum_tree.powers(errors, float(self.eps), self._least, float(self.alpha), masses)
        if largest > sum_tree.MAX_MASS:
            raise ValueError(f"errors holds {errors.max():g}, too large to be a priority")
        self._largest = max(self._largest, largest)
        return masses

    def add(self, slots: Array) -> None:
        sum_tree.fill(self._nodes, self._starts, slots, self._largest)

    def update(self, slots: Array, errors: Array) -> None:
        sum_tree.assign(self._nodes, self._starts, slots, self._fresh(errors))

    def probabilities(self) -> Array:
        size, total = len(self.rows), self._nodes[-1]
        return self._nodes[:size] / total if total else np.full(size, 1 / size)

    def _draw(self, count: int, beta: float) -> tuple[Array, Array | None]:
        if self._nodes[-1] == 0:
            return uniform_slots(self.rng, count, len(self.rows)), None
        slots, ratios = np.empty(count, np.int64), self.rng.random(count)
        sum_tree.draw_stratified(self._nodes, self._starts, ratios, slots, float(beta))
        return slots, ratios if beta else None

    def state(self) -> State:
        return {
            "mass": self._nodes[: len(self.rows)],
            "largest": self._largest,
            "alpha": self.alpha,
        }

    def restore(self, state: State) -> None:
        masses = saved_array(state, "mass", np.float64, len(self.rows))
        check_range("the largest mass", state["largest"], 1, sum_tree.MAX_MASS)
        if not ((masses >= 0) & (masses <= sum_tree.MAX_MASS)).all():
            raise ValueError("the sampler's masses are not all finite and non-negative")
        check_range("the saved alpha", state["alpha"], 0)
        self._largest = float(state["largest"])
        if state["alpha"] and state["alpha"] != self.alpha:  # loaded with another exponent
            power = self.alpha / state["alpha"]
            with np.errstate(over="ignore"):
                masses = np.minimum(masses**power, sum_tree.MAX_MASS)
                self._largest = float(min(np.float64(self._largest) ** power, sum_tree.MAX_MASS))
        sum_tree.assign(self._nodes, self._starts, np.arange(len(masses)), masses)


@dataclass(eq=False)
class Prioritized(Weighted, _Masses):
    """Draws in proportion to (|error| + eps)^alpha, with importance weights."""

    kind = "prioritized"

    alpha: float = setting(0.6, ALPHA)
    beta: float = setting(0.4, BETA)
    eps: float = setting(1e-6, EPS)
    initial: Literal["max", "eps"] = field(default="max", kw_only=True, metadata={"help": INITIAL})

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("eps", self.eps, 0, 1e6)
        check_choice("initial", self.initial, ("max", "eps"))

    def add(self, slots: Array) -> None:
        if self.initial == "max":
            super().add(slots)
        else:
            mass = float(self._fresh(np.zeros(1))[0])
            sum_tree.fill(self._nodes, self._starts, slots, mass)

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        return self._draw(count, self.beta if beta is None else beta)


@dataclass(eq=False)
class PSER(Prioritized):
    """Prioritized sequence replay: a row's priority also decays back through its episode."""

    kind = "pser"
    follows_links = True

    alpha: float = setting(0.5, ALPHA)
    beta: float = setting(0.5, BETA)
    rho: float = setting(0.4, "The factor by which priority decays for each step back.")
    window: int = setting(5, "How many earlier steps a priority reaches.")
    eta: float = setting(0.7, "The least share of its mass that an updated row keeps.")
    mode: Literal["max", "add"] = setting(
        "max", "Whether an earlier row takes the larger of the two masses, or their sum."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("rho", self.rho, 0, 1)
        check_range("eta", self.eta, 0, 1)
        check_choice("mode", self.mode, ("max", "add"))
        self.window = whole_number("window", self.window, 0)

    def update(self, slots: Array, errors: Array) -> None:
        masses = self._fresh(errors)
        chains = self.rows.predecessors(slots, min(self.window + 1, len(self.rows)))
        sum_tree.decay_back(
            self._nodes, self._starts, chains, masses,
            float(self.rho), float(self.eta), self.mode == "add", self._largest,
        )  # fmt: skip


@dataclass(eq=False)
class LAP(_Masses):
    """Loss-adjusted priorities: max(|error|, 1)^alpha with no weights, for a Huber loss."""

    kind = "lap"
    _least = 1.0

    alpha: float = setting(0.4, ALPHA)
    reset_every: int = setting(
        0, "Updates after which new rows' mass falls to the largest that a row still has. 0: never."
    )

    def __post_init__(self) -> None:
        check_range("alpha", self.alpha, 0)
        self.reset_every = whole_number("reset_every", self.reset_every, 0)

    def start(self) -> None:
        super().start()
        self._updates = 0

    def update(self, slots: Array, errors: Array) -> None:
        super().update(slots, errors)
        self._updates += 1
        if self.reset_every and self._updates % self.reset_every == 0:
            self._largest = float(self._nodes[: len(self.rows)].max(initial=1))

    def state(self) -> State:
        return super().state() | ({"updates": self._updates} if self.reset_every else {})

    def restore(self, state: State) -> None:
        super().restore(state)
        self._updates = whole_number("the saved updates", state.get("updates", 0), 0)

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        return self._draw(count, 0.0)
