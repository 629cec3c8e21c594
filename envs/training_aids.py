"""Wrappers that help an agent to learn, and would falsify its score."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv, VectorWrapper

# gymnasium's, and those that Stable-Baselines3 and CleanRL took from OpenAI's baselines.
_AIDS = {"ClipReward", "NormalizeReward", "ClipRewardEnv", "EpisodicLifeEnv"}


def is_training_aid(wrapper: type) -> bool:
    return any(parent.__name__ in _AIDS for parent in wrapper.__mro__)


def without_training_aids(env: Any) -> tuple[Any, list[str]]:
    """The env with whole games and raw rewards, and the names of what was taken out of it."""
    if isinstance(env, SyncVectorEnv):
        env.envs, names = map(list, zip(*map(without_training_aids, env.envs), strict=True))
        return env, names[0]
    if not isinstance(env, gym.Wrapper | VectorWrapper):
        return env, []
    inner, removed = without_training_aids(env.env)
    if is_training_aid(type(env)):
        return inner, [*removed, type(env).__name__]
    changes: dict[str, object] = {"env": inner}
    if vars(env).get("terminal_on_life_loss"):
        changes["terminal_on_life_loss"] = False
        removed.append("terminal_on_life_loss")
    if not removed:
        return env, []
    twin = object.__new__(type(env))  # training may be using the same wrappers
    vars(twin).update(vars(env) | changes)
    return twin, removed
