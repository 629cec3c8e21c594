"""Which columns of a table of steps play which role."""

import json
import re
import shlex
from typing import ClassVar

from rlbuf.buffers.files.roles import NAMES, NESTED, Names, roles_given
from rlbuf.core.data import MASK
from rlbuf.core.findings import listed
from rlbuf.core.roles import Matcher, simplified, stem

from ..tables.model import TableFormat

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


class StepsFormat(TableFormat):
    mapped: tuple[str, ...] = ()

    row: ClassVar[str] = "step"
    headings: ClassVar = set().union(*USUAL.values())

    def names_roles(self, cells: list[str]) -> bool:
        named = {simplified(name) for name in self.mapped if not name.isdigit()} | self.headings
        return len({stem(cell) for cell in cells} & named | set(map(simplified, cells)) & named) > 1


def choose_roles(columns: list[str], names: Names) -> Roles:
    """Those of the map, and for the others the columns that have their usual names."""
    given = roles_given(names, USUAL)
    matcher = Matcher(columns, "Name the {role} in data.map", wide=(*NESTED, MASK))
    for role, own in given.items():
        matcher.give(role, own)
    for role in (role for role in USUAL if role not in given):
        stems = (name for name in NAMES[role] if len(name) > 2) if role.endswith("obs") else ()
        found = matcher.candidates(role, USUAL[role], tuple(s + c for s in stems for c in "_./"))
        if not found and matcher.roles.get("propensity"):
            found = matcher.candidates("", _OF_BANDITS.get(role, ()))
        matcher.take(role, found)
    roles = matcher.chosen()
    if "next_obs" not in given and "obs" in roles:
        spelled = {simplified(column): column for column in columns}
        for pattern in ("next{}", "{}next"):
            following = [spelled.get(pattern.format(simplified(own)), "") for own in roles["obs"]]
            if all(following):
                roles["next_obs"] = following
    return roles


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
