"""Scoring beneath the aids to training, which help an agent to learn and falsify its score."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorRewardWrapper

from .layers import Undo, inside, layers_of, replace_attribute, undo_at_close

# gymnasium's, and those that Stable-Baselines3 and CleanRL took from OpenAI's baselines.
_REWARD_AIDS = {"ClipReward", "NormalizeReward", "ClipRewardEnv"}
_LIFE_AID, _LIFE_FLAG = "EpisodicLifeEnv", "terminal_on_life_loss"


def is_aid(wrapper: object) -> bool:
    return any(kind.__name__ in {*_REWARD_AIDS, _LIFE_AID} for kind in type(wrapper).__mro__)


def changes_rewards(wrapper: object) -> bool:
    return isinstance(wrapper, gym.RewardWrapper | VectorRewardWrapper) or is_aid(wrapper)


def aids_left_out(env: Any) -> list[str]:
    """The names of those that `leave_aids_out` found."""
    return list(getattr(layers_of(env)[-1], "_rlbuf_left_out", ()))


def leave_aids_out(env: Any, own: list[str]) -> None:
    """Until it is closed, the env plays whole games, and pays what its innermost aid is paid.

    `own` names the aids that a simulator was made without.
    """
    undo: list[Undo] = []
    names = _leave_out(env, undo, own)
    undo.append(replace_attribute(layers_of(env)[-1], "_rlbuf_left_out", names))
    undo_at_close(env, undo)


def _leave_out(env: Any, undo: list[Undo], own: list[str] | None = None) -> list[str]:
    base, *wrappers = reversed(layers_of(env))
    within = inside(base, _leave_out, [undo] * getattr(base, "num_envs", 0))
    names = list(dict.fromkeys(name for found in (own or [], *within) for name in found))
    paid: list[Any] = []

    def tap(layer: Any) -> None:
        step = layer.step

        def tapped(action: object) -> Any:
            result = step(action)
            paid.append(np.array(result[1], float))  # a copy, as an aid may change it in place
            return result

        undo.append(replace_attribute(layer, "step", tapped))

    if names:
        tap(base)
    for wrapper in wrappers:
        if vars(wrapper).get(_LIFE_FLAG):
            undo.append(replace_attribute(wrapper, _LIFE_FLAG, False))
            if not names:
                tap(wrapper)
            names.append(_LIFE_FLAG)
        elif is_aid(wrapper) or (names and changes_rewards(wrapper)):
            if not names:
                tap(wrapper.env)
            names.append(type(wrapper).__name__)
        if any(kind.__name__ == _LIFE_AID for kind in type(wrapper).__mro__):
            for name in ("step", "reset"):
                undo.append(replace_attribute(wrapper, name, getattr(wrapper.env, name)))
    outer_step = env.step

    def step(action: object) -> Any:
        paid.clear()  # of the steps that a wrapper took in a reset
        obs, _, *rest = outer_step(action)
        total = sum(paid, np.zeros(env.num_envs if isinstance(env, VectorEnv) else ()))
        return obs, total if isinstance(env, VectorEnv) else total.item(), *rest

    if names:
        undo.append(replace_attribute(env, "step", step))
    return names
