"""What an env declares, and what a little random play in it shows."""

import contextlib
import enum
import math
import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.observations import Observations
from rlbuf.agents.spaces.tree import space_leaves
from rlbuf.core.data import Nested, Steps, leaves
from rlbuf.core.data.batch import joined
from rlbuf.core.data.effort import pays_for_effort
from rlbuf.core.errors import EnvError, SpaceError, blaming, describe
from rlbuf.envs.collect.batched import BatchedGroup
from rlbuf.envs.collect.collector import collector_for
from rlbuf.envs.collect.compiled_group import CompiledGroup
from rlbuf.envs.collect.episodes import Episode, Memoryless
from rlbuf.envs.collect.group import Group
from rlbuf.envs.factory import Env, EnvFactory, Vector
from rlbuf.envs.games.env import game_in
from rlbuf.envs.masks import has_mask_part
from rlbuf.envs.wrappers.edits import itself
from rlbuf.envs.wrappers.layers import space_of

from ..seeding import seeded_globals
from ..spec.model import Spec
from ..tasks.games.lineups import lineup_of, random_players
from ..tasks.groups import borrowed, env_factory, mask_of, open_group
from ..tasks.hindsight import GoalEnv

STEPS = 1000
_TIMED_STEPS, _SLOW_STEPS, _SLOW_SECONDS, _VERY_SLOW_SECONDS = 20, 300, 0.002, 0.05
_PATIENCE = 10  # times as many steps, while no episode has ended and no limit is declared
_MIN_GRID_SIDE, _FEW_CELLS = 5, 1024
_VECTOR_ENVS = 8  # asked of a vector env that takes a count


class Cost(enum.Enum):
    """Of a step. The classes are wide, so that timing seldom decides anything."""

    COMPILED = "compiled"
    QUICK = "quick"
    SLOW = "slow"
    VERY_SLOW = "very slow"


_costs: dict[str, Cost] = {}
"""By the env's settings, so that all the variants of a study get the same."""


def is_atari(env_id: str) -> bool:
    return env_id in gym.registry and "AtariEnv" in str(gym.registry[env_id].entry_point)


def observes_parts(spec: Spec) -> bool:
    with blaming("env", EnvError), contextlib.closing(env_factory(spec).make_any(1)) as env:
        return isinstance(space_of(env, "observation"), gym.spaces.Dict)


def _has_grid(space: gym.Space[Nested]) -> bool:
    """Whether it takes `encoder: cnn` to convolve the observation, and that is worth its cost."""
    boxes = (x for _, x in space_leaves(space, "the observation") if isinstance(x, gym.spaces.Box))
    shapes = (box.shape for box in boxes if len(box.shape) == 3)
    fits = any(sorted(own)[1] >= _MIN_GRID_SIDE and math.prod(own) > _FEW_CELLS for own in shapes)
    return fits and not Observations(space).images


def _is_exclusive(factory: EnvFactory) -> bool:
    """Whether a second instance cannot be made while the first is open."""
    try:
        factory.make().close()
    except EnvError:
        return True
    return False


def _is_one_instance(factory: EnvFactory) -> bool:
    """Whether `env_fn` gives the same each time, which must then stay open."""
    bare, made = EnvFactory(factory.id, function=factory.function), list[Env | Vector]()
    with contextlib.suppress(EnvError):  # which is reported as it is made again
        made += (bare.make_any(1) for _ in range(2))
    if len(made) == 2 and itself(made[0]).unwrapped is itself(made[1]).unwrapped:
        return True
    for env in made:
        env.close()
    return False


class Survey:
    def __init__(self, spec: Spec) -> None:
        factory = env_factory(spec)
        settings = repr(factory)
        with blaming("env", EnvError, SpaceError), seeded_globals(0):
            if is_shared := bool(factory.function and _is_one_instance(factory)):
                factory = replace(factory, function=lambda: borrowed(spec.env_fn()))  # type: ignore[misc]
            self._read_declarations(factory)
            self.is_exclusive |= is_shared
            with contextlib.closing(open_group(spec, factory, 1)) as group:
                self._read_spaces(spec, group)
                self._play(group, settings)

    def _read_declarations(self, factory: EnvFactory) -> None:
        with contextlib.closing(factory.make_any(_VECTOR_ENVS)) as env:
            try:
                obs, _ = env.reset(seed=0, options=factory.options() or None)
            except Exception as error:
                raise EnvError(f"{factory.id} failed in reset: {describe(error)}") from error
            limit = getattr(env.spec, "max_episode_steps", None)
            limit = (
                limit
                or getattr(game_in(env), "max_steps", None)
                or factory.kwargs.get("max_episode_steps")
            )
            self.time_limit = limit if isinstance(limit, int) else 0
            self.solved_at: float | None = getattr(env.spec, "reward_threshold", None)
            self.vector_size = env.num_envs if isinstance(env, VectorEnv) else None
            self.is_exclusive = not self.vector_size and _is_exclusive(factory)
        shows_goals = isinstance(obs, dict) and {"achieved_goal", "desired_goal"} <= obs.keys()
        self.has_goals = shows_goals and "compute_reward" in GoalEnv(factory).functions

    def _read_spaces(self, spec: Spec, group: Group) -> None:
        has_mask = bool(mask_of(spec, group))
        space, actions = group.observation_space, group.action_space  # with any mask that is found
        self.lineup = lineup_of(spec, group) if group.cast else None
        if group.cast:  # whose first player stands for all
            space, actions = group.cast.spaces[0]
            has_mask = has_mask and has_mask_part(space, actions)
        self.has_grid = _has_grid(space)
        self.observations = Observations(space, False, "auto", group.lookups, has_mask=has_mask)
        self.has_states = isinstance(self.observations.seen_space, gym.spaces.Discrete)
        self.actions = Actions(actions)
        self.obs_bytes: int = sum(part.nbytes for _, part in leaves(group.obs_fields))

    @property
    def is_slow(self) -> bool:
        return self.cost in (Cost.SLOW, Cost.VERY_SLOW)

    @property
    def is_endless(self) -> bool:
        """As far as it has been seen."""
        return not (self.time_limit or self.episodes)

    def _wanted_steps(self) -> int:
        if self.is_slow:
            return _SLOW_STEPS if self.cost is Cost.SLOW else _TIMED_STEPS
        return STEPS * (_PATIENCE if self.is_endless else 1)

    def _play(self, group: Group, settings: str) -> None:
        """Without a declared `time_limit`, the longest episode that is truncated shows it."""
        rng, seconds = np.random.default_rng(0), list[float]()

        def act(obs: Nested) -> Nested:
            mask = self.observations.mask(obs) if self.observations.has_mask else None
            return self.actions.decode(self.actions.random(rng, group.count, mask))

        policy = random_players(group.cast, rng) if group.cast else Memoryless(act)
        collector = collector_for(group)(group, policy, 0)
        self.steps, self.rewards, self.episodes = 0, set[float](), list[Episode]()
        self.has_terminated, cut, first = False, list[int](), list[Steps]()
        self.cost = Cost.COMPILED if isinstance(group, CompiledGroup | BatchedGroup) else Cost.QUICK
        while self.steps < self._wanted_steps():
            started = time.perf_counter()
            steps, ended = collector.step()
            seconds.append((time.perf_counter() - started) / group.count)
            self.steps += 1
            first += [steps] * (self.steps <= _TIMED_STEPS)
            if self.steps == _TIMED_STEPS and self.cost is Cost.QUICK:
                rank = np.digitize(np.quantile(seconds, 0.25), (_SLOW_SECONDS, _VERY_SLOW_SECONDS))
                cost = (Cost.QUICK, Cost.SLOW, Cost.VERY_SLOW)[int(rank)]
                self.cost = _costs.setdefault(settings, cost)
            self.rewards.update(steps.reward.ravel().tolist())
            self.has_terminated |= bool(steps.terminated.any())
            self.episodes += ended
            cut += [episode.length for episode in ended if steps.truncated[episode.stream]]
        start = joined(first)
        self.is_blind = not group.cast and pays_for_effort(start.action, start.reward)
        self.lengths = [episode.length for episode in self.episodes]
        self.time_limit = self.time_limit or max(cut, default=0)
