"""Walking an env's wrappers, also inside gymnasium's vector envs and their processes."""

import functools
import itertools
from collections.abc import Callable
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


# An AsyncVectorEnv's process calls nothing but its env's methods. It imports this module as it
# unpickles a job.
gym.Env._rlbuf_do_job = lambda env: env._rlbuf_job(env)  # type: ignore[attr-defined]


def inside(env: Any, *jobs: Callable[[Any], T]) -> list[T]:
    """Give each plain env that a vector env holds, if any, to the next of the jobs, in a cycle."""
    base = layers_of(env)[-1]
    if not isinstance(base, GATHERED):
        return []
    each = list(itertools.islice(itertools.cycle(jobs), base.num_envs))
    if isinstance(base, SyncVectorEnv):
        return [job(own) for job, own in zip(each, base.envs, strict=True)]
    base.set_attr("_rlbuf_job", each)
    return list(base.call("_rlbuf_do_job"))


def is_stock(layer: object) -> bool:
    """Whether its class is gymnasium's own, and no subclass."""
    return type(layer).__module__.startswith("gymnasium.")


def named_wrappers(env: Any) -> dict[str, Any]:
    """Innermost first and without ours, by names that hold in another env with more or fewer.

    A vector env's wrapper is named as if it were on each of the envs inside.
    """
    found: dict[str, Any] = {}
    taken = set().union(*inside(env, _wrapper_names))
    for layer in reversed(layers_of(env)[:-1]):
        if type(layer) is not gym.Wrapper and not type(layer).__module__.startswith("rlbuf."):
            name = type(layer).__name__
            while name in found or name in taken:
                name += "'"
            found[name] = layer
    return found


def _wrapper_names(env: Any) -> set[str]:
    return set(named_wrappers(env))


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


def intercept(layer: object, name: str, around: Callable[..., object]) -> Undo:
    """A call of this instance's method becomes `around(the method, its arguments)`."""
    return replace_attribute(layer, name, functools.partial(around, getattr(layer, name)))


class Changes(list[Undo]):
    """Undone as the env closes: an `env_fn` may give training the instance that evaluation had."""

    def __init__(self, env: Any) -> None:
        def undo_and_close(close: Callable[..., None], **options: object) -> None:
            for undo in (*reversed(self), stop):
                undo()
            close(**options)

        stop = intercept(env, "close", undo_and_close)

    def replace(self, layer: object, name: str, value: object) -> None:
        self.append(replace_attribute(layer, name, value))
