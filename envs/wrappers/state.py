"""Saving and restoring what wrappers keep from one episode to the next.

An open episode is restored by replaying it, so a wrapper's state is taken twice: before each seeded
reset, for the replay to start from, and at the checkpoint. Only what has changed since the wrapper
was made is saved, so that its settings, keys and data stay out of a checkpoint.
"""

import json
import math
from typing import Any

import gymnasium as gym
import numpy as np

from rlbuf.core.data import State

from .layers import (
    OURS,
    Undo,
    inside,
    is_stock,
    layers_of,
    named_wrappers,
    replace_attribute,
    undo_at_close,
)
from .packing import KEPT, LOST, TooLarge, changes, pack, unpack, with_changes, without_text

_NOT_STATE = {*vars(gym.Wrapper(gym.Env())), "_saved_kwargs", "spec", "step", "reset", "close"}
_UPDATES = "_update_running_mean"
"""gymnasium's wrappers that keep statistics have this switch. A reset clears its others."""
_BENEATH = "unwrapped"
_EACH_EPISODE, _AT_FIRST = 256, 65_536  # as `pack` counts. What is larger from the start is data


class _Keeper:
    def __init__(self, layer: Any) -> None:
        self._own, self._package = vars(layer), type(layer).__module__.partition(".")[0]
        self._budget = math.inf if is_stock(layer) else _EACH_EPISODE
        self._data: set[str] = set()
        self._first = self._packed(_AT_FIRST, self._data)
        self._large: set[str] = set()
        """What costs too much to copy for each episode. A replay starts from its latest value."""
        self._begun: State = {}
        self._is_replaying = False

    def _names(self) -> list[str]:
        left_out = _NOT_STATE | self._data
        return [name for name in self._own if name not in left_out and not name.startswith(OURS)]

    def _packed(self, budget: float, large: set[str]) -> State:
        packed = {}
        for name in self._names():
            try:
                if name not in large:
                    packed[name] = pack(self._own[name], self._package, budget)
            except TooLarge:
                large.add(name)
        return packed

    def now(self) -> State:
        return changes(self._packed(math.inf, set()), self._first)

    def _put(self, changed: State) -> list[str]:
        """Returns the attributes that could not be restored."""
        values = with_changes(self._first, changed)
        for name in set(self._names()) - values.keys():
            del self._own[name]
        lost = [name for name, part in values.items() if json.dumps(LOST) in json.dumps(part)]
        return lost + _assign(self._own, values)

    def begin(self) -> None:
        if self._is_replaying:
            self._put(self._begun)
        else:
            self._begun = changes(self._packed(self._budget, self._large), self._first)

    def state(self) -> State:
        now = self.now()
        large = {name: now[name] for name in self._large & now.keys()}
        return {"begun": self._begun | large, "now": now, "large": sorted(large)}

    def restore(self, state: State, is_replaying: bool) -> list[str]:
        self._begun, self._is_replaying = state["begun"], is_replaying
        self._large = set(state["large"])
        return [] if is_replaying else self._put(state["now"])


class _EnvKeeper(_Keeper):
    """For what a wrapper may set on the env. What its own first reset sets is left to it: that
    is an episode's state, or a simulator's handle, which would be stale in another process."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._budget, inner_reset, is_first = _EACH_EPISODE, env.reset, True

        def reset(**options: object) -> Any:
            nonlocal is_first
            if not is_first:
                return inner_reset(**options)
            is_first, before = False, self._packed(_AT_FIRST, set())
            result = inner_reset(**options)
            self._data |= changes(self._packed(_AT_FIRST, self._data), before).keys()
            self._data |= {  # a view may be of a simulator's memory
                n for n, x in self._own.items() if isinstance(x, np.ndarray) and x.base is not None
            }
            self._first = {n: part for n, part in self._first.items() if n not in self._data}
            return result

        env.reset = reset

    def _put(self, changed: State) -> list[str]:
        super()._put({name: part for name, part in changed.items() if name not in self._data})
        return []  # a replay rebuilds its simulator


def _assign(own: dict[str, Any], values: State) -> list[str]:
    """Returns the names of those that could not be made, and so stay as they are."""
    failed = []
    for name, part in values.items():
        try:
            if part != KEPT:
                own[name] = unpack(part, own.get(name))
        except LookupError:
            failed.append(name)
    return failed


def _keepers(env: Any) -> dict[str, _Keeper]:
    layers = ({_BENEATH: layers_of(env)[-1]} | named_wrappers(env)).items()
    return {name: x._rlbuf_keeper for name, x in layers if hasattr(x, "_rlbuf_keeper")}


def keep(env: Any, _: object = None) -> None:
    """Before its first reset."""
    inside(env, keep)
    for layer in named_wrappers(env).values():
        if (_UPDATES in vars(layer) or not is_stock(layer)) and "_rlbuf_keeper" not in vars(layer):
            layer._rlbuf_keeper = _Keeper(layer)
    base, has_own = layers_of(env)[-1], not all(map(is_stock, named_wrappers(env).values()))
    if has_own and isinstance(base, gym.Env) and "_rlbuf_keeper" not in vars(base):
        vars(base)["_rlbuf_keeper"] = _EnvKeeper(base)
    keepers, inner_reset = _keepers(env).values(), env.reset

    def reset(*, seed: object = None, **options: object) -> Any:
        for keeper in keepers if seed is not None else ():
            keeper.begin()
        return inner_reset(seed=seed, **options)

    if keepers and "_rlbuf_is_kept" not in vars(env):
        env._rlbuf_is_kept, env.reset = True, reset


def learned(layer: Any) -> State:
    """The numbers that have changed in a wrapper since `keep`. People share these with a policy."""
    now = layer._rlbuf_keeper.now() if "_rlbuf_keeper" in vars(layer) else {}
    names = str(getattr(layer.env, "observation_space", "")) if now else ""
    return {name: x for name, part in now.items() if (x := without_text(part, names)) != KEPT}


def state_of(env: Any, _: object = None) -> State:
    """Empty, if no wrapper keeps anything."""
    own = {name: keeper.state() for name, keeper in _keepers(env).items()}
    within = inside(env, state_of)
    return {"own": own, "within": within} if own or any(within) else {}


def is_rough(state: State) -> bool:
    """Whether a replay would start from a later state than its episode did."""
    own, within = state.get("own", {}).values(), state.get("within", ())
    return any(part["large"] for part in own) or any(map(is_rough, within))


def restore(env: Any, order: tuple[State, bool]) -> list[str]:
    """From a state, and whether a replay is to come. Without one, it goes to the checkpoint's.

    Returns the names of the attributes that could not be restored.
    """
    (state, is_replaying), lost = order, list[str]()
    if within := state.get("within"):
        lost = sum(inside(env, restore, [(own, is_replaying) for own in within]), lost)
    for name, keeper in _keepers(env).items():
        if name in state.get("own", ()):
            lost += [f"{name}.{part}" for part in keeper.restore(state["own"][name], is_replaying)]
    return lost


def _share(statistics: State, name: str) -> State:
    """A vector env's wrapper stands for a plain env's, and the other way round."""
    names = name, name.removeprefix("vector."), f"vector.{name}"
    return next((statistics[n] for n in names if n in statistics), {})


def adopt(env: Any, statistics: State) -> None:
    """Give each wrapper what one of its name has learned of observations."""
    inside(env, adopt, [statistics] * getattr(env, "num_envs", 0))
    for name, layer in named_wrappers(env).items():
        _assign(vars(layer), _share(statistics, name))


def freeze(env: Any, statistics: State) -> None:
    """As `adopt`, and until the env is closed, those that can be told to learn no more do not."""
    _freeze(env, (statistics, undo := list[Undo]()))
    adopt(env, statistics)
    undo_at_close(env, undo)


def _freeze(env: Any, order: tuple[State, list[Undo]]) -> None:
    inside(env, _freeze, [order] * getattr(env, "num_envs", 0))
    for name, layer in named_wrappers(env).items():
        if _share(order[0], name) and _UPDATES in vars(layer):
            order[1].append(replace_attribute(layer, _UPDATES, False))
