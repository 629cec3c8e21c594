"""How to make an env, as plain data that can be sent to another process."""

import contextlib
import copy
import importlib
import importlib.util
import inspect
import operator
import pkgutil
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.envs import registration
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from rlbuf.core import startup
from rlbuf.core.data import Array
from rlbuf.core.errors import EnvError, describe, key_of, nearest
from rlbuf.core.notes import note

from . import ENTRY_POINTS, atari, user_code
from .games.env import GameEnv, is_game
from .masks import Masked
from .pool import with_pool_adapted
from .wrappers.aids import leave_aids_out
from .wrappers.layers import layers_of

Env: TypeAlias = gym.Env[Any, Any]
Vector: TypeAlias = VectorEnv[Any, Any, Any]

_YES_NO = {"yes": True, "on": True, "no": False, "off": False}


@dataclass(frozen=True)
class EnvFactory:
    id: str
    kwargs: Mapping[str, object] = field(default_factory=dict)
    wrappers: Sequence[Mapping[str, Any]] = ()
    imports: Sequence[str] = ()
    action_bounds: Sequence[ArrayLike] | None = None
    function: Callable[[], Env] | None = None
    """Takes the place of `id` and `kwargs`."""
    for_scoring: bool = False
    """Whether to leave out the aids to training."""
    wrappers_are_task: bool = False
    """Whether `wrappers` were listed for scoring, so that none of them is an aid."""
    lookups: Mapping[str, Array] = field(default_factory=dict)
    """For an `ArrayEnv`: the tables that it is to use."""
    action_mask: bool | str = False
    entry_point: str = ""
    """A located `module:name`, which makes the env. `id` is then only what to call it."""
    reset_options: Mapping[str, object] = field(default_factory=dict)
    kept_info: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The shape of each key of the info that is to be stored with every row."""
    info_keys: Sequence[str] = ()
    """The figures that are wanted of each episode, as in `InfoLog`."""
    seeks_mask: bool = False
    """Whether a game's masks are obeyed, if it has any."""

    def options(self) -> dict[str, Any]:
        """For one reset, since an env may change them."""
        return copy.deepcopy(dict(self.reset_options)) if self.reset_options else {}

    def make(self) -> Env:
        env = self.make_any(1)
        if isinstance(env, VectorEnv):
            env.close()
            raise EnvError(
                f"{self.id} is a VectorEnv, which is stepped only as one batch, so it takes no "
                "env.workers and gives no video"
            )
        return env

    def make_any(self, count: int) -> Env | Vector:
        """One env, or a vector env as it comes: of `count` envs, if it takes `num_envs`."""
        for located in self.imports:
            user_code.load(located)
        try:
            env, aids = self._as_given(count)
        except EnvError as error:
            is_given = error.key and error.key[0] in self.kwargs
            raise EnvError(str(error), ("kwargs", *key_of(error)) if is_given else ()) from error
        except (Exception, SystemExit) as error:
            named = [name for name in self.kwargs if f"argument {name!r}" in str(error)]
            blamed = ("kwargs", *named[:1]) if self.kwargs else ()
            raise EnvError(f"{self.id} could not be made: {_explain(error)}", blamed) from error
        if is_game(env):
            return self._as_game(env)
        if self.wrappers_are_task:
            leave_aids_out(env, aids)
        env = env if isinstance(env, VectorEnv) else self._wrapped(env)
        if self.for_scoring and not self.wrappers_are_task:
            leave_aids_out(env, aids)
        return env

    def _as_game(self, game: Any) -> Env:
        """Its wrappers are PettingZoo's, or a time limit."""
        takes_limit = self.entry_point and "max_episode_steps" in _parameters(
            find_entry_point(self.entry_point)
        )
        limit: Any = None if takes_limit else self.kwargs.get("max_episode_steps")
        for index, wrapper in enumerate(self.wrappers):
            if ":" in wrapper["kind"]:
                game = _wrap(game, dict(wrapper), index)
            elif find_wrapper(wrapper["kind"]) is gym.wrappers.TimeLimit:
                limit = wrapper.get("max_episode_steps")
            else:
                problem = f"gymnasium's {wrapper['kind']} cannot wrap a game of several players"
                raise EnvError(
                    f"{problem}. Name a PettingZoo wrapper, as module:name", ("wrappers", index)
                )
        if self.action_bounds is not None:
            raise EnvError("each player's own space must give its bounds", ("action_bounds",))
        try:
            return GameEnv(
                game, self.action_mask or self.seeks_mask, limit and int(limit), self.options()
            )
        except Exception as error:
            raise EnvError(f"{self.id} cannot be played: {describe(error)}") from error

    def _as_given(self, count: int) -> tuple[Any, list[str]]:
        """Before `wrappers`. Also the aids that a simulator was made without, for scoring."""
        had_atari = "ale_py" in sys.modules
        with atari.without_aids() if self.for_scoring else contextlib.nullcontext(()) as games:
            env = self.function() if self.function else self._create(count)
        if not isinstance(env, VectorEnv):
            return env, []
        if self.for_scoring and not games and atari.is_vector(layers_of(env)[-1]):
            if not had_atari:
                env.close()
                return self._as_given(count)
            note(
                "The score has any reward_clipping or episodic_life that the AtariVectorEnv was "
                "made with. To leave those out, make a new one at each call of env_fn."
            )
        env, aids = with_pool_adapted(env, self.for_scoring)
        return env, [*aids, *(name for game in games for name in game)]

    def _wrapped(self, env: Env) -> Env:
        if self.lookups and hasattr(env.unwrapped, "use_lookups"):
            env.unwrapped.use_lookups(self.lookups)
        atari.spare_reloading(env)
        try:
            for index, wrapper in enumerate(self.wrappers):
                env = _wrap(env, dict(wrapper), index)
            env = Masked(env, self.action_mask) if self.action_mask else env
            if self.action_bounds is not None:
                env = gym.Wrapper(env)
                env.action_space = self.bounded(env.action_space)
        except EnvError:
            env.close()
            raise
        return env

    def bounded(self, space: gym.Space[object]) -> gym.Space[object]:
        """What `action_bounds` leave of an env's actions."""
        if self.action_bounds is None:
            return space
        key = ("action_bounds",)
        if not isinstance(space, gym.spaces.Box):
            raise EnvError(f"only a Box of actions has bounds, and the env has {space}", key)
        try:
            low, high = (np.broadcast_to(end, space.shape) for end in self.action_bounds)
            low = np.maximum(low, space.low).astype(space.dtype)
            high = np.minimum(high, space.high).astype(space.dtype)
            if (low > high).any():
                raise EnvError(f"these bounds leave no actions of {space}. Give [low, high]", key)
            return gym.spaces.Box(low, high, space.shape, low.dtype.type)
        except ValueError:
            problem = f"low and high must be numbers, or lists shaped {space.shape}"
            raise EnvError(problem, key) from None

    def _create(self, count: int) -> Env | Vector:
        if not self.entry_point:
            return self._make_registered()
        creator = find_entry_point(self.entry_point)
        arguments, named = _as_meant(creator, self.kwargs), _parameters(creator)
        if "num_envs" in named:
            arguments.setdefault("num_envs", count)
        is_own = "max_episode_steps" in named  # or else it means what it does to `gymnasium.make`
        limit = None if is_own else arguments.pop("max_episode_steps", None)
        env = creator(**arguments)
        if is_game(env):
            return env  # type: ignore[no-any-return]
        if not isinstance(env, gym.Env | VectorEnv):
            kinds = "a gymnasium Env or VectorEnv, or a PettingZoo env"
            raise EnvError(f"{self.id} must give {kinds}, not a {type(env).__name__}")
        if isinstance(env, gym.Env):
            return env if limit is None else gym.wrappers.TimeLimit(env, limit)
        if limit is not None:
            env.close()
            raise EnvError("a VectorEnv must limit its own episodes", ("max_episode_steps",))
        return env

    def _make_registered(self) -> Env:
        spec = gym.registry[resolve_id(self.id)]
        creator: Any = spec.entry_point
        if isinstance(creator, str):
            startup.admit(creator)
            creator = registration.load_env_creator(creator)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")
            # The collector checks every step itself, and names what is wrong.
            return gym.make(spec, **{"disable_env_checker": True} | _as_meant(creator, self.kwargs))


def _wrap(env: Env, arguments: dict[str, Any], index: int) -> Any:
    wrap = find_wrapper(kind := arguments.pop("kind"))
    try:
        return wrap(env, **_as_meant(wrap, arguments))
    except (Exception, SystemExit) as error:
        problem = f"the wrapper {kind} failed: {_explain(error)}"
        raise EnvError(problem, ("wrappers", index)) from error


def _explain(error: BaseException) -> str:
    """Without the line in gymnasium that raised it, or the arguments that it appends."""
    text, appended, _ = str(error).partition(" was raised from the environment creator")
    return text if appended or isinstance(error, gym.error.Error) else describe(error)


def _parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _as_meant(function: Callable[..., object], arguments: Mapping[str, object]) -> dict[str, Any]:
    """YAML cannot tell that `no` is a boolean, or `1e5` an integer; the parameter can."""
    arguments = copy.deepcopy(arguments)  # an env may change the lists that it is given
    parameters, meant = _parameters(function), {}
    for name, value in arguments.items():
        parameter = parameters.get(name)
        hints = (type(parameter.default), parameter.annotation) if parameter else ()
        if isinstance(value, str) and (bool in hints or "bool" in hints):
            value = _YES_NO.get(value.lower(), value)
        wants_int = int in hints or "int" in hints or name == "max_episode_steps"
        if isinstance(value, float) and value.is_integer() and wants_int:
            value = int(value)
        wants_tuple = any("tuple" in str(hint).lower() for hint in hints)
        meant[name] = tuple(value) if isinstance(value, list) and wants_tuple else value
    return meant


def resolve_id(env_id: str) -> str:
    """The registered id, with its version; without one, the newest."""
    if env_id not in gym.registry and importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")  # Atari envs only register themselves on import
    if env_id in gym.registry:
        return env_id
    if versions := [s for s in gym.registry.values() if s.id.rpartition("-v")[0] == env_id]:
        return max(versions, key=lambda spec: spec.version or 0).id
    if env_id.startswith("ALE/") and not importlib.util.find_spec("ale_py"):
        raise EnvError(f'{env_id} needs Atari support: pip install "gymnasium[atari,other]"')
    raise EnvError(
        f"there is no env {env_id!r}.{nearest(env_id, gym.registry)} `rlbuf list envs` "
        "shows those installed; for your own, name the file that registers it in env.import."
    )


def own_class(env_id: str) -> type | None:
    """The class of one of our envs, or of a plug-in's. It may list its `file_arguments`."""
    path = ENTRY_POINTS.get(env_id)
    return None if path is None else pkgutil.resolve_name(path)


def find_entry_point(located: str) -> Callable[..., Any]:
    module, _, name = located.rpartition(":")
    code = user_code.load(module)
    try:
        creator: Callable[..., Any] = operator.attrgetter(name)(code)
    except AttributeError:
        raise EnvError(f"{module} has no {name!r}.{nearest(name, dir(code))}") from None
    if not callable(creator):
        raise EnvError(f"{name} must be a class or a function, not a {type(creator).__name__}")
    return creator


def find_wrapper(kind: str) -> Any:
    """A class in `gymnasium.wrappers`, or `module:Class`."""
    if ":" in kind:
        return find_entry_point(kind)
    known = [option for option in gym.wrappers.__all__ if option[0].isupper()]
    for option in known:
        if option.lower() == kind.lower().replace("_", ""):
            return getattr(gym.wrappers, option)
    raise EnvError(
        f"gymnasium has no wrapper {kind!r}.{nearest(kind, known)} Name your own as module:Class."
    )
