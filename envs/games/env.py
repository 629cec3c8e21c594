"""A PettingZoo env as one plain env. So it is seeded, replayed and shared out as any other is."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State
from rlbuf.core.data.nest import arrays_of
from rlbuf.core.data.turns import ACTS, CLOSES, COLUMNS, REWARD, TERMINATED, TRUNCATED, return_key
from rlbuf.core.errors import EnvError

from ..fields import Space, allocate, fields_of, row_of, without_text, write_row
from ..masks import as_flags, choices_of, has_mask_part, mask_in, spellings

Spaces = tuple[Space, Space]


def is_game(env: object) -> bool:
    module = sys.modules.get("pettingzoo")
    return module is not None and isinstance(env, module.AECEnv | module.ParallelEnv)


def game_in(env: Any) -> "GameEnv | None":
    return env.unwrapped if isinstance(getattr(env, "unwrapped", None), GameEnv) else None


def _without_checks(game: Any, obeys_masks: bool) -> Any:
    """Less PettingZoo's outer wrappers that only catch misuse, and take half of a move's time."""
    idle = ["OrderEnforcingWrapper", "AssertOutOfBoundsWrapper"]
    idle += ["TerminateIllegalWrapper"] if obeys_masks else []
    while type(game).__module__.startswith("pettingzoo.") and type(game).__name__ in idle:
        game = game.env
    return game


def _check_result(result: object, method: str, *parts: str) -> None:
    given = result if isinstance(result, tuple | list) else ()
    if len(given) != len(parts) or not all(isinstance(part, Mapping) for part in given):
        raise EnvError(f"its {method}() must return {', '.join(parts)}, each a dict by player")


def _kinds(game: Any, key: str, infos: list[object] | None) -> list[tuple[Spaces, list[Any]]]:
    """Each pair of spaces, and the players that have it. With no `infos`, masks are not sought."""
    kinds: list[tuple[Spaces, list[Any]]] = []
    for name in game.possible_agents:
        seen, taken = without_text(game.observation_space(name)), game.action_space(name)
        parts = dict(seen.spaces) if isinstance(seen, spaces.Dict) else {OBSERVATION: seen}
        if infos is not None and choices_of(taken) and mask_in(key, parts, *infos) is not None:
            parts = {own: part for own, part in parts.items() if own not in spellings(key)}
            seen = spaces.Dict(parts | {MASK: spaces.MultiBinary(sum(choices_of(taken)))})
        if (known := next((x for own, x in kinds if own == (seen, taken)), None)) is None:
            kinds.append(((seen, taken), known := []))
        known.append(name)
    return kinds


class Cast(NamedTuple):
    kinds: list[list[str]]
    """The names of the players, with those whose spaces are equal together."""
    spaces: list[Spaces]
    """Each kind's observations, with any mask, and its actions."""
    has_mask: bool

    @property
    def names(self) -> list[str]:
        return [name for names in self.kinds for name in names]

    def spaces_of(self, name: str) -> Spaces:
        return next(
            own for names, own in zip(self.kinds, self.spaces, strict=True) if name in names
        )


class _Player:
    """`row` is its place in the status, and `slot` that in its kind's blocks."""

    def __init__(self, row: int, kind: int, slot: int, fields: Nested, block: Nested) -> None:
        self.row, self.kind, self.slot, self.fields, self.block = row, kind, slot, fields, block
        self.choices: list[int] = []
        """Of its actions, if they are masked."""
        self.is_playing, self.has_left, self.total, self.info = False, False, 0.0, State()

    def observe(self, obs: Nested, info: object, key: str, has_ended: bool) -> None:
        if self.choices:
            mask = obs.get(key) if type(obs) is dict else None
            mask = mask_in(key, obs, info) if mask is None else mask
            flags = self._flags(np.ones(sum(self.choices)) if mask is None else mask, has_ended)
            obs = (
                {**obs, MASK: flags}
                if isinstance(obs, Mapping)
                else {OBSERVATION: obs, MASK: flags}
            )
        write_row(self.fields, self.block, self.slot, obs)

    def _flags(self, mask: Any, has_ended: bool) -> Array:
        """A player that has ended is allowed nothing, so there the mask before stands."""
        is_plain = (
            type(mask) is np.ndarray and mask.dtype == np.int8 and [*mask.shape] == self.choices
        )
        if is_plain and 1 in mask.tobytes():
            return mask  # type: ignore[no-any-return]
        flags = as_flags(mask, self.choices, must_allow=not has_ended)
        return flags if flags.any() else self.block[MASK][self.slot]


class GameEnv(gym.Env[Nested, Nested]):
    """A step is one move, or one of all players at once. Its reward is the mean over the players.

    `core/data/turns.py` has the layout. What it returns is written again at the next step.
    """

    def __init__(self, game: Any, mask: bool | str, max_steps: int | None, options: State) -> None:
        self.max_steps, self.metadata = max_steps, dict(getattr(game, "metadata", {}))
        self.takes_turns = isinstance(game, sys.modules["pettingzoo"].AECEnv)
        self.mask_key, self._players = mask if isinstance(mask, str) else MASK, dict[Any, _Player]()
        self._status = np.zeros((len(game.possible_agents), COLUMNS))
        self._cells: Any = self._status.reshape(-1).data  # which is quicker to write to
        self._paid, self._has_terminated = 0.0, False
        kinds = _kinds(game, self.mask_key, self._first_infos(game, options) if mask else None)
        blocks, seen_blocks, taken_blocks = [], [], []
        for kind, ((seen, taken), names) in enumerate(kinds):
            blocks.append(allocate(fields := fields_of(seen, "the observation"), len(names)))
            seen_blocks.append(batch_space(seen, len(names)))
            taken_blocks.append(batch_space(taken, len(names)))
            for slot, name in enumerate(names):
                player = _Player(len(self._players), kind, slot, fields, blocks[-1])
                player.choices = choices_of(taken) if mask and has_mask_part(seen, taken) else []
                self._players[name] = player
        self._obs = (self._status, *blocks)
        status = spaces.Box(-np.inf, np.inf, self._status.shape, np.float64)
        self.observation_space = spaces.Tuple([status, *seen_blocks])
        self.action_space = spaces.Tuple(taken_blocks)
        masked = [bool(player.choices) for player in self._players.values()]
        self.cast = Cast([[*map(str, x)] for _, x in kinds], [x for x, _ in kinds], any(masked))
        self._rlbuf_game, self.game = game, _without_checks(game, all(masked))

    def _first_infos(self, game: Any, options: State) -> list[object]:
        """It may be that only these show that it has masks."""
        if not any(choices_of(game.action_space(name)) for name in game.possible_agents):
            return []
        result = self._reset(game, 0, options)
        return list((game.infos if self.takes_turns else result[1]).values())

    def _reset(self, game: Any, seed: int | None, options: State | None) -> Any:
        result = game.reset(seed=seed, **{"options": options} if options else {})
        if not self.takes_turns:
            _check_result(result, "reset", "observations", "infos")
        return result

    def _player(self, name: Any) -> _Player:
        if (player := self._players.get(name)) is None:
            raise EnvError(f"it names the player {name!r}, who is not among its possible_agents")
        return player

    def _last_info(self) -> State:
        """The mean of the players' numbers. It is a success if all of them succeed."""
        infos, merged = [player.info for player in self._players.values()], State()
        for key in {key: None for info in infos for key in info}:
            values = [info[key] for info in infos if key in info]
            if key == "is_success":
                merged[key] = all(values)
            elif all(isinstance(x, int | float | np.number | np.bool_) for x in values):
                merged[key] = sum(map(float, values)) / len(values)
        return merged | self.returns()

    def returns(self) -> State:
        return {return_key(str(name)): player.total for name, player in self._players.items()}

    def _hear(
        self, name: Any, obs: Nested, reward: Any, terminated: bool, truncated: bool, info: object
    ) -> None:
        """What it was paid before its first action counts in its return, and in no transition."""
        player, reward, has_ended = self._player(name), float(reward), bool(terminated or truncated)
        if obs is not None or not has_ended:
            try:
                player.observe(obs, info, self.mask_key, has_ended)
            except ValueError as error:
                raise EnvError(f"{name} is to act, and {error}") from error
        cells, at = self._cells, player.row * COLUMNS
        cells[at + CLOSES], cells[at + REWARD] = player.is_playing, reward
        player.is_playing, player.total = not has_ended, player.total + reward
        self._paid, player.has_left = self._paid + reward, has_ended
        if has_ended:
            player.info = info if isinstance(info, dict) else {}
            cells[at + TERMINATED], cells[at + TRUNCATED] = bool(terminated), bool(truncated)
            self._has_terminated |= bool(terminated)
        else:
            cells[at + ACTS] = 1
            self._due.append(name)

    def _hear_turns(self, is_cut: bool) -> None:
        """Up to the next player that is to act. One that has ended is stepped with None."""
        game = self.game
        while game.agents:
            name, (obs, reward, terminated, truncated, info) = game.agent_selection, game.last()
            if is_cut and not (terminated or truncated):
                for name in game.agents:
                    ends = game.terminations[name], not game.terminations[name]
                    paid = game._cumulative_rewards[name]
                    self._hear(name, game.observe(name), paid, *ends, game.infos[name])
                return
            self._hear(name, obs, reward, terminated, truncated, info)
            if self._due:
                return
            game.step(None)
            if name in game.agents:
                raise EnvError(f"{name} has ended, and step(None) must then take it out of agents")
        for name, paid in getattr(game, "_cumulative_rewards", {}).items():
            if not self._player(name).has_left:  # so it had no last turn
                is_cut = game.truncations.get(name) and not game.terminations.get(name)
                seen = game.observe(name) if is_cut else None
                self._hear(name, seen, paid, not is_cut, is_cut, game.infos.get(name))

    def _hear_all(self, is_cut: bool, *results: Mapping[Any, Any]) -> None:
        obs, rewards, terminations, truncations, infos = results
        present = self.game.agents
        for name in rewards.keys() - (named := dict.fromkeys((*self._acted, *present))).keys():
            self._player(name).total += float(rewards[name])  # it has left, so it learns nothing
            self._paid += float(rewards[name])
        for name in named:
            terminated, truncated = terminations.get(name, False), truncations.get(name, False)
            if name in self._acted or not (terminated or truncated):
                terminated = terminated or not (truncated or name in present)
                ends = terminated, truncated or (is_cut and not terminated)
                self._hear(name, obs.get(name), rewards.get(name, 0), *ends, infos.get(name))

    def _begin(self) -> None:
        self._status.fill(0)
        self._due: list[Any] = []
        self._acted: Mapping[Any, Nested] = {}
        self._paid, self._has_terminated = 0.0, False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Nested, State]:
        self._begin()
        self._steps = 0
        for block in arrays_of(self._obs):  # or a replay of this game would lack the last one's
            block.fill(0)
        for player in self._players.values():
            player.is_playing, player.has_left, player.total, player.info = False, False, 0.0, {}
        result = self._reset(self.game, seed, options)
        if self.takes_turns:
            self._hear_turns(False)
        else:
            self._hear_all(False, result[0], {}, {}, {}, result[1])
        if not self._due:
            raise EnvError("no player is to act after its reset")
        self._unpaid = self._paid
        return self._obs, {}

    def step(self, action: Nested) -> tuple[Nested, float, bool, bool, State]:
        acted = {}
        for name in self._due:
            block = action[(player := self._players[name]).kind]
            is_scalar = type(block) is np.ndarray and block.ndim == 1
            acted[name] = block[player.slot] if is_scalar else row_of(block, player.slot)
        self._begin()
        self._acted, self._steps = acted, self._steps + 1
        self._paid, self._unpaid = self._unpaid, 0.0
        if self.takes_turns:
            self.game.step(*acted.values())
            self._hear_turns(self._steps == self.max_steps)
        else:
            result = self.game.step(acted)
            if self._steps == 1:
                parts = "observations", "rewards", "terminations", "truncations", "infos"
                _check_result(result, "step", *parts)
            self._hear_all(self._steps == self.max_steps, *result)
        if self._due:
            return self._obs, self._paid / len(self._players), False, False, {}
        for name, player in self._players.items():
            if player.is_playing:  # it was taken out with no last turn
                self._hear(name, None, 0, True, False, None)
        ends = self._has_terminated, not self._has_terminated
        return self._obs, self._paid / len(self._players), *ends, self._last_info()

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()
