"""Ways to read the same rows: as transitions, sequences, frame stacks or with other goals."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

import numpy as np

from rlbuf.core.data import Array, Batch, Field, Nested, Schema, leaves, map_leaves
from rlbuf.core.data.extras import AHEAD, CARRY, INFO, IS_REAL, LEARNS, OWN_STEP
from rlbuf.core.data.nest import select
from rlbuf.core.data.schema import as_array

from .checks import flags, rewards
from .parts import Part, setting
from .storage.store import Store


@dataclass(eq=False)
class View(Part):
    """Turns slots into a batch. This base gives plain n-step transitions."""

    role = "view"
    in_spec: ClassVar[bool] = True

    def check(self, schema: Schema) -> None:
        """Refuse rows that this view cannot read."""

    def read(
        self, store: Store, slots: Array, n_step: int, gamma: float, rng: np.random.Generator | None
    ) -> Batch:
        """`rng` is None when rows were asked for by id, and must come back as they are."""
        return store.gather(slots, n_step, gamma)


@dataclass(eq=False)
class Sequence(View):
    """A row and those after it in its episode, padded with zeros; `extras["mask"]` marks them."""

    kind = "sequence"
    follows_links = True

    length: int = setting(16, "Steps in a sequence.", low=1)

    def check(self, schema: Schema) -> None:
        if IS_REAL in schema.extras:
            raise ValueError("extras/mask is the sequence view's own field: choose another name")

    def read(
        self, store: Store, slots: Array, n_step: int, gamma: float, rng: np.random.Generator | None
    ) -> Batch:
        chains = store.successors(slots, self.length)
        padding = chains < 0
        steps = store.gather(np.where(padding, slots[:, None], chains).ravel(), n_step, gamma)

        def fold(array: Array) -> Array:
            array = array.reshape(*chains.shape, *array.shape[1:])
            array[padding] = 0
            return array

        batch = Batch(*(map_leaves(fold, getattr(steps, part.name)) for part in fields(Batch)))
        batch.ids, batch.weight = batch.ids[:, 0].copy(), batch.weight[:, 0].copy()
        batch.extras[IS_REAL] = ~padding
        return batch


@dataclass(eq=False)
class Window(Sequence):
    """For a memory: `length` steps centred on the row, after up to `burn_in` that only warm it up.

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


@dataclass(eq=False)
class FrameStack(View):
    """Single frames are stored, and observations come back as stacks, oldest frame first.

    An episode's first frame is repeated to fill its first stacks. The store does the stacking,
    since it has to keep a frame for as long as a live row's stack holds it.
    """

    kind = "frame_stack"
    follows_links = True

    frames: int = setting(4, "Frames in a stack.", low=1)


GoalFunction = Callable[[Nested, Nested, Nested], Any]


def _achieved(store: Store, slots: Array) -> Nested:
    parts = store.layout.schema.next_obs["achieved_goal"]
    return map_leaves(lambda part: store.read(part.name, slots), parts)


def _infos(store: Store, slots: Array) -> list[Nested] | None:
    parts = store.layout.schema.extras.get(INFO)
    if not isinstance(parts, dict):
        return None
    infos: list[Nested] = [{} for _ in slots]
    for key, part in parts.items():
        if isinstance(part, Field):
            column = store.read(part.name, slots)
            for row in np.flatnonzero(~np.isnan(column).reshape(len(slots), -1).all(1)):
                infos[row][key] = column[row]
    return infos


@dataclass(eq=False)
class Hindsight(View):
    """Replaces the goal of some rows with one that their episode went on to reach.

    Observations are dicts with `achieved_goal` and `desired_goal`. `compute_reward` and the
    optional `compute_terminated` take batches of (achieved, desired, info). Each row's info holds
    what it has under `extras["info"]`, where NaN stands for a key that it lacks.
    """

    kind = "hindsight"
    follows_links = True

    strategy: Literal["future", "final"] = setting(
        "future", "Take the goal from any later step of the episode, or from its last."
    )
    ratio: float = setting(0.8, "The share of rows that get a new goal.", high=1)
    compute_reward: GoalFunction | None = field(default=None, metadata={"in_spec": False})
    compute_terminated: GoalFunction | None = field(default=None, metadata={"in_spec": False})

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("compute_reward", "compute_terminated"):
            function = getattr(self, name)
            if function is not None and not callable(function):
                raise ValueError(f"{name} must be a function, not {function!r}")

    def check(self, schema: Schema) -> None:
        obs = schema.obs if isinstance(schema.obs, dict) else {}
        achieved, desired = (
            dict(leaves(obs.get(f"{n}_goal", ()))) for n in ("achieved", "desired")
        )
        if not (achieved and achieved.keys() == desired.keys()) or not all(
            part.shape == desired[name].shape
            and np.can_cast(part.dtype, desired[name].dtype, "same_kind")
            for name, part in achieved.items()
        ):
            raise ValueError(
                "hindsight needs observations that are dicts with the arrays obs/achieved_goal "
                "and obs/desired_goal, of which the second can hold the first"
            )

    def read(
        self, store: Store, slots: Array, n_step: int, gamma: float, rng: np.random.Generator | None
    ) -> Batch:
        batch = store.gather(slots, n_step, gamma)
        if rng is None:
            return batch
        if self.compute_reward is None:
            raise ValueError(
                "hindsight needs the env's reward function: "
                "pass view=Hindsight(compute_reward=env.unwrapped.compute_reward)"
            )
        chosen = np.flatnonzero(rng.random(len(slots)) < self.ratio)
        if len(chosen):
            shares = rng.random(len(chosen)) if self.strategy == "future" else np.ones(len(chosen))
            goals = _achieved(store, store.pick_later(slots[chosen], shares))
            windows = store.successors(slots[chosen], n_step)
            self._relabel(batch, chosen, goals, store, windows, gamma)
        return batch

    def outcomes(
        self, achieved: Nested, desired: Nested, infos: list[Nested] | None = None
    ) -> tuple[Array, Array]:
        """The reward for each pair of goals, and whether it ends the episode."""
        assert self.compute_reward is not None
        count, ends = len(next(leaves(achieved))[1]), self.compute_terminated
        infos = infos or [{}] * count
        paid = self.compute_reward(achieved, desired, infos)
        paid = as_array(paid, "compute_reward's result")
        if paid.size != count:
            raise ValueError(
                f"compute_reward must give a reward for each of the {count} goals it gets, "
                f"not the shape {paid.shape}. Reduce over the last axis only."
            )
        reached = False if ends is None else ends(achieved, desired, infos)
        if ends is not None and np.ndim(reached) == 0:  # it may know only one goal at a time
            reached = [
                ends(select(achieved, n), select(desired, n), i) for n, i in enumerate(infos)
            ]
        return rewards(paid, count), flags("compute_terminated's result", reached, count)

    def _relabel(
        self, batch: Batch, chosen: Array, goals: Nested, store: Store, windows: Array, gamma: float
    ) -> None:
        """Replay each n-step window under its new goal, which may end the episode sooner."""
        count, n_step = windows.shape
        total, lengths = np.zeros(count), np.zeros(count)
        ended, lasts = np.zeros(count, bool), windows[:, 0].copy()
        for step in range(n_step):
            going = np.flatnonzero(~ended & (windows[:, step] >= 0))
            if not len(going):
                break
            lasts[going] = here = windows[going, step]
            paid, reached = self.outcomes(
                _achieved(store, here), select(goals, going), _infos(store, here)
            )
            total[going] += gamma**step * paid
            lengths[going] += 1
            ended[going] = store.read("terminated", here) | reached

        def put(leaf: Array, values: Array) -> None:
            leaf[chosen] = values

        if n_step > 1:
            last_steps = store.gather(lasts, 1, gamma)
            map_leaves(put, batch.next_obs, last_steps.next_obs)
            batch.truncated[chosen] = last_steps.truncated
        for obs in (batch.obs, batch.next_obs):
            map_leaves(put, obs["desired_goal"], goals)
        batch.reward[chosen], batch.terminated[chosen] = total, ended
        batch.discount[chosen] = np.where(ended, 0.0, gamma**lengths)
