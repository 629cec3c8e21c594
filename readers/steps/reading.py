"""How a table is read: as its map says, and for the rest as its data decide."""

import numpy as np

from rlbuf.buffers.files.roles import FLAGS, Names
from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.core.roles import Matcher

from ..tables.table import FILE
from . import formula, guesses
from .cells import Cells
from .columns import SERIES, choose_roles, following, formula_in, left_out, unclear
from .order import order_of

MARKS = {*FLAGS, "episode", "episode_start", "step"}


class Reading:
    def __init__(self, cells: Cells, names: Names, needs_obs: bool) -> None:
        self.cells, self.formula = cells, formula_in(names, cells.columns)
        self.roles, self.absent = choose_roles(cells.columns, names), left_out(names, cells.columns)
        self.said: list[str] = []
        """What the user should hear of it."""
        self.reads: dict[str, bool] = {}
        """The columns of the formula, and whether it takes them from the next row."""
        if "action" not in (roles := self.roles):
            raise FormatError(f"no column is named as its action. {unclear(cells.columns, roles)}")
        for column in (c for c in roles["action"] if cells.is_text(c, words_too=True)):
            is_new = (cells.codes(column) < 0) & ~cells.is_fault(column)
            cells.refuse(column, is_new, f"which is none of {listed(cells.categories[column], 10)}")
            cells.check_categories(column)
        for role in roles.keys() & {"obs", "step"} - names.keys() if not cells.as_is else ():
            if guesses.is_namesake(cells, role, roles):
                del roles[role]
        has_ids = "episode" in roles
        if FILE in cells.columns and self._is_open("episode"):
            roles["episode"] = [FILE]
        self.is_series, self.chose_obs = bool(names.get(SERIES)), self._is_open("obs")
        if cells.as_is or ("propensity" in roles and "obs" not in roles and not needs_obs):
            self.order = order_of(cells, roles, cells.as_is)
        else:
            self._decide(names.get(SERIES))
        if needs_obs and self._is_open("obs"):
            problem = " ".join(["no column can be its obs.", *self.said])
            raise FormatError(f"{problem} Name them in data.map.obs, or give null for none.")
        self.is_single = not (self.is_series or self.roles.keys() & {*MARKS, "next_obs"})
        self.order.starts[:] |= self.is_single
        for column in (c for role in ("obs", "next_obs") for c in self.roles.get(role, ())):
            if not (self.is_single or cells.as_is or cells.is_text(column)):
                cells.drop_wild(column, self.order.rows)
        self._say_kind(names.get(SERIES) is not None, has_ids)

    def _is_open(self, role: str) -> bool:
        return role not in self.roles | self.absent

    def _decide(self, series: bool | None) -> None:
        cells, given = self.cells, dict(self.roles)
        roles, is_marked = self.roles, bool(given.keys() & MARKS)
        taken = {column for own in given.values() for column in own}
        free = [c for c in cells.columns if c not in taken | cells.disputed]
        if "step" in roles and "time" not in roles and cells.is_date(roles["step"][0]):
            roles["time"], is_marked = roles.pop("step"), bool(roles.keys() & MARKS)
        named = roles.get("time", [])
        if len(named) == 1 or (self._is_open("time") and "step" not in roles):
            time = guesses.time_among(cells, named + free, roles)
            roles |= {"time": time} if time and {*named} <= {*time} else {}
        if self._is_open("stream") and not roles.keys() & {"episode", "step"}:
            unit = guesses.unit_among(cells, free + roles.get("obs", []), roles.get("time", []))
            is_stream = is_marked or "episode" in self.absent
            roles |= {"stream" if is_stream else role: own for role, own in unit.items()}
        reward = self._observe(free)
        if series is None and is_marked:  # it is one if nothing ever ends
            is_one = self.order.starts.sum() == 1 and ("episode" not in roles or len(cells) > 100)
            self.is_series = is_one and not self.endings().any()
        elif series is None:
            series = "next_obs" in roles or any(self.reads.values())
            series = series or guesses.is_series(cells, roles, self.order, reward)
            self.is_series = series and "episode" not in roles
        if series is False:
            self.absent |= {role: [] for role in given if role in (*MARKS, "time", "stream")}
            self.roles = {role: own for role, own in given.items() if role not in self.absent}
            self._observe(free)
            self.roles.pop("next_obs", None)

    def _observe(self, columns: list[str]) -> Array:
        """Settles the order, and the obs among these columns. Returns the rewards."""
        roles, self.order = self.roles, order_of(self.cells, self.roles)
        free = [column for column in columns if not any(column in n for n in roles.values())]
        reward = self.reward()
        if self.chose_obs:
            found = guesses.observed_among(self.cells, free, roles, self.order, reward, self.reads)
            if obs := found.pop("", []):
                roles["obs"] = obs
            if self._is_open("next_obs"):
                roles |= following(free, obs, ("next{}", "{}next", "{}after", "new{}"))
            self.said = [f"The obs are {listed(obs, 10)}."] * bool(obs)
            self.said += [f"Left out {listed(own, 10)}: {why}." for why, own in found.items()]
        return reward

    def _say_kind(self, is_told: bool, has_ids: bool) -> None:
        roles, count = self.roles, f"That makes {self.order.starts.sum():,}."
        if self.is_single:
            text = "Nothing links its rows, so each row is one decision, with nothing after it."
        elif self.is_series:
            text = "It is read as a series"
            text += "".join(f" for each {quoted(column)}" for column in roles.get("stream", ()))
            text += f", in the order of {listed(roles['time'])}." if "time" in roles else "."
        elif roles.keys() & MARKS == {"step"}:
            text = f"An episode starts wherever {listed(roles['step'])} does not rise. {count}"
        elif "episode" in roles and not has_ids:
            text = f"Each value of {listed(roles['episode'])} is read as an episode. {count}"
        else:
            return
        cure = f" If it is not so, set data.map.series to {str(not self.is_series).lower()}."
        self.said.insert(0, text + cure * (not is_told))

    def endings(self) -> Array:
        """The table's rows at which a flag ends an episode."""
        found = np.zeros(len(self.cells), bool)
        for role in self.roles.keys() & FLAGS:
            found |= self.cells.flags(self.roles[role][0])[:, 0] == (role != "not_done")
        return found

    def reward(self) -> Array:
        """For the table's rows. With none, zeros."""
        cells, zeros, self.reads = self.cells, np.zeros(len(self.cells)), {}
        if not self.formula:
            return cells.number(self.roles["reward"][0]) if "reward" in self.roles else zeros
        values = formula.evaluate(self.formula, cells.columns, self._read) + zeros
        return np.where(abs(values) < 3.4e38, values, np.nan)

    def _read(self, name: str, is_next: bool) -> Array:
        matcher = Matcher(self.cells.columns, "Mend the {role}")
        matcher.give("formula", [name])
        column, roles, order = matcher.chosen()["formula"][0], self.roles, self.order
        if is_next and column in roles.get("obs", ()) and "next_obs" in roles:
            column, is_next = roles["next_obs"][roles["obs"].index(column)], False
        self.reads[column] = is_next or self.reads.get(column, False)
        if is_next and order.starts.all():
            raise FormatError("the reward needs the next row, and no row here follows another.")
        values, later = self.cells.number(column), np.full(len(self.cells), np.nan)
        later[order.rows[:-1][order.joined]] = values[order.rows[1:][order.joined]]
        return later if is_next else values
