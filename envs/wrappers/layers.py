"""Walking an env's wrappers, also inside gymnasium's vector envs and their processes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

T = TypeVar("T")
GATHERED = (SyncVectorEnv, AsyncVectorEnv)
"""The vector envs that hold plain ones."""
OURS = "_rlbuf"
"""Begins the name of each attribute that we put on another's object."""


def layers_of(env: Any) -> list[Any]:
    """Its wrappers, outermost first, and then the env that they wrap."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper | VectorWrapper):
        layers.append(layers[-1].env)
    return layers


def space_of(layer: Any, side: str) -> Any:
    """One env's `observation` or `action` space."""
    return getattr(layer, "single_" * isinstance(layer, VectorEnv) + f"{side}_space", None)


def _apply(env: Any, function: Callable[[Any, Any], T]) -> T:
    return function(env, env._rlbuf_argument)


# An AsyncVectorEnv's process calls nothing but its env's methods. It imports this module as it
# unpickles the function.
gym.Env._rlbuf_apply = _apply  # type: ignore[attr-defined]


def inside(
    env: Any, function: Callable[[Any, Any], T], arguments: Sequence[object] | None = None
) -> list[T]:
    """`function(each, its argument)` for the plain envs that a vector env holds, if any."""
    base = layers_of(env)[-1]
    if not isinstance(base, GATHERED):
        return []
    given = [None] * base.num_envs if arguments is None else list(arguments[: base.num_envs])
    if isinstance(base, SyncVectorEnv):
        return list(map(function, base.envs, given))
    base.set_attr("_rlbuf_argument", given)
    return list(base.call("_rlbuf_apply", function))


def replace_attribute(layer: object, name: str, value: object) -> Callable[[], None]:
    """On this instance alone. Returns what undoes it."""
    own = vars(layer)
    before = {name: own[name]} if name in own else {}
    own[name] = value

    def undo() -> None:
        own.pop(name, None)
        own.update(before)

    return undo
