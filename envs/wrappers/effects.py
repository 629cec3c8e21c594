"""What each wrapper does to observations and actions: of gymnasium's simple ones, exactly."""

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorActionWrapper, VectorObservationWrapper

from rlbuf.core.data import Array, State, leaves

from .aids import changes_rewards
from .layers import inside, intercept, is_stock, named_wrappers, space_of
from .state import learned

_BOOKKEEPING = {
    "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo",
    "RenderCollection", "HumanRendering", "Autoreset",
}  # fmt: skip
_BASES = {
    "observation": (gym.ObservationWrapper, VectorObservationWrapper),
    "action": (gym.ActionWrapper, VectorActionWrapper),
}
_FIXED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_WATCHED_STEPS = 64


@dataclass
class Effect:
    name: str
    changes: set[str]
    """Of "observation", "action", and "pace" for one that repeats or skips steps."""
    rule: State | None = None
    """If a policy can do the same: a `kind` of step, and its arrays."""
    space: Any = None
    """With a rule: the space beneath it, on the side that it changes."""
    learned: State = field(default_factory=dict)
    """The packed attributes on which its observations depend."""
    moments: tuple[Array, Array, float] | None = None
    """The mean, variance and count that it normalises by."""
    setting: str = ""
    """Its class and parameters, if those are sure to change what the policy's numbers mean."""


def effects_of(env: Any) -> list[list[Effect]]:
    """Innermost first, for the env or each that it holds. Those with no bearing are left out."""
    own = [_effect(*pair) for pair in named_wrappers(env).items() if _matters(pair[1])]
    return [within[0] + own for within in inside(env, effects_of)] or [own]


def _matters(layer: object) -> bool:
    is_bookkeeping = is_stock(layer) and type(layer).__name__ in _BOOKKEEPING
    return not (is_bookkeeping or changes_rewards(layer))


def _declared(layer: Any) -> set[str]:
    return {
        side
        for side, bases in _BASES.items()
        if isinstance(layer, bases) or space_of(layer, side) != space_of(layer.env, side)
    }


def _effect(name: str, layer: Any) -> Effect:
    effect = Effect(name, _declared(layer) | getattr(layer, "_rlbuf_changes", set()))
    statistics = vars(layer).get("obs_rms")
    if hasattr(statistics, "var") and getattr(statistics, "count", 0) >= 1:
        effect.moments = statistics.mean, statistics.var, statistics.count
    if "observation" in effect.changes or effect.moments:
        effect.learned = learned(layer)
    single = getattr(layer, "wrapper", layer)  # which gymnasium's vector wrappers apply to each env
    if is_stock(layer) and is_stock(single) and len(sides := effect.changes - {"pace"}) == 1:
        space = space_of(layer.env, side := sides.pop())
        if all(isinstance(leaf, _FIXED) for _, leaf in _parts(space)):
            effect.rule, given = _rule(single, space, space_of(layer, side), effect.moments)
            effect.space = effect.rule and space
            if given:
                effect.setting = f"{type(single).__name__}({', '.join(map(_shown, given))})"
    return effect


def _shown(numbers: Any) -> str:
    is_even = np.min(numbers) == np.max(numbers)
    return " ".join(f"{float(n):g}" for n in np.ravel(numbers)[: 1 if is_even else None])


def _parts(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """In the order in which gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key))
    else:
        yield path, space


def _rule(layer: Any, inner: Any, outer: Any, moments: object) -> tuple[State | None, list[Any]]:
    """Also the parameters for its `setting`."""
    match type(layer).__name__:
        case "RescaleAction" | "RescaleObservation":
            plus, one = (layer.func(np.full(inner.shape, x, float)) for x in (0, 1))
            rule = {"kind": "scale", "by": one - plus, "plus": plus, "dtype": inner.dtype.name}
            return rule, [outer.low, outer.high]
        case "ClipAction":
            return {"kind": "clip", "low": inner.low, "high": inner.high}, []
        case "NormalizeObservation":
            rule = {"kind": "normalize", "epsilon": layer.epsilon}
            return rule if moments else None, [layer.epsilon]
        case "FlattenObservation":
            parts = [[list(path), *_categories(leaf)] for path, leaf in _parts(inner)]
            return {"kind": "flatten", "parts": parts, "dtype": outer.dtype.name}, []
        case "FrameStackObservation":
            size, is_fixed = layer.stack_size, layer.padding_type != "reset"
            padding = {n: np.asarray(x) for n, x in leaves(layer.padding_value)} if is_fixed else {}
            memory = 1 + (size - 1) * sum(math.prod(leaf.shape) for _, leaf in _parts(inner))
            rule = {"kind": "stack", "size": size, "padding": padding, "memory": memory}
            return rule, [size, *padding.values()]
        case "ReshapeObservation" | "DtypeObservation":
            return {"kind": "recast", "shape": list(outer.shape), "dtype": outer.dtype.name}, []
        case "TransformObservation" if bounds := _clip_bounds(layer.func, inner):
            return {"kind": "clip", "low": bounds[0], "high": bounds[1]}, bounds
    return None, []


def _categories(leaf: Any) -> tuple[Array | None, Array | None]:
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return None, None
    counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return np.ravel(counts), np.ravel(leaf.start)


def _clip_bounds(function: Any, space: Any) -> list[Array]:
    """gymnasium has no wrapper to clip observations, so users write `np.clip(obs, -10, 10)`."""
    names = set(getattr(getattr(function, "__code__", None), "co_names", ()))
    if isinstance(space, spaces.Box) and names - {"np", "numpy"} == {"clip"}:  # and no more
        with contextlib.suppress(Exception):
            bounds = [function(np.full(space.shape, end)) for end in (-np.inf, np.inf)]
            trials = np.random.default_rng(0).standard_cauchy((32, *space.shape))
            if all(np.array_equal(function(x.copy()), x.clip(*bounds)) for x in trials):
                return bounds
    return []


def _is_same(first: object, second: object) -> bool:
    with contextlib.suppress(Exception):
        pairs = zip(leaves(first), leaves(second), strict=True)
        return all(np.array_equal(a, b) or np.allclose(a, b, 1e-6, 0) for (_, a), (_, b) in pairs)
    return False


def watch(env: Any) -> None:
    """A wrapper's class need not tell what its `step` changes, so its first steps are looked at."""
    inside(env, watch)
    for layer in named_wrappers(env).values():
        if _matters(layer) and not _declared(layer) and "_rlbuf_changes" not in vars(layer):
            _spy_on(layer)


def _noted(calls: list[State], step: Any, action: object) -> Any:
    given, result = copy.deepcopy(action), step(action)
    with contextlib.suppress(Exception):  # the caller says what is wrong with a result
        calls.append({"action": given, "observation": copy.deepcopy(result[0])})
    return result


def _spy_on(layer: Any) -> None:
    def compared(step: Any, action: object) -> Any:
        if next(steps) >= _WATCHED_STEPS:
            stop()
            return step(action)
        outer, inner = list[State](), list[State]()
        with contextlib.ExitStack() as stack:
            stack.callback(intercept(layer.env, "step", functools.partial(_noted, inner)))
            result = _noted(outer, step, action)
        if len(outer) != len(inner):
            layer._rlbuf_changes.add("pace")
        if outer and inner:
            layer._rlbuf_changes |= {x for x in _BASES if not _is_same(outer[0][x], inner[-1][x])}
        return result

    layer._rlbuf_changes, steps, stop = set(), itertools.count(), intercept(layer, "step", compared)
