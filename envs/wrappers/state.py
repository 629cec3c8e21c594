"""Saving and restoring what wrappers keep from one episode to the next.

An open episode is restored by replaying it, so a wrapper's state is taken twice: before each seeded
reset, for the replay to start from, and at the checkpoint. Only what has changed since the wrapper
was made is saved, so that its settings, keys and data stay out of a checkpoint.
"""

import json
import math
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlbuf.core.data import State

from .edits import edits_of, saved_edits
from .layers import OURS, Changes, inside, intercept, is_stock, layers_of, named_wrappers
from .packing import KEPT, LOST, TooLarge, changes, pack, unpack, with_changes, without_text

_NOT_STATE = {*vars(gym.Wrapper(gym.Env())), "_saved_kwargs", "spec", "step", "reset", "close"}
_UPDATES = "_update_running_mean"
"""gymnasium's wrappers that keep statistics have this switch. A reset clears its others."""
_KEEPER = "_rlbuf_keeper"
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
        self._budget, self._is_new = _EACH_EPISODE, True
        intercept(env, "reset", self._reset)

    def _reset(self, reset: Any, **options: object) -> Any:
        if not self._is_new:
            return reset(**options)
        self._is_new, before = False, self._packed(_AT_FIRST, set())
        result = reset(**options)
        self._data |= changes(self._packed(_AT_FIRST, self._data), before).keys()
        self._data |= {  # a view may be of a simulator's memory
            n for n, x in self._own.items() if isinstance(x, np.ndarray) and x.base is not None
        }
        self._first = {n: part for n, part in self._first.items() if n not in self._data}
        return result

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
    layers = ({"unwrapped": layers_of(env)[-1]} | named_wrappers(env)).items()
    return {name: vars(x)[_KEEPER] for name, x in layers if _KEEPER in vars(x)}


def keep(env: Any) -> None:
    """Before its first reset."""
    inside(env, keep)
    wrappers, base = named_wrappers(env).values(), layers_of(env)[-1]
    for layer in wrappers:
        if (_UPDATES in vars(layer) or not is_stock(layer)) and _KEEPER not in vars(layer):
            vars(layer)[_KEEPER] = _Keeper(layer)
    if isinstance(base, gym.Env) and not all(map(is_stock, wrappers)) and _KEEPER not in vars(base):
        vars(base)[_KEEPER] = _EnvKeeper(base)

    def begin(reset: Any, *, seed: object = None, **options: object) -> Any:
        for keeper in keepers if seed is not None else ():
            keeper.begin()
        return reset(seed=seed, **options)

    if (keepers := _keepers(env).values()) and "_rlbuf_is_kept" not in vars(env):
        env._rlbuf_is_kept, env.reset = True, partial(begin, env.reset)


def learned(layer: Any) -> State:
    """The numbers that have changed in a wrapper since `keep`. People share these with a policy."""
    now = vars(layer)[_KEEPER].now() if _KEEPER in vars(layer) else {}
    names = str(getattr(layer.env, "observation_space", "")) if now else ""
    return {name: x for name, part in now.items() if (x := without_text(part, names)) != KEPT}


def state_of(env: Any) -> State:
    """Empty, if no wrapper keeps anything."""
    own = {name: keeper.state() for name, keeper in _keepers(env).items()}
    within, edits = inside(env, state_of), saved_edits(env)
    return {"own": own, "within": within, "edits": edits} if own or any(within) or edits else {}


def is_rough(state: State) -> bool:
    """Whether a replay would start from a later state than its episode did."""
    own, within = state.get("own", {}).values(), state.get("within", ())
    return any(part["large"] for part in own) or any(map(is_rough, within))


def restore(state: State, is_replaying: bool, env: Any) -> list[str]:
    """Unless a replay is to come, to the checkpoint's moment. Returns the attributes that fail."""
    jobs = [partial(restore, own, is_replaying) for own in state.get("within", ())]
    lost = [name for names in inside(env, *jobs) for name in names] if jobs else []
    for name, keeper in _keepers(env).items():
        if name in state.get("own", ()):
            lost += [f"{name}.{part}" for part in keeper.restore(state["own"][name], is_replaying)]
    if state.get("edits"):
        edits_of(env).restore(state["edits"], is_replaying)
    return lost


def adopt(env: Any, statistics: State, frozen: Changes | None = None) -> None:
    """Give each wrapper what one of its name has learned of observations."""
    inside(env, partial(adopt, statistics=statistics, frozen=frozen))
    for name, layer in named_wrappers(env).items():
        _assign(vars(layer), statistics.get(name, {}))
        if frozen is not None and name in statistics and _UPDATES in vars(layer):
            frozen.replace(layer, _UPDATES, False)


def freeze(env: Any, statistics: State) -> None:
    """As `adopt`, and until the env is closed, those that can be told to learn no more do not."""
    adopt(env, statistics, Changes(env))
