"""Giving a buffer's view what it needs from the env."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorRewardWrapper, VectorWrapper

from rlbuf.buffers import Buffer, Hindsight, Schema
from rlbuf.buffers.data import Nested, leaves, map_leaves
from rlbuf.buffers.views import GoalFunction
from rlbuf.envs.collect.group import row_of, select
from rlbuf.envs.errors import EnvError, describe
from rlbuf.envs.factory import EnvFactory

from ..errors import blaming

_GOALS = ("achieved_goal", "desired_goal")
_FUNCTIONS = ("compute_reward", "compute_terminated")


@dataclass(frozen=True)
class GoalEnv:
    """What an instance of the env has shown. It is closed again, as it may allow no second."""

    functions: Mapping[str, GoalFunction]
    reward_wrappers: Sequence[str]
    obs: Nested

    @classmethod
    def of(cls, factory: EnvFactory) -> "GoalEnv":
        with blaming("env", EnvError):
            layers: list[Nested] = [factory.make_any(1)]
        while isinstance(env := layers[-1], gym.Wrapper | VectorWrapper | SyncVectorEnv):
            layers.append(env.envs[0] if isinstance(env, SyncVectorEnv) else env.env)
        found = {n: getattr(e, n) for e in layers[::-1] for n in _FUNCTIONS if hasattr(e, n)}
        paying = (e for e in layers if isinstance(e, gym.RewardWrapper | VectorRewardWrapper))
        env = layers[0]
        try:
            obs, _ = env.reset(seed=0, options=factory.options() or None)
        except (Exception, SystemExit) as error:
            with blaming("env", EnvError):
                raise EnvError(f"{factory.id} raised in reset: {describe(error)}") from error
        finally:
            if not factory.function:  # which may give the same instance again
                with contextlib.suppress(Exception):  # closing the envs that train reports it
                    env.close()
        obs = row_of(obs, 0) if isinstance(env, VectorEnv) else obs
        return cls(found, [type(wrapper).__name__ for wrapper in paying], obs)


def complete_view(
    buffer: Buffer, schema: Schema, factory: EnvFactory, env: GoalEnv | None = None
) -> None:
    with blaming("buffer.view", ValueError, EnvError):
        buffer.view.check(schema)
        if not isinstance(buffer.view, Hindsight):
            return
        if not factory.id:
            raise EnvError("hindsight needs an env, for its compute_reward")
    env = env or GoalEnv.of(factory)
    with blaming("buffer.view", EnvError):
        _give_goal_functions(buffer.view, env, factory.id)


def _one_by_one(function: GoalFunction) -> GoalFunction:
    return lambda achieved, desired, infos: [
        function(select(achieved, row), select(desired, row), info)
        for row, info in enumerate(infos)
    ]


def _batched(function: GoalFunction, goals: Nested, infos: Sequence[Nested]) -> GoalFunction:
    """As it is, if it takes batches; many know only one goal at a time."""
    with contextlib.suppress(Exception):
        if np.size(function(goals[0], goals[1], infos)) == len(infos):
            return function
    _one_by_one(function)(goals[0], goals[1], infos)
    return _one_by_one(function)


def _give_goal_functions(view: Hindsight, env: GoalEnv, name: str) -> None:
    if "compute_reward" not in env.functions:
        raise EnvError(f"hindsight needs a goal env with compute_reward, which {name} lacks")
    if env.reward_wrappers:
        raise EnvError(
            f"hindsight takes its rewards from compute_reward, which {env.reward_wrappers[0]} "
            "does not change, so the two would be mixed. Remove that wrapper"
        )
    pair = tuple(env.obs[key] for key in _GOALS)
    # More rows than any axis of a goal, so that a result for each axis cannot pass for a batch.
    rows = 1 + max(max(np.shape(leaf), default=1) for _, leaf in leaves(pair))
    goals = map_leaves(lambda leaf: np.stack([leaf] * rows), pair)
    try:
        view.compute_reward = _batched(env.functions["compute_reward"], goals, [{}] * rows)
        with contextlib.suppress(NotImplementedError):  # as a base class of goal envs leaves it
            if ends := env.functions.get("compute_terminated"):
                view.compute_terminated = _batched(ends, goals, [{}] * rows)
        view.outcomes(*goals)
    except Exception as error:
        raise EnvError(
            "hindsight calls compute_reward and compute_terminated with goals and empty "
            f"infos, and with those {name} fails: {describe(error)}"
        ) from error
