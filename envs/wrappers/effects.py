"""What each wrapper does to observations and actions: of gymnasium's simple ones, exactly."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorActionWrapper, VectorObservationWrapper

from rlbuf.core.data import Array, State, leaves

from .aids import changes_rewards
from .layers import Undo, inside, is_stock, layers_of, named_wrappers, replace_attribute, space_of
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


def effects_of(env: Any, _: object = None) -> list[list[Effect]]:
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
            effect.rule = _rule(single, space, space_of(layer, side), bool(effect.moments))
            effect.space = effect.rule and space
            effect.setting = _setting(single, space_of(layer, side), effect.rule or {})
    return effect


def _setting(layer: Any, outer: Any, rule: State) -> str:
    given: tuple[Any, ...]
    match name := type(layer).__name__:
        case "RescaleAction" | "RescaleObservation":
            given = outer.low, outer.high
        case "TransformObservation" if rule:
            given = rule["low"], rule["high"]
        case "NormalizeObservation":
            given = (layer.epsilon,)
        case "FrameStackObservation":
            given = rule["size"], *rule["padding"].values()
        case _:
            return ""
    shown = (np.ravel(x)[: 1 if np.min(x) == np.max(x) else None] for x in given)
    return f"{name}({', '.join(' '.join(f'{float(n):g}' for n in x) for x in shown)})"


def _parts(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """In the order in which gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key))
    else:
        yield path, space


def _rule(layer: Any, inner: Any, outer: Any, has_moments: bool) -> State | None:
    match type(layer).__name__:
        case "RescaleAction" | "RescaleObservation":
            plus, one = (layer.func(np.full(inner.shape, x, float)) for x in (0, 1))
            return {"kind": "scale", "by": one - plus, "plus": plus, "dtype": inner.dtype.name}
        case "ClipAction":
            return {"kind": "clip", "low": inner.low, "high": inner.high}
        case "NormalizeObservation" if has_moments:
            return {"kind": "normalize", "epsilon": layer.epsilon}
        case "FlattenObservation":
            parts = [[list(path), *_categories(leaf)] for path, leaf in _parts(inner)]
            return {"kind": "flatten", "parts": parts, "dtype": outer.dtype.name}
        case "FrameStackObservation":
            is_fixed = layer.padding_type != "reset"
            padding = {n: np.asarray(x) for n, x in leaves(layer.padding_value)} if is_fixed else {}
            return {"kind": "stack", "size": layer.stack_size, "padding": padding}
        case "ReshapeObservation" | "DtypeObservation":
            return {"kind": "recast", "shape": list(outer.shape), "dtype": outer.dtype.name}
        case "TransformObservation" if isinstance(inner, spaces.Box):
            return _as_clip(layer.func, inner)
    return None


def _categories(leaf: Any) -> tuple[Array | None, Array | None]:
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return None, None
    return np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec), np.ravel(
        leaf.start
    )


def _as_clip(function: Any, space: spaces.Box) -> State | None:
    """gymnasium has no wrapper to clip observations, so users write `np.clip(obs, -10, 10)`."""
    names = set(getattr(getattr(function, "__code__", None), "co_names", ()))
    if "clip" not in names or not names <= {"np", "numpy", "clip"}:  # or it may do more than that
        return None
    with contextlib.suppress(Exception):
        low, high = (function(np.full(space.shape, end)) for end in (-np.inf, np.inf))
        trials = np.random.default_rng(0).standard_cauchy((32, *space.shape))
        if all(np.array_equal(function(x.copy()), x.clip(low, high)) for x in trials):
            return {"kind": "clip", "low": low, "high": high}
    return None


def _is_same(first: object, second: object) -> bool:
    with contextlib.suppress(Exception):
        pairs = zip(leaves(first), leaves(second), strict=True)
        return all(np.array_equal(a, b) or np.allclose(a, b, 1e-6, 0) for (_, a), (_, b) in pairs)
    return False


def watch(env: Any, _: object = None) -> None:
    """A wrapper's class need not tell what its `step` changes, so its first steps are looked at."""
    inside(env, watch)
    unknown = [x for x in named_wrappers(env).values() if _matters(x) and not _declared(x)]
    layers = layers_of(env)
    calls: dict[int, list[tuple[object, object]]] = {id(layer): [] for layer in layers}
    undo: list[Undo] = []
    left, is_stepping = _WATCHED_STEPS, False

    def compare() -> None:
        nonlocal left
        for layer in unknown:
            outer, inner = calls[id(layer)], calls[id(layer.env)]
            found = vars(layer).setdefault("_rlbuf_changes", set())
            if len(outer) != len(inner):
                found.add("pace")
            for index, side in enumerate(("action", "observation")) if outer and inner else ():
                if not _is_same(outer[-1][index], inner[-1][index]):
                    found.add(side)
        for seen in calls.values():
            seen.clear()
        left -= 1
        while undo and not left:
            undo.pop()()

    def spy(layer: Any) -> None:
        step = layer.step

        def spied(action: object) -> Any:
            nonlocal is_stepping
            if not (left and (is_stepping or layer is env)):  # as when other wrappers share it
                return step(action)
            is_stepping = True
            given, result = copy.deepcopy(action), step(action)
            with contextlib.suppress(Exception):  # the caller says what is wrong with a result
                calls[id(layer)].append((given, copy.deepcopy(result[0])))
            if layer is env:
                is_stepping = False
                compare()
            return result

        undo.append(replace_attribute(layer, "step", spied))

    for layer in layers if unknown else ():
        spy(layer)
