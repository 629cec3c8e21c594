"""Several envs stepped side by side. Nothing resets by itself: the caller says when, and how."""

import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from rlbuf.core.data import MASK, Array, Field, Nested, State, leaves
from rlbuf.core.data.nest import arrays_of
from rlbuf.core.errors import EnvError, describe
from rlbuf.core.notes import note

from ..factory import Env, EnvFactory, Vector
from ..fields import Space, allocate, fields_of, row_of, without_text, write_row
from ..games.env import Cast, game_in
from ..masks import TURN_OFF, Masked, mask_in, offers_mask
from ..wrappers import effects, state
from ..wrappers.aids import aids_left_out
from .infos import SUCCESS, InfoLog

FLOAT32_MAX = float(np.finfo(np.float32).max)
_NUMBERS = (np.float64, float, np.float32)
T = TypeVar("T")
Endings = dict[int, tuple[bool, bool, dict[str, Any]]]
"""For each row whose episode ended: terminated, truncated, and the wanted keys of its info."""


@dataclass(slots=True)
class Outcome:
    """One step of some envs. `infos` has the wanted keys, by row, for episodes that ended."""

    obs: Nested
    reward: Array
    terminated: Array
    truncated: Array
    infos: dict[int, dict[str, Any]]
    details: dict[str, Nested]
    """What is added to each row's extras."""


class Group:
    """Envs in this process. Everything returned is a fresh copy, checked against the spaces."""

    seats = 1
    """Agents that play in each env. With several, both spaces are tuples with a part for each."""
    lookups: Mapping[str, Array] = {}
    details_like: Mapping[str, Nested] = {}
    notes: Sequence[str] = ()
    fingerprint: str | None = None
    """These four are as in `ArrayEnv`."""
    in_lockstep = False
    """Whether a `reset` of some envs starts them all again."""
    skips_rows = False
    """Whether an env spends a step on its reset."""
    cast: Cast | None = None
    """If its envs are games: who plays, and in which spaces."""
    steps_each = True
    """Whether each env's own object is stepped, so that a change to that takes effect."""

    def __init__(self, factory: EnvFactory, count: int, first: Env | Vector | None = None) -> None:
        """`first` is an env that the factory has made already."""
        self.name, self.count, self._factory = factory.id, count, factory
        self._log = InfoLog(factory.info_keys, count)
        self.details_like = self._details([{}])
        self.begun: dict[int, tuple[object, tuple[Nested, Nested]]] = {}
        """By env: the seed and the result of a reset that `find_mask` took ahead of time."""
        self._doubts_mask = False
        self._envs: list[Any] = []
        try:
            self._keep(factory.make() if first is None else first)
            self._open()
        except BaseException:
            self.close()
            raise
        self.has_time_limit = bool(getattr(self._envs[0].spec, "max_episode_steps", None))
        if game := game_in(self._envs[0]):
            self.cast, self.has_time_limit = game.cast, bool(game.max_steps)
            self._log.keys = [*self._log.keys, *game.returns()]

    def _open(self) -> None:
        while len(self._envs) < self.count:
            self._keep(self._factory.make())
        self._take_spaces(*self._spaces(""))

    def _keep(self, env: object) -> None:
        self._envs.append(env)
        if self._factory.for_scoring:
            aids = aids_left_out(env)
            self.notes = [f"Evaluation leaves out {name}, an aid to training." for name in aids]
        else:
            state.keep(env)
            effects.watch(env)

    def tell(self, *jobs: Callable[[Any], T]) -> list[T]:
        """Give each env, wherever it is, to the next of the jobs, in a cycle."""
        return [job(env) for env, job in zip(self._envs, itertools.cycle(jobs))]

    def wrappers(self) -> list[list[effects.Effect]]:
        """Those of each env."""
        return [chain for chains in self.tell(effects.effects_of) for chain in chains]

    def wrapper_states(self) -> list[State]:
        """Empty, if no wrapper keeps anything."""
        states = self.tell(state.state_of)
        return states if any(states) else []

    def restore_wrappers(self, states: Sequence[State], is_replaying: bool = False) -> None:
        """To where they were saved; or for a replay, to where their open episodes began."""
        jobs = [functools.partial(state.restore, own, is_replaying) for own in states]
        if jobs and (lost := ", ".join(sorted(set().union(*self.tell(*jobs))))):
            note(
                f"What is in {lost} cannot be saved in full, so that part starts afresh. Keep "
                "a wrapper's state in numbers, arrays, containers and your own objects."
            )

    def _details(self, infos: Sequence[Nested]) -> dict[str, Nested]:
        """What is kept of these steps' infos. NaN stands for a key that one lacks."""
        kept = {}
        for key, shape in self._factory.kept_info.items():
            kept[key] = np.full((len(infos), *shape), np.nan)
            for row, info in enumerate(infos):
                try:
                    kept[key][row] = (info or {}).get(key, np.nan)
                except (ValueError, TypeError):
                    raise EnvError(
                        f"hindsight stores info[{key!r}], so {self.name} must always give it as "
                        f"numbers of shape {tuple(shape)}"
                    ) from None
        return {"info": kept} if kept else {}

    def _spaces(self, prefix: str) -> list[Space]:
        names = f"{prefix}observation_space", f"{prefix}action_space"
        for name in names:
            if not isinstance(getattr(self._envs[0], name, None), spaces.Space):
                raise EnvError(f"{self.name} needs a gymnasium space as its {name}")
        return [getattr(self._envs[0], name) for name in names]

    def _take_spaces(self, observations: Space, actions: Space) -> None:
        observations = without_text(observations)
        self.observation_space, self.action_space = observations, actions
        self.obs_fields = obs = fields_of(observations, "the observation")
        self._plain = (obs.shape, obs.dtype) if type(obs) is Field else (None, None)
        self.action_fields = fields_of(actions, "the action")
        is_scalar_box = isinstance(actions, spaces.Box) and not actions.shape
        self._has_plain_actions = type(self.action_fields) is Field and not is_scalar_box

    def find_mask(self, envs: Sequence[int], seeds: Sequence[Any]) -> bool:
        """Whether the envs offer a mask, which is then observed. It comes before their first reset.

        Only that reset's info may show it, so it may be taken here, with these seeds, and kept.
        """

        def first_info() -> Nested:
            for env, seed in zip(envs, seeds, strict=True):
                self.begun[env] = seed, self._reset_env(env, seed)
            return self.begun[0][1][1]

        if self.cast:
            return self.cast.has_mask
        if has_mask := offers_mask(self._envs[0], first_info):
            self._observe_masks()
        self._doubts_mask = bool(self.begun) and not has_mask
        return has_mask

    def _observe_masks(self) -> None:
        self._envs = [Masked(env, True) for env in self._envs]
        for env, (seed, result) in self.begun.items():
            self.begun[env] = seed, self._envs[env].begun(*result)
        self._take_spaces(*self._spaces(""))

    def _refuse_late_mask(self, info: object) -> None:
        self._doubts_mask = False
        if mask_in(MASK, info) is not None:
            raise EnvError(
                f"{self.name} has {MASK!r} in the info from step and not in that from reset, so "
                f"an episode's first action would have no mask. Give it there too. {TURN_OFF}"
            )

    def _reset_env(self, env: int, seed: Any, **more: object) -> tuple[Nested, Nested]:
        if self.begun and (begun := self.begun.pop(env, None)) and begun[0] == seed:
            return begun[1]
        reset, options = self._envs[env].reset, self._factory.options() | more
        try:
            result = reset(seed=seed, options=options) if options else reset(seed=seed)
        except (Exception, SystemExit) as error:
            raise self._raised("reset", error) from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise EnvError(f"{self.name} must return (observation, info) from reset")
        return result

    def _raised(self, call: str, error: BaseException) -> EnvError:
        return EnvError(f"{self.name} raised in {call}: {describe(error)}")

    def _five(self, result: object) -> Sequence[Any]:
        if not isinstance(result, (tuple, list)) or len(result) != 5:
            raise EnvError(
                f"{self.name} must return (observation, reward, terminated, truncated, info) "
                "from step"
            )
        return result

    def reset(self, envs: Sequence[int], seeds: Sequence[int]) -> Nested:
        batch = allocate(self.obs_fields, len(envs))
        self._log.restart(envs)
        for row, (env, seed) in enumerate(zip(envs, seeds, strict=True)):
            obs, _ = self._reset_env(env, seed)
            try:
                write_row(self.obs_fields, batch, row, obs)
            except ValueError as error:
                raise self._mismatch("reset", error) from None
        self.check_finite(batch, "reset")
        return batch

    def step(self, envs: Sequence[int], actions: Nested) -> Outcome:
        batch = allocate(self.obs_fields, len(envs))
        rewards: list[float] = []
        endings, infos = self.step_into(batch, rewards, envs, actions)
        self.check_finite(batch, "step")
        ends, figures = (np.zeros(len(rewards), bool), np.zeros(len(rewards), bool)), {}
        for row, ending in endings.items():
            ends[0][row], ends[1][row], figures[row] = ending
        details = self._details(infos) if self.details_like else {}
        return Outcome(batch, np.array(rewards), *ends, figures, details)

    def step_into(
        self, batch: Nested, rewards: list[float], envs: Sequence[int], actions: Nested
    ) -> tuple[Endings, list[object]]:
        """Write the observations, to `check_finite`, and append the rewards. Gives the infos."""
        fields, endings, infos, totals = self.obs_fields, {}, [], self._log.totals
        shape, dtype = self._plain
        own = actions.copy() if self._has_plain_actions else None  # as an env may change its action
        for row, env in enumerate(envs):
            action = self._action(actions, row) if own is None else own[row]
            try:
                result = self._envs[env].step(action)
            except (Exception, SystemExit) as error:
                raise self._raised("step", error) from error
            is_whole = type(result) is tuple and len(result) == 5
            obs, reward, terminated, truncated, info = result if is_whole else self._five(result)
            try:
                if type(obs) is np.ndarray and obs.dtype is dtype and obs.shape == shape:
                    batch[row] = obs
                else:
                    write_row(fields, batch, row, obs)
                reward = float(reward) if type(reward) in _NUMBERS else _number(reward)
                if terminated is not False or truncated is not False:
                    terminated = _flag("terminated", terminated)
                    truncated = _flag("truncated", truncated)
            except (ValueError, TypeError) as error:
                raise self._mismatch("step", error) from None
            if not abs(reward) <= FLOAT32_MAX:
                raise EnvError(f"{self.name} returned the non-finite reward {reward} from step")
            rewards.append(reward)
            infos.append(info)
            if totals or (isinstance(info, dict) and SUCCESS in info):
                self._log.add(env, info)
            if terminated or truncated:
                endings[row] = terminated, truncated, self._log.figures(env, info)
        if self._doubts_mask:
            self._refuse_late_mask(infos[0])
        return endings, infos

    def _action(self, actions: Nested, row: int) -> Nested:
        if self.cast:  # a game copies what it passes on
            return [x[row] if type(x) is np.ndarray else row_of(x, row) for x in actions]
        action = row_of(actions, row)
        return np.asarray(action) if isinstance(self.action_space, spaces.Box) else action

    def totals(self, env: int) -> dict[str, Any]:
        """The sums and means of info over its open episode."""
        game = self.cast and game_in(self._envs[env])
        return self._log.figures(env, game.returns() if game else {})

    def report(self) -> dict[str, Any]:
        """The env's own figures over all that has been played."""
        return {}

    def _mismatch(self, call: str, error: Exception) -> EnvError:
        cause = getattr(error, "message", error)  # without a cure for a buffer's own users
        return EnvError(f"{self.name} returned from {call} what its spaces do not allow: {cause}")

    def check_finite(self, batch: Nested, call: str) -> None:
        for leaf in arrays_of(batch):
            if leaf.dtype.kind == "f" and 0 in np.isfinite(leaf).tobytes():
                name = next(name for name, own in leaves(batch, "the observation") if own is leaf)
                value = leaf[~np.isfinite(leaf)][0]
                raise EnvError(
                    f"{self.name} returned a non-finite value ({value}) in {name} from {call}"
                )

    def close(self) -> None:
        """An env that fails to close costs neither the run's result nor the others' closing."""
        while self._envs:
            try:
                self._envs.pop().close()
            except (Exception, SystemExit) as error:
                warnings.warn(f"{self.name} raised in close: {describe(error)}", stacklevel=2)


def _flag(name: str, value: Any) -> bool:
    """Python would take NaN, and the text "False", as true."""
    plain = value.item() if hasattr(value, "item") else value
    if isinstance(plain, str) or (isinstance(plain, float) and plain not in (0, 1)):
        raise ValueError(f"{name} must be true or false, not {plain!r}")
    return bool(plain)


def _number(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"the reward must be one number, not {reward!r}") from None
