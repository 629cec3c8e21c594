"""What an env declares, and what a little random play in it shows."""

import contextlib
import time

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.observations import Observations
from rlbuf.agents.spaces.tree import space_leaves
from rlbuf.core.data import Nested, leaves
from rlbuf.core.errors import EnvError, SpaceError, blaming, describe
from rlbuf.envs.collect.collector import collector_for
from rlbuf.envs.collect.episodes import Episode, Memoryless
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


def is_atari(env_id: str) -> bool:
    return env_id in gym.registry and "AtariEnv" in str(gym.registry[env_id].entry_point)


def observes_parts(spec: Spec) -> bool:
    with blaming("env", EnvError), contextlib.closing(env_factory(spec).make_any(1)) as env:
        return isinstance(space_of(env, "observation"), gym.spaces.Dict)


def _has_grid(space: gym.Space[Nested]) -> bool:
    """Whether it takes `encoder: cnn` to convolve the observation."""
    boxes = (x for _, x in space_leaves(space, "the observation") if isinstance(x, gym.spaces.Box))
    fits = any(len(box.shape) == 3 and sorted(box.shape)[1] >= _MIN_GRID_SIDE for box in boxes)
    return fits and not Observations(space).images


def _is_exclusive(factory: EnvFactory) -> bool:
    """Whether a second instance cannot be made while the first is open."""
    try:
        factory.make().close()
    except EnvError:
        return True
    return False


class Survey:
    def __init__(self, spec: Spec) -> None:
        factory = env_factory(spec)
        with blaming("env", EnvError, SpaceError):
            self._read_declarations(factory)
            with contextlib.closing(open_group(spec, factory, 1)) as group:
                self._read_spaces(spec, group)
                self._play(group)

    def _read_declarations(self, factory: EnvFactory) -> None:
        with contextlib.closing(factory.make_any(_VECTOR_ENVS)) as env:
            try:
                obs, _ = env.reset(seed=0, options=factory.options() or None)
            except Exception as error:
                raise EnvError(f"{factory.id} failed in reset: {describe(error)}") from error
            limit = getattr(env.spec, "max_episode_steps", None)
            limit = limit or factory.kwargs.get("max_episode_steps")
            self.time_limit = limit if isinstance(limit, int) else 0
            self.solved_at: float | None = getattr(env.spec, "reward_threshold", None)
            self.vector_size = env.num_envs if isinstance(env, VectorEnv) else None
            self.is_exclusive = not self.vector_size and _is_exclusive(factory)
        shows_goals = isinstance(obs, dict) and {"achieved_goal", "desired_goal"} <= obs.keys()
        self.has_goals = shows_goals and "compute_reward" in GoalEnv(factory).functions

    def _read_spaces(self, spec: Spec, group: Group) -> None:
        has_mask = bool(mask_of(spec, group))
        space = group.observation_space  # which gains a mask that is found
        self.has_grid = _has_grid(space)
        self.observations = Observations(
            space, False, "cnn" if self.has_grid else "auto", group.lookups, has_mask=has_mask
        )
        self.actions = Actions(group.action_space)
        self.obs_bytes: int = sum(part.nbytes for _, part in leaves(group.obs_fields))

    def _play(self, group: Group) -> None:
        """Without a declared `time_limit`, the longest episode that is truncated shows it."""
        rng, deadline = np.random.default_rng(0), time.monotonic() + _SECONDS

        def act(obs: Nested) -> Nested:
            mask = self.observations.mask(obs) if self.observations.has_mask else None
            return self.actions.decode(self.actions.random(rng, group.count, mask))

        collector = collector_for(group)(group, Memoryless(act), 0)
        self.steps, self.rewards, self.episodes = 0, set[float](), list[Episode]()
        self.has_terminated, cut = False, list[int]()
        while self.steps < STEPS and (not self.steps or time.monotonic() < deadline):
            steps, ended = collector.step()
            self.steps += 1
            self.rewards.update(steps.reward.ravel().tolist())
            self.has_terminated |= bool(steps.terminated.any())
            self.episodes += ended
            cut += [episode.length for episode in ended if steps.truncated[episode.stream]]
        self.lengths = [episode.length for episode in self.episodes]
        self.time_limit = self.time_limit or max(cut, default=0)
