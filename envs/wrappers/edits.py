"""What a callback sets on an env or its wrappers, and when, so that a replay can do the same."""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym

from rlbuf.core.data import State
from rlbuf.core.errors import EnvError, nearest
from rlbuf.core.notes import note

from .layers import OURS, inside, intercept, layers_of, named_wrappers
from .packing import KEPT, LOST, TooLarge, pack, unpack

_NOT_SET = {*vars(gym.Wrapper(gym.Env())), "_saved_kwargs", "spec", "step", "reset", "close"}
_EDITS, _BUDGET = "_rlbuf_edits", 256  # as `pack` counts. What is larger is seen only if replaced
_PLAIN = (int, float, bool, type(None))


class Edits:
    """An attribute goes by `LAYER.NAME`, and its values are packed."""

    def __init__(self, env: Any) -> None:
        self._layers = {"unwrapped": itself(env).unwrapped} | named_wrappers(env)
        self._set: set[str] = set()
        self._begun: State = {}
        self._since: list[list[Any]] = []
        """In the open episode: a count of steps, and what was set after them."""
        self._before: dict[str, tuple[object, object]] = {}
        self._large: set[str] = set()
        self._steps, self._is_replaying = 0, False
        intercept(env, "reset", self._reset)
        intercept(env, "step", self._step)

    def _reset(self, reset: Callable[..., object], **options: object) -> object:
        self._steps = 0
        if self._is_replaying:
            self._put(self._begun)
        else:
            self._begun, self._since = self._now(), []
        return reset(**options)

    def _step(self, step: Callable[..., object], action: object) -> object:
        for steps, values in self._since if self._is_replaying else ():
            self._put(values if steps == self._steps else {})
        self._steps += 1
        return step(action)

    def _place(self, key: str) -> tuple[dict[str, Any], str]:
        layer, _, name = key.partition(".")
        return vars(self._layers[layer]), name

    def _now(self) -> State:
        return {key: pack(dict.get(*self._place(key))) for key in sorted(self._set)}

    def _put(self, values: State) -> None:
        for key in values.keys() & self._set:
            own, name = self._place(key)
            own[name] = unpack(values[key], own.get(name))

    def _attributes(self) -> Iterator[tuple[str, tuple[object, object]]]:
        """Each as it is, and packed if it is small."""
        for layer, own in self._layers.items():
            for name, value in vars(own).items():
                if name not in _NOT_SET and not name.startswith(OURS):
                    key, packed = f"{layer}.{name}", None
                    try:
                        packed = None if key in self._large else pack(value, budget=_BUDGET)
                    except TooLarge:
                        self._large.add(key)
                    yield key, (value, packed)

    def look(self) -> None:
        self._before = dict(self._attributes())

    def notice(self) -> list[str]:
        """What has been set since `look`."""
        found = {}
        for key, (value, packed) in self._attributes():
            old, old_packed = self._before.get(key, (self, None))
            if value is old and (type(value) in _PLAIN or packed == old_packed):
                continue
            if (packed := pack(value)) == KEPT or json.dumps(LOST) in json.dumps(packed):
                note(f"A checkpoint cannot hold the env's {key}, so set it again in on_start.")
            else:
                found[key] = packed
        self._set |= found.keys()
        self._since += [[self._steps, found]] * bool(found)
        return list(found)

    def state(self) -> State:
        return {"begun": self._begun, "since": self._since, "now": self._now()}

    def restore(self, state: State, is_replaying: bool) -> None:
        self._set = {key for key in state["now"] if key.partition(".")[0] in self._layers}
        self._begun, self._since = state["begun"], list(state["since"])
        self._is_replaying = is_replaying
        self._put({} if is_replaying else state["now"])


def edits_of(env: Any) -> Edits:
    """From the first call on, which must come as an episode begins, it counts the env's steps."""
    own = vars(layers_of(env)[-1])
    if _EDITS not in own:
        own[_EDITS] = Edits(env)
    edits: Edits = own[_EDITS]
    return edits


def saved_edits(env: Any) -> State:
    edits = vars(layers_of(env)[-1]).get(_EDITS)
    return edits.state() if edits else {}


def each_env(job: Callable[[Any], Any], env: Any) -> list[Any]:
    """Give the job the env, or each that it holds."""
    return inside(env, job) or [job(env)]


def without(state: State, names: set[str]) -> State:
    """An env's saved state, less the edits to attributes of these names."""
    edits = state.get("edits") or {"now": {}}
    now = {key: x for key, x in edits["now"].items() if key.partition(".")[2] not in names}
    within = [without(own, names) for own in state.get("within", ())]
    return state | {"within": within, "edits": now and edits | {"now": now}}


# Jobs for an env in any process. They are here, as that process must not import torch.


def itself(env: Any) -> Any:
    """As its user made it."""
    return getattr(env, "_rlbuf_game", env)


def begin(env: Any) -> None:
    edits_of(env)


def look(env: Any) -> None:
    edits_of(env).look()


def notice(env: Any) -> list[str]:
    return edits_of(env).notice()


def _holder(env: Any, name: str) -> Any:
    """The outermost layer that has it."""
    layers = [*layers_of(env)[:-1], itself(env).unwrapped]
    if (layer := next((own for own in layers if hasattr(own, name)), None)) is None:
        raise EnvError(f"the env has no attribute {name!r}.{nearest(name, dir(layers[-1]))}")
    return layer


def get_attribute(name: str, env: Any) -> Any:
    return getattr(_holder(env, name), name)


def set_attribute(name: str, value: object, env: Any) -> None:
    setattr(_holder(env, name), name, copy.deepcopy(value))


def call_method(name: str, arguments: Sequence[object], options: State, env: Any) -> Any:
    return get_attribute(name, env)(*arguments, **options)
