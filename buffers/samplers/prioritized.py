"""Samplers that draw rows in proportion to a mass kept in a sum tree."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from rlbuf.core.data import Array, State

from ..checks import check_range, whole_number
from ..parts import setting
from . import sum_tree
from .base import Sampler, saved_array

ALPHA = "How strongly errors count: 0 is uniform."
INITIAL = "New rows take the largest mass seen (max) or the mass of error 0 (eps)."

EVEN = 0.2
"""Under exact weights, the share of the draws that is uniform. No weight exceeds its inverse."""


@dataclass(eq=False)
class Weighted(Sampler):
    """A sampler whose importance weights are exact, or else have the exponent `beta`."""

    papers_beta: ClassVar[float] = 0.5

    alpha: float = setting(0.6, ALPHA)
    beta: float | None = setting(
        None,
        "Null weights rows exactly; for dqn, from the middle of the run. A number gives the "
        "paper's rule, whose weights remove that much of the bias: 0 none, 1 nearly all.",
        high=1,
    )
    beta_final: float | None = setting(
        None, "Anneal beta, or else the paper's, linearly to this over the run.", 0, 1, kw_only=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.beta is None and self.beta_final is not None:
            self.beta = self.papers_beta

    @property
    def _even(self) -> float:
        return EVEN if self.beta is None else 0.0

    def beta_at(self, progress: float) -> float:
        first = 1.0 if self.beta is None else self.beta
        if self.beta_final is None:
            return first
        return first + (self.beta_final - first) * min(progress, 1.0)


class _Masses(Sampler):
    """The tree, and the largest mass that it has been given."""

    alpha: float
    eps = _least = 0.0

    @property
    def _even(self) -> float:
        raise NotImplementedError

    def start(self) -> None:
        self._tree = sum_tree.SumTree(self.rows.capacity)
        self._largest = 1.0

    def _fresh(self, errors: Array) -> Array:
        masses = np.empty(len(errors))
        largest = sum_tree.powers(errors, float(self.eps), self._least, float(self.alpha), masses)
        if largest > sum_tree.MAX_MASS:
            raise ValueError(f"errors holds {errors.max():g}, too large to be a priority")
        self._largest = max(self._largest, largest)
        return masses

    def add(self, slots: Array) -> None:
        sum_tree.put_one_mass(self._tree.nodes, self._tree.starts, slots, self._largest)

    def update(self, slots: Array, errors: Array) -> None:
        self._tree.put(slots, self._fresh(errors))

    def probabilities(self) -> Array:
        size, total = len(self.rows), self._tree.total
        shares = self._tree.nodes[:size] / total if total else np.full(size, 1 / size)
        return np.asarray((1 - self._even) * shares + self._even / size)

    def _draw(self, count: int, beta: float) -> tuple[Array, Array | None]:
        tree, ratios, slots = self._tree, self.rng.random(count), np.empty(count, np.int64)
        sum_tree.draw(
            tree.nodes, tree.starts, len(self.rows), self._even, ratios, float(beta), slots
        )
        return slots, ratios

    def state(self) -> State:
        masses = self._tree.nodes[: len(self.rows)]
        return {"mass": masses, "largest": self._largest, "alpha": self.alpha}

    def restore(self, state: State) -> None:
        masses = saved_array(state, "mass", np.float64, len(self.rows))
        check_range("the largest mass", state["largest"], 1, sum_tree.MAX_MASS)
        check_range("the saved alpha", state["alpha"], 0)
        self._largest = float(state["largest"])
        self._tree.set(slots := np.arange(len(masses)), masses)
        if state["alpha"] and state["alpha"] != self.alpha:  # loaded with another exponent
            power = self.alpha / state["alpha"]
            with np.errstate(over="ignore"):
                self._tree.put(slots, np.minimum(masses**power, sum_tree.MAX_MASS))
                self._largest = float(min(np.float64(self._largest) ** power, sum_tree.MAX_MASS))


@dataclass(eq=False)
class Prioritized(Weighted, _Masses):
    """Draws in proportion to (|error| + eps)^alpha, with importance weights."""

    kind = "prioritized"
    papers_beta = 0.4

    eps: float = setting(1e-6, "Added to every error, so that no row's chance is zero.", high=1e6)
    initial: Literal["max", "eps"] = setting("max", INITIAL, kw_only=True)

    def add(self, slots: Array) -> None:
        mass = self._largest if self.initial == "max" else self._fresh(np.zeros(1))[0]
        sum_tree.put_one_mass(self._tree.nodes, self._tree.starts, slots, mass)

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        return self._draw(count, self.beta_at(0) if beta is None else beta)


@dataclass(eq=False)
class PSER(Prioritized):
    """Prioritized sequence replay: a row's priority also decays back through its episode."""

    kind = "pser"
    papers_beta = 0.5
    follows_links = True

    alpha: float = setting(0.7, f"{ALPHA} The paper has 0.5.")
    rho: float = setting(0.4, "The factor by which priority decays for each step back.", high=1)
    window: int = setting(5, "How many earlier steps a priority reaches.")
    eta: float = setting(
        0.0, "The least share of its mass that an updated row keeps. The paper has 0.7.", high=1
    )
    mode: Literal["max", "add"] = setting(
        "max", "Whether an earlier row takes the larger of the two masses, or their sum."
    )

    def update(self, slots: Array, errors: Array) -> None:
        masses = self._fresh(errors)
        chains = self.rows.predecessors(slots, min(self.window + 1, len(self.rows)))
        sum_tree.decay_back(
            self._tree.nodes, self._tree.starts, chains, masses,
            float(self.rho), float(self.eta), self.mode == "add", self._largest,
        )  # fmt: skip


@dataclass(eq=False)
class LAP(_Masses):
    """Loss-adjusted priorities: draws in proportion to max(|error|, 1)^alpha."""

    kind = "lap"
    _least = 1.0

    alpha: float = setting(0.4, ALPHA)
    reset_every: int = setting(
        0, "Updates after which new rows' mass falls to the largest that a row still has. 0: never."
    )
    correct: bool = setting(
        True, "Weight rows exactly. False is the paper's rule: no weights, and a Huber loss."
    )

    @property
    def _even(self) -> float:
        return EVEN if self.correct else 0.0

    def start(self) -> None:
        super().start()
        self._updates = 0

    def update(self, slots: Array, errors: Array) -> None:
        super().update(slots, errors)
        self._updates += 1
        if self.reset_every and self._updates % self.reset_every == 0:
            self._largest = float(self._tree.nodes[: len(self.rows)].max(initial=1))

    def state(self) -> State:
        return super().state() | {"updates": self._updates}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._updates = whole_number("the saved updates", state["updates"], 0)

    def draw(self, count: int, beta: float | None) -> tuple[Array, Array | None]:
        return self._draw(count, self.correct)
