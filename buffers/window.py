"""The view for agents with a memory: the stretch of an episode around each row that is drawn."""

from dataclasses import dataclass

import numpy as np

from rlbuf.core.data import Array, Batch
from rlbuf.core.data.extras import AHEAD, CARRY, IS_REAL, LEARNS, OWN_STEP

from .parts import setting
from .storage.store import Store
from .views import Sequence


@dataclass(eq=False)
class Window(Sequence):
    """`length` steps centred on the row, after up to `burn_in` more that only warm a memory up.

    Centred, every step of an episode is learned from about as often, the first ones too. Beside
    `mask`, the extras have `learns` for those steps, and `own` for the row's place. Each step's
    `next_obs` is the very next one, and its reward and discount reach `ahead` steps on.
    """

    kind = "window"
    in_spec = False

    burn_in: int = setting(8, "Earlier steps, which only warm the memory up.")
    stored_state: bool = True
    """Whether `extras/memory` comes from the agent that reads it."""

    def read(
        self, store: Store, slots: Array, n_step: int, gamma: float, rng: np.random.Generator | None
    ) -> Batch:
        rows, before = np.arange(len(slots)), self.length // 2
        earlier = store.predecessors(slots, self.burn_in + before + 1)
        own = np.count_nonzero(earlier >= 0, 1) - 1
        steps = Sequence(self.burn_in + self.length).read(store, earlier[rows, own], 1, gamma, rng)
        steps.ids = store.gather(slots, 1, gamma).ids

        real = steps.extras[IS_REAL]
        offsets = np.arange(real.shape[1]) - own[:, None]
        learns = real & (offsets >= -before) & (offsets < self.length - before)
        rewards, discounts = steps.reward.copy(), steps.discount.copy()
        ahead = real.astype(np.int64)
        for n in range(1, min(n_step, real.shape[1])):  # each return stops where its window does
            steps.reward[:, :-n] += steps.discount[:, :-n] * rewards[:, n:]
            steps.discount[:, :-n] *= np.where(real[:, n:], discounts[:, n:], 1)
            ahead[:, :-n] += real[:, n:]
        if not self.stored_state:
            steps.extras.pop(CARRY, None)
        steps.extras |= {LEARNS: learns, OWN_STEP: own, AHEAD: ahead}
        return steps
