"""Wrappers that help an agent to learn, and would falsify its score."""

import gymnasium as gym

from .factory import Env

# gymnasium's, and those that Stable-Baselines3 and CleanRL took from OpenAI's baselines.
_AIDS = {"ClipReward", "NormalizeReward", "ClipRewardEnv", "EpisodicLifeEnv"}


def is_training_aid(wrapper: type) -> bool:
    return any(parent.__name__ in _AIDS for parent in wrapper.__mro__)


def without_training_aids(env: Env) -> tuple[Env, list[str]]:
    """The env with whole games and raw rewards, and the names of what was taken out of it."""
    if not isinstance(env, gym.Wrapper):
        return env, []
    env.env, removed = without_training_aids(env.env)
    if is_training_aid(type(env)):
        return env.env, [*removed, type(env).__name__]
    if vars(env).get("terminal_on_life_loss"):
        vars(env)["terminal_on_life_loss"] = False
        removed.append("terminal_on_life_loss")
    return env, removed
