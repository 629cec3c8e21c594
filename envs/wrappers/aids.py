"""Scoring beneath the aids to training, which help an agent to learn and falsify its score."""

import functools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorRewardWrapper

from .layers import Changes, inside, intercept, layers_of

# gymnasium's, and those that Stable-Baselines3 and CleanRL took from OpenAI's baselines.
_LIFE_AID, _LIFE_FLAG = "EpisodicLifeEnv", "terminal_on_life_loss"
_AIDS = ("ClipReward", "NormalizeReward", "ClipRewardEnv", _LIFE_AID)


def _is_a(wrapper: object, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(wrapper).__mro__)


def changes_rewards(wrapper: object) -> bool:
    return isinstance(wrapper, gym.RewardWrapper | VectorRewardWrapper) or _is_a(wrapper, *_AIDS)


def aids_left_out(env: Any) -> list[str]:
    """The names of those that `leave_aids_out` found."""
    return list(getattr(layers_of(env)[-1], "_rlbuf_left_out", ()))


def leave_aids_out(env: Any, own: list[str]) -> None:
    """Until it is closed, the env plays whole games, and pays what its innermost aid is paid.

    `own` names the aids that a simulator was made without.
    """
    changes = Changes(env)
    names = _leave_out(env, changes, own)
    changes.replace(layers_of(env)[-1], "_rlbuf_left_out", names)


def _leave_out(env: Any, changes: Changes, own: Sequence[str] = ()) -> list[str]:
    within = inside(env, functools.partial(_leave_out, changes=changes))
    names = list(dict.fromkeys(name for found in (own, *within) for name in found))
    payer, *wrappers = reversed(layers_of(env))
    for wrapper in wrappers:
        if not (names or _is_a(wrapper, *_AIDS)):
            payer = wrapper
        if vars(wrapper).get(_LIFE_FLAG):
            changes.replace(wrapper, _LIFE_FLAG, False)
            names.append(_LIFE_FLAG)
        elif _is_a(wrapper, *_AIDS) or (names and changes_rewards(wrapper)):
            names.append(type(wrapper).__name__)
    paid: list[Any] = []

    def tapped(step: Any, action: object) -> Any:
        result = step(action)
        paid.append(np.array(result[1], float))  # a copy, as an aid may change it in place
        return result

    def repaid(step: Any, action: object) -> Any:
        paid.clear()  # of the steps that a wrapper took in a reset
        obs, _, *rest = step(action)
        total = sum(paid, np.zeros(env.num_envs if isinstance(env, VectorEnv) else ()))
        return obs, total if isinstance(env, VectorEnv) else total.item(), *rest

    if names:
        changes.append(intercept(payer, "step", tapped))
        for wrapper in (x for x in wrappers if _is_a(x, _LIFE_AID)):
            for name in ("step", "reset"):
                changes.replace(wrapper, name, getattr(wrapper.env, name))
        changes.append(intercept(env, "step", repaid))
    return names
