"""Which of another library's arrays plays which role."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from rlbuf.core.data import MASK, OBSERVATION
from rlbuf.core.data.nest import child_name
from rlbuf.core.errors import FormatError, naming
from rlbuf.core.roles import Matcher

from .archive import Archive

Names: TypeAlias = Mapping[str, Any]
"""For a role: its array or its arrays, or None for "there is none". A few keys are no roles."""

NAMES = {
    "obs": ("obs", "observations", "observation", "states", "state", "s"),
    "action": ("action", "actions", "acts", "act", "a"),
    "reward": ("reward", "rewards", "rews", "rew", "r"),
    "next_obs": (
        "next_obs", "next_observations", "next_observation", "next_states", "next_state",
        "obs_next", "obs2", "s_", "s2",
    ),
    "terminated": ("terminated", "terminals", "terminal", "terminations", "dw"),
    "truncated": ("truncated", "timeouts", "timeout", "truncations"),
    "done": ("done", "dones", "d"),
    "not_done": ("not_done", "not_dones"),
    "stream": ("stream", "env_id"),
    "episode": ("episode", "episodes", "episode_id", "episode_ids", "episode_index", "traj_id"),
    "episode_start": ("episode_starts", "episode_start", "is_first"),
    "offsets": ("episode_offsets", "offsets", "episode_ends", "indices"),
    "lengths": ("episode_lengths", "traj_lengths", "lengths"),
    "propensity": ("propensity", "propensities", "propensity_score", "pscore"),
    MASK: (),
}  # fmt: skip
"""The usual names for each role, in any letter case. `done` is either kind of ending."""

FLAGS = ("terminated", "truncated", "done", "not_done")
BOUNDARIES = ("episode_start", "episode", "offsets", "lengths")
ENDS = "ends"
"""In a map, this names no array. It says what an episode's end is where no flag does."""
AS_IS = "as_is"
"""Nor does this. If true, nothing is inferred from the values, and no fault in them is refused."""
NESTED = ("obs", "next_obs", "action")


def roles_given(names: Names, roles: Mapping[str, object] = NAMES) -> dict[str, list[str]]:
    given = {role: [n] if isinstance(n, str) else n or [] for role, n in names.items()}
    given.pop(AS_IS, None)
    if given.pop(ENDS, []) not in (["terminated"], ["truncated"], []):
        raise FormatError(f"{ENDS} must be terminated or truncated, not {names[ENDS]!r}")
    for role, own in given.items():
        if isinstance(own, dict):
            raise FormatError("a formula is for the columns of a table")
        if role not in roles:
            raise FormatError(f"{role!r} is not a role to map. Choose from: {', '.join(roles)}")
        if len(own) > 1 and role not in (*NESTED, MASK, "time"):
            raise FormatError(f"{role} takes one name, not {len(own)}")
    return given


def match(archive: Archive, names: Names) -> dict[str, list[str]]:
    """Each role's members, or the folders of its members."""
    # Every member, and every folder above one. The shallow ones come first, for messages.
    paths = [name.rsplit("/", n)[0] for name in archive.members for n in range(name.count("/") + 1)]
    paths = sorted(dict.fromkeys(paths), key=lambda path: path.count("/"))
    matcher = Matcher(paths, "Name one with --map {role}=NAME, or data.map in a spec", noun="array")
    with naming(archive.path):
        for role, own in roles_given(names).items():
            matcher.give(role, own)
        for role in (role for role in NAMES if role not in matcher.roles):
            found = matcher.candidates(role, NAMES[role])
            matcher.take(role, found[:1] if role in (*BOUNDARIES, "propensity") else found)
    for role in (role for role in ("obs", "action") if not matcher.roles[role]):
        if "data" in archive.members:  # cpprb pickles all of its arrays as one
            archive.member("data")
        problem = f"is not a buffer that rlbuf can read: nothing in it is named as its {role}"
        raise matcher.refusal(f"{archive.path} {problem}", role)
    return matcher.chosen()


def members_of(archive: Archive, chosen: Mapping[str, list[str]]) -> dict[str, str]:
    """For each of our fields, the member that holds it. Several arrays for a role make a dict."""
    members: dict[str, str] = {}
    for role, tops in chosen.items():
        for top in tops if role not in BOUNDARIES else ():
            field = role if len(tops) == 1 else child_name(role, top.rpartition("/")[2])
            if role == "propensity":
                field = f"extras/{role}"
            elif role == MASK:
                field = f"obs/{MASK}"
            elif MASK in chosen and field in ("obs", "next_obs") and top in archive.members:
                field += f"/{OBSERVATION}"
            inside = (name for name in archive.members if f"{name}/".startswith(f"{top}/"))
            members |= {field + name.removeprefix(top): name for name in inside}
    return members
