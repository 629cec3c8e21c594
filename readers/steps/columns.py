"""Which columns of a table of steps play which role."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import ClassVar

from rlbuf.buffers.files.roles import AS_IS, NAMES, NESTED, Names, roles_given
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
    for role in (MASK, "propensity", "next_obs", *NAMES, "step", "time")  # the longer names first
    if role not in ("offsets", "lengths")
}
SERIES, FORMULA = "series", "formula"
_OF_LIBRARIES = {
    "next_obs": "newobs", "reward": "nextreward", "terminated": "terminateds", "done": "nextdone",
    "truncated": "truncateds", "episode": "epsid", "step": "frameindex",
}  # fmt: skip
"""RLlib's and LeRobot's."""
_OUTCOME = re.compile(
    r"^(next|after|post|new|future|final|end|resulting)\b.|.\b(next|after|new|post|end|final|tp1)$|"
    r"\b(outcome|result|rewards?|profit|revenue|success|prime)\b|^(episode )?returns?$|['′]$"
)
TIME = re.compile(r"(.* )?(time|time ?stamp|datetime|date|ts|epoch|elapsed)( \w{1,7})?|t|zeit")
UNIT = re.compile(
    r"(.* )?(id|uuid|key)|(unit|room|machine|line|batch|lot|run|session|patient|trial|device|asset|"
    r"site|plant|building|zone|tank|reactor|vehicle|trip|serial)( (no|nr|number|name))?"
)
"""These three match the `words_of` a name."""
_OF_BANDITS = {"action": ("arm", "itemid", "item", "treatment"), "reward": ("click", "outcome")}
"""Taken only beside propensities."""
_LIKELY = {
    "reward": "reward|outcome|profit|revenue|earn|gain|score|click|comfort|yield",
    "action": "action|price|demand|bid|dose|torque|control|choice|decision|command|power|valve",
    "episode": "episode|run|session|traj|patient|trial",
}


class StepsFormat(TableFormat):
    mapped: tuple[str, ...] = ()

    row: ClassVar[str] = "step"
    headings: ClassVar = set().union(*USUAL.values())

    def names_roles(self, cells: list[str]) -> bool:
        named = {simplified(name) for name in self.mapped if not name.isdigit()} | self.headings
        return len({stem(cell) for cell in cells} & named | set(map(simplified, cells)) & named) > 1


def words_of(column: str) -> str:
    """speedAfter_3 and "Speed after (m/s)" are both "speed after"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\s*[(\[].*|_\d+$", "", column))
    return " ".join(re.findall(r"[^\W_]+|['′]", name.lower()))


def is_outcome(column: str) -> bool:
    return bool(_OUTCOME.search(words_of(column))) or "t+1" in column


def formula_in(names: Names, columns: Sequence[str] = ()) -> str | None:
    """The reward's: as {formula: ...}, or as a name with arithmetic in it that no column has."""
    given: object = names.get("reward")
    if isinstance(given, dict):
        return str(given[FORMULA])
    text = str(given[0] if isinstance(given, list) and given else given)
    is_name = text in columns or (text[:1] != "-" and Matcher(columns, "").named(text))
    return text if re.search(r"[-+*/^(<>`]", text) and not is_name else None


def _given(names: Names, columns: Sequence[str] = ()) -> Roles:
    rest = {role: own for role, own in names.items() if role != SERIES}
    return roles_given(rest | ({"reward": None} if formula_in(names, columns) else {}), USUAL)


def choose_roles(columns: list[str], names: Names) -> Roles:
    """Those of the map, and for the others the columns that have their usual names."""
    given, as_is = _given(names, columns), names.get(AS_IS)
    matcher = Matcher(columns, "Name the {role} in data.map", wide=(*NESTED, MASK, "time"))
    for role in sorted(given, key=lambda role: role in ("time", "stream")):
        matcher.give(role, given[role], shares_with="obs" * (role in ("time", "stream")))
    for role in (role for role in USUAL if role not in given):
        stems = (name for name in NAMES[role] if len(name) > 2) if role.endswith("obs") else ()
        found = matcher.candidates(role, USUAL[role], tuple(s + c for s in stems for c in "_./"))
        if not found and matcher.roles.get("propensity"):
            found = matcher.candidates("", _OF_BANDITS.get(role, ()))
        if not as_is:
            found = found or matcher.candidates(role, [_OF_LIBRARIES.get(role, "?")])
        if role == "obs" and not as_is:
            found = [i for i in found if not (is_outcome(columns[i]) or ".image" in columns[i])]
        matcher.take(role, found)
    roles = matcher.chosen()
    if "next_obs" not in given and "obs" in roles:
        roles |= following(columns, roles["obs"], ("next{}", "{}next"))
    return roles


def following(columns: list[str], obs: list[str], patterns: Sequence[str]) -> Roles:
    """The next_obs, if each column of the obs has one whose name is in one of these patterns."""
    spelled = {simplified(column): column for column in columns}
    found = [[spelled.get(p.format(simplified(own)), "") for own in obs] for p in patterns]
    return next(({"next_obs": own} for own in found[::-1] if own and all(own)), {})


def left_out(names: Names, columns: Sequence[str] = ()) -> Roles:
    """The roles for which the map says that there is no column."""
    return {role: [] for role, own in _given(names, columns).items() if not own}


def likely(columns: list[str], role: str) -> list[str]:
    return [column for column in columns if re.search(_LIKELY[role], column.lower())][:1]


def unclear(columns: list[str], roles: Roles) -> str:
    """A map to start from, with a guess for each role."""
    guess, free = dict(roles), [c for c in columns if c and not any(c in n for n in roles.values())]
    free = [c for c in free if c in likely(free, "reward") or not is_outcome(c)]
    for role in (role for role in _LIKELY if role not in guess):
        if own := likely(free, role) or (free[-1:] if role != "episode" and len(free) > 1 else []):
            guess[role], free = own, [column for column in free if column not in own]
    obs = [c for c in free if c == "t" or not any(n.fullmatch(words_of(c)) for n in (UNIT, TIME))]
    guess = ({"obs": obs} if obs else {}) | guess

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
