"""Saving and restoring what wrappers keep from one episode to the next.

An open episode is restored by replaying it, so a wrapper's state is taken twice: before each seeded
reset, for the replay to start from, and at the checkpoint. Only what has changed since the wrapper
was made is saved, so that its settings, keys and data stay out of a checkpoint.
"""

import math
from typing import Any

import gymnasium as gym

from rlbuf.buffers.data import State

from .layers import OURS, Undo, inside, is_stock, named_wrappers, replace_attribute, undo_at_close
from .packing import KEPT, TooLarge, changes, pack, unpack, with_changes

_NOT_STATE = {*vars(gym.Wrapper(gym.Env())), "_saved_kwargs", "step", "reset", "close"}
_UPDATES = "_update_running_mean"
"""gymnasium's wrappers that keep statistics have this switch. A reset clears its others."""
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

    def _put(self, changed: State) -> None:
        values = with_changes(self._first, changed)
        for name in set(self._names()) - values.keys():
            del self._own[name]
        _assign(self._own, values)

    def begin(self) -> None:
        if self._is_replaying:
            self._put(self._begun)
        else:
            self._begun = changes(self._packed(self._budget, self._large), self._first)

    def state(self) -> State:
        now = self.now()
        large = {name: now[name] for name in self._large & now.keys()}
        return {"begun": self._begun | large, "now": now, "large": sorted(large)}

    def restore(self, state: State, is_replaying: bool) -> None:
        self._begun, self._is_replaying = state["begun"], is_replaying
        self._large = set(state["large"])
        if not is_replaying:
            self._put(state["now"])


def _assign(own: dict[str, Any], values: State) -> None:
    own.update({n: unpack(part, own.get(n)) for n, part in values.items() if part != KEPT})


def _keepers(env: Any) -> dict[str, _Keeper]:
    layers = named_wrappers(env).items()
    return {name: layer._rlbuf_keeper for name, layer in layers if hasattr(layer, "_rlbuf_keeper")}


def keep(env: Any, _: object = None) -> None:
    """Before its first reset."""
    inside(env, keep)
    for layer in named_wrappers(env).values():
        if (_UPDATES in vars(layer) or not is_stock(layer)) and "_rlbuf_keeper" not in vars(layer):
            layer._rlbuf_keeper = _Keeper(layer)
    keepers, inner_reset = _keepers(env).values(), env.reset

    def reset(*, seed: object = None, **options: object) -> Any:
        for keeper in keepers if seed is not None else ():
            keeper.begin()
        return inner_reset(seed=seed, **options)

    if keepers and "_rlbuf_is_kept" not in vars(env):
        env._rlbuf_is_kept, env.reset = True, reset


def learned(layer: Any) -> State:
    """What has changed in a wrapper since `keep`."""
    return dict(layer._rlbuf_keeper.now()) if "_rlbuf_keeper" in vars(layer) else {}


def state_of(env: Any, _: object = None) -> State:
    """Empty, if no wrapper keeps anything."""
    own = {name: keeper.state() for name, keeper in _keepers(env).items()}
    within = inside(env, state_of)
    return {"own": own, "within": within} if own or any(within) else {}


def is_rough(state: State) -> bool:
    """Whether a replay would start from a later state than its episode did."""
    own, within = state.get("own", {}).values(), state.get("within", ())
    return any(part["large"] for part in own) or any(map(is_rough, within))


def restore(env: Any, order: tuple[State, bool]) -> None:
    """From a state, and whether a replay is to come. Without one, it goes to the checkpoint's."""
    state, is_replaying = order
    if within := state.get("within"):
        inside(env, restore, [(own, is_replaying) for own in within])
    for name, keeper in _keepers(env).items():
        if name in state.get("own", ()):
            keeper.restore(state["own"][name], is_replaying)


def adopt(env: Any, statistics: State) -> None:
    """Give each wrapper what one of its name has learned of observations."""
    inside(env, adopt, [statistics] * getattr(env, "num_envs", 0))
    for name, layer in named_wrappers(env).items():
        _assign(vars(layer), statistics.get(name, {}))


def freeze(env: Any, statistics: State) -> None:
    """As `adopt`, and until the env is closed, those that can be told to learn no more do not."""
    _freeze(env, (statistics, undo := list[Undo]()))
    adopt(env, statistics)
    undo_at_close(env, undo)


def _freeze(env: Any, order: tuple[State, list[Undo]]) -> None:
    inside(env, _freeze, [order] * getattr(env, "num_envs", 0))
    for name, layer in named_wrappers(env).items():
        if name in order[0] and _UPDATES in vars(layer):
            order[1].append(replace_attribute(layer, _UPDATES, False))
