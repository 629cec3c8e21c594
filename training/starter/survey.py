"""What an env declares, and what a little random play in it shows."""

import contextlib
import time
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.observations import Observations
from rlbuf.agents.spaces.tree import space_leaves
from rlbuf.core.data import Nested, leaves
from rlbuf.core.errors import EnvError, SpaceError, blaming, describe
from rlbuf.envs.collect.collector import collector_for
from rlbuf.envs.collect.episodes import Memoryless
from rlbuf.envs.collect.group import Group
from rlbuf.envs.factory import EnvFactory
from rlbuf.envs.wrappers.layers import space_of

from ..spec.model import Spec
from ..tasks.groups import env_factory, mask_of, open_group
from ..tasks.hindsight import GoalEnv

STEPS = 1000
_SECONDS = 10  # a slow simulator plays fewer steps
_MIN_GRID_SIDE = 5
_VECTOR_ENVS = 8  # asked of a vector env that takes a count


@dataclass
class Declared:
    time_limit: int | None
    solved_at: float | None
    has_goals: bool = False
    vector_size: int | None = None
    """Of a `VectorEnv`."""
    is_exclusive: bool = False
    """Whether a second instance cannot be made while the first is open."""


@dataclass
class Survey:
    declared: Declared
    observations: Observations
    actions: Actions
    has_grid: bool
    """Whether it takes `encoder: cnn` to convolve the observation."""
    obs_bytes: int
    steps: int = 0
    rewards: set[float] = field(default_factory=set)
    lengths: list[int] = field(default_factory=list)
    """Of the episodes that ended."""
    has_terminated: bool = False
    reports_success: bool = False
    cut_at: int | None = None
    """The length of the longest episode that was truncated."""

    @property
    def time_limit(self) -> int | None:
        return self.declared.time_limit or self.cut_at


def is_atari(env_id: str) -> bool:
    return env_id in gym.registry and "AtariEnv" in str(gym.registry[env_id].entry_point)


def observes_parts(spec: Spec) -> bool:
    with blaming("env", EnvError), contextlib.closing(env_factory(spec).make_any(1)) as env:
        return isinstance(space_of(env, "observation"), gym.spaces.Dict)


def survey(spec: Spec) -> Survey:
    factory = env_factory(spec)
    with blaming("env", EnvError, SpaceError):
        declared = _declared(factory)
        with contextlib.closing(open_group(spec, factory, 1)) as group:
            has_mask = bool(mask_of(spec, group))
            space = group.observation_space
            has_grid = any(
                len(sides := sorted(leaf.shape)) == 3 and sides[1] >= _MIN_GRID_SIDE
                for _, leaf in space_leaves(space, "the observation")
                if isinstance(leaf, gym.spaces.Box)
            )
            has_grid = has_grid and not Observations(space).images
            observations = Observations(
                space, False, "cnn" if has_grid else "auto", group.lookups,
                has_mask=has_mask,
            )  # fmt: skip
            size = sum(part.nbytes for _, part in leaves(group.obs_fields))
            found = Survey(declared, observations, Actions(group.action_space), has_grid, size)
            _play(group, found)
    return found


def _declared(factory: EnvFactory) -> Declared:
    with contextlib.closing(factory.make_any(_VECTOR_ENVS)) as env:
        try:
            obs, _ = env.reset(seed=0, options=factory.options() or None)
        except Exception as error:
            raise EnvError(f"{factory.id} failed in reset: {describe(error)}") from error
        limit, solved_at = (
            getattr(env.spec, name, None) for name in ("max_episode_steps", "reward_threshold")
        )
        limit = limit or factory.kwargs.get("max_episode_steps")
        declared = Declared(limit if isinstance(limit, int) else None, solved_at)
        if isinstance(env, VectorEnv):
            declared.vector_size = env.num_envs
        else:
            try:
                factory.make().close()
            except EnvError:
                declared.is_exclusive = True
    if isinstance(obs, dict) and {"achieved_goal", "desired_goal"} <= obs.keys():
        declared.has_goals = "compute_reward" in GoalEnv.of(factory).functions
    return declared


def _play(group: Group, found: Survey) -> None:
    rng, seen, deadline = np.random.default_rng(0), found.observations, time.monotonic() + _SECONDS

    def act(obs: Nested) -> Nested:
        mask = seen.mask(obs) if seen.has_mask else None
        return found.actions.decode(found.actions.random(rng, group.count, mask))

    collector = collector_for(group)(group, Memoryless(act), 0)
    while found.steps < STEPS and (not found.steps or time.monotonic() < deadline):
        steps, episodes = collector.step()
        found.steps += 1
        found.rewards.update(steps.reward.ravel().tolist())
        found.has_terminated |= bool(steps.terminated.any())
        for episode in episodes:
            found.lengths.append(episode.length)
            found.reports_success |= "is_success" in episode.info
            if steps.truncated[episode.stream]:
                found.cut_at = max(found.cut_at or 0, episode.length)
