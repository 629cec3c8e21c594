"""Which columns of a table of steps play which role."""

import functools
import json
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

from rlbuf.buffers.files.roles import NAMES, NESTED, Names, roles_given
from rlbuf.core.data import MASK
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted

from ..tables.model import TableFormat, simplified

Roles = dict[str, list[str]]

_MORE = {
    MASK: ("action_mask", "mask"),
    "propensity": ("action_prob", "action_probability"),
    "episode": ("ep", "run_id", "trajectory", "trajectory_id", "traj"),
    "step": ("step", "timestep", "time_step", "step_id"),
}
USUAL = {
    role: {simplified(n) for n in (*NAMES.get(role, ()), *_MORE.get(role, ())) if len(n) > 1}
    - {"s", "s2", "obs2"}
    for role in (MASK, "propensity", "next_obs", *NAMES, "step")  # the longer names first
    if role not in ("offsets", "lengths")
}
_OF_BANDITS = {"action": ("arm", "itemid", "item", "treatment"), "reward": ("click", "outcome")}
"""Taken only beside propensities."""
_LIKELY = {
    "reward": "reward|outcome|profit|revenue|earn|gain|score|click",
    "action": "action|price|demand|bid|dose|torque|control|choice|decision|command",
    "episode": "episode|run|session|traj|patient|trial",
}


@dataclass(frozen=True)
class StepsFormat(TableFormat):
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    mapped: tuple[str, ...] = ()

    row: ClassVar[str] = "step"
    headings: ClassVar = set().union(*USUAL.values())

    def names_roles(self, cells: list[str]) -> bool:
        named = {simplified(name) for name in self.mapped if not name.isdigit()} | self.headings
        return (
            len({_stem(cell) for cell in cells} & named | set(map(simplified, cells)) & named) > 1
        )


@functools.lru_cache(2**16)
def _stem(name: str) -> str:
    """obs, for obs_3 and obs[3]."""
    return simplified(re.sub(r"(?<=\D)\d+\]?$", "", name))


def _in_order(names: list[str]) -> list[str]:
    """obs_2 comes before obs_10, however the file has them."""
    numbers = [re.search(r"(\d+)\]?$", name) for name in names]
    if len(set(map(_stem, names))) > 1 or not all(numbers):
        return names
    return sorted(
        names, key=dict(zip(names, (int(n[1]) for n in numbers if n), strict=True)).__getitem__
    )


def _named(name: str, columns: list[str], role: str) -> list[str]:
    """A name, in any spelling; the columns that are numbered after it; or a position from 1."""
    if columns.count(name) == 1:
        return [name]
    for found in (
        [column for column in columns if column == name],
        [column for column in columns if simplified(column) == simplified(name)],
        _in_order([column for column in columns if _stem(column) == simplified(name)]),
        columns[int(name) - 1 : int(name)] if name.isdecimal() else [],
    ):
        if len(found) == 1 or (
            found and role in (*NESTED, MASK) and _stem(name) == _stem(found[0])
        ):
            return found
    raise FormatError(f"it has no column {quoted(name)} for the {role}. It has {listed(columns)}.")


def _usual(role: str, columns: list[str]) -> list[str]:
    if role not in (*NESTED, MASK):
        return [column for column in columns if simplified(column) in USUAL[role]]
    prefixes = tuple(f"{name}{mark}" for name in NAMES[role] if len(name) > 2 for mark in "_./")
    prefixes *= role != "action"
    return _in_order(
        [c for c in columns if _stem(c) in USUAL[role] or c.lower().startswith(prefixes)]
    )


def choose_roles(columns: list[str], names: Names) -> Roles:
    """Those of the map, and for the others the columns that have their usual names."""
    given = roles_given(names, USUAL)
    roles = {r: [c for name in own for c in _named(name, columns, r)] for r, own in given.items()}
    taken = Counter(column for own in roles.values() for column in own)
    for column in (column for column in taken if taken[column] > 1):
        raise FormatError(f"the map names {quoted(column)} twice. Give each column one role.")
    for role in (role for role in USUAL if role not in given):
        roles[role] = _usual(role, free := [column for column in columns if column not in taken])
        if not roles[role] and roles.get("propensity"):
            roles[role] = [c for c in free if simplified(c) in _OF_BANDITS.get(role, ())]
        if len(roles[role]) > 1 and role not in (*NESTED, MASK):
            raise FormatError(f"{listed(roles[role])} could each be the {role}. Map one of them.")
        taken.update(roles[role])
    if "next_obs" not in given and roles["obs"]:
        spelled = {simplified(column): column for column in columns}
        for pattern in ("next{}", "{}next"):
            following = [spelled.get(pattern.format(simplified(own)), "") for own in roles["obs"]]
            roles["next_obs"] = following if all(following) else roles["next_obs"]
    return {role: own for role, own in roles.items() if own}


def left_out(names: Names) -> Roles:
    """The roles for which the map says that there is no column."""
    return {role: [] for role, own in roles_given(names, USUAL).items() if not own}


def unclear(columns: list[str], roles: Roles) -> str:
    """A map to start from, with a guess for each role."""
    guess, free = dict(roles), [c for c in columns if c and not any(c in n for n in roles.values())]
    for role in (role for role in _LIKELY if role not in guess):
        likely = [column for column in free if re.search(_LIKELY[role], column.lower())]
        if own := likely[:1] or (free[-1:] if role != "episode" and len(free) > 1 else []):
            guess[role], free = own, [column for column in free if column not in own]
    guess = {"obs": free} | guess

    def text(names: list[str]) -> str:
        cells = [n if re.fullmatch(r"[A-Za-z_]\w*", n) else json.dumps(n) for n in names]
        return cells[0] if len(cells) == 1 else f"[{', '.join(cells)}]"

    entries = ", ".join(f"{role}: {text(own)}" for role, own in guess.items())
    return (
        f"Its columns are {listed(columns, 100)}. Say which is which in data.map. This is a guess "
        f"to start from:\n\n    --set {shlex.quote(f'data.map={{{entries}}}')}\n\n"
        "Leave out of obs whatever was not known when the action was chosen."
        + " If a column tells episodes apart, name it as the episode."
        * ("episode" not in guess)
    )
