"""Walking an env's wrappers, also inside gymnasium's vector envs and their processes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

T = TypeVar("T")
Undo = Callable[[], None]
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


def is_stock(layer: object) -> bool:
    """Whether its class is gymnasium's own, and no subclass."""
    return type(layer).__module__.startswith("gymnasium.")


def named_wrappers(env: Any) -> dict[str, Any]:
    """Innermost first and without ours, by names that hold in another env with more or fewer."""
    found: dict[str, Any] = {}
    for layer in reversed(layers_of(env)[:-1]):
        if type(layer) is not gym.Wrapper and not type(layer).__module__.startswith("rlbuf."):
            name = "vector." * isinstance(layer, VectorEnv) + type(layer).__name__
            while name in found:
                name += "'"
            found[name] = layer
    return found


def replace_attribute(layer: object, name: str, value: object) -> Undo:
    """On this instance alone. Returns what undoes it, unless it has been replaced again."""
    own = vars(layer)
    before = {name: own[name]} if name in own else {}
    own[name] = value

    def undo() -> None:
        if name in own and own[name] is value:
            del own[name]
            own.update(before)

    return undo


def undo_at_close(env: Any, undo: list[Undo]) -> None:
    """An `env_fn` may give training the very instance that evaluation has had."""
    close = env.close

    def undo_and_close(**options: object) -> None:
        while undo:
            undo.pop()()
        close(**options)

    undo.append(replace_attribute(env, "close", undo_and_close))
