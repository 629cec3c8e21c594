"""What is done to a rollout's rewards: scaling, and a bonus for novelty."""

import numpy as np

from rlbuf.core.data import Array, State, Steps

from ..spaces.moments import CLIP, Moments
from .advantages import accumulate

FADING_FINDS = 100


class RewardScaler:
    """Divides rewards by the running deviation of the discounted return."""

    def __init__(self, gamma: float) -> None:
        self.gamma = float(gamma)
        self.moments = Moments(np.ones(1))
        self.factor = self.moments.scale
        self.returns = np.zeros(0)  # of each stream's open episode

    def scale(self, steps: Steps) -> Array:
        lanes = np.maximum(steps.stream, 0)
        self.returns = np.pad(self.returns, (0, max(0, int(lanes.max()) + 1 - len(self.returns))))
        returns = steps.reward.astype(float)
        ended = steps.terminated | steps.truncated
        accumulate(returns, ended, lanes, self.gamma, self.returns, False)
        self.moments.absorb(returns[:, None])
        return self.scaled(steps.reward)

    def scaled(self, rewards: Array) -> Array:
        scaled: Array = np.clip(rewards * self.factor[0], -CLIP, CLIP)
        return scaled

    def state(self) -> State:
        return {"returns": self.returns, "moments": self.moments.state()}

    def restore(self, state: State) -> None:
        self.returns = state["returns"]
        self.moments.restore(state["moments"])


class Novelty:
    """A bonus for observations far from the mean so far, until there is something to learn from.

    For one-hot states it goes as one over the root of their visits. A *find* is a step that pays
    more than the first rollout's median, or that ends its episode where steps pay or cost anything.
    """

    def __init__(self, size: int) -> None:
        self.moments, self.finds = Moments(np.ones(size)), 0
        self.usual: float | None = None

    def weigh(self, steps: Steps) -> float:
        """Count these steps' finds. It is 1 with none, and 0 for good after `FADING_FINDS`."""
        if self.finds < FADING_FINDS:
            self.usual = float(np.median(steps.reward)) if self.usual is None else self.usual
            is_find = (steps.reward > self.usual) | (steps.terminated & (self.usual != 0))
            self.finds += int(is_find.sum())
        return max(1 - self.finds / FADING_FINDS, 0)

    def bonus(self, features: Array) -> Array:
        """Its mean is 0, so that it pays neither to end an episode nor to prolong one."""
        self.moments.absorb(features)
        distance = np.sqrt(np.square(self.moments.standardize(features)).sum(1))
        bonus: Array = (distance - distance.mean()) / (distance.std() + 1e-6)
        return bonus

    def state(self) -> State:
        return {"moments": self.moments.state(), "finds": self.finds, "usual": self.usual}

    def restore(self, state: State) -> None:
        self.moments.restore(state["moments"])
        self.finds, self.usual = state["finds"], state["usual"]
