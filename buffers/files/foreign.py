"""Other people's .npz files, read under our names and a piece at a time."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..data import Array, Field, Schema
from ..data.nest import last_key
from ..storage.layout import HEADER_FIELDS, flat
from .archive import CHUNK_BYTES, Archive, FormatError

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
}  # fmt: skip
"""The usual names for each role, in any letter case. `done` is either kind of ending."""

_CURSORS = (("pos", "full"), ("ptr", "size"))
"""Where a ring buffer writes next, and whether it has wrapped or how many rows it holds."""
_ENDINGS = {"terminated", "truncated", "done", "not_done"}
MIN_UNFILLED = 10
"""Fewer steps of zeros than this, at a file's end, may be real."""


def _match(archive: Archive, given: Mapping[str, str]) -> dict[str, str]:
    """Each role's member, or the folder of its members."""
    tops = list(dict.fromkeys(name.partition("/")[0] for name in archive.members))
    held = f"Its arrays are: {', '.join(tops[:30]) or 'none'}"
    for role, name in given.items():
        if role not in NAMES:
            raise FormatError(f"{role!r} is not a role to map. Choose from: {', '.join(NAMES)}")
        if name not in archive.members and not (name in tops and role in ("obs", "next_obs")):
            raise FormatError(f"{archive.path} has no array {name!r}. {held}")
    chosen = dict(given)
    for role, usual in NAMES.items():
        found = [name for name in tops if name.lower() in usual and name not in given.values()]
        if role not in chosen and len(found) > 1:
            raise FormatError(f"{archive.path} has {' and '.join(found)}. Map one: {role}=NAME")
        if role not in chosen and found:
            chosen[role] = found[0]
    for role in ("obs", "action", "reward"):
        if role not in chosen:
            raise FormatError(
                f"{archive.path} is not a buffer that rlbuf can read: nothing in it is named as "
                f"its {role}. {held}. Name one with --map {role}=NAME, or data.map in a spec"
            )
    return chosen


class ForeignRows:
    """Has the interface of `SavedRows`. Arrays shaped (time, env, ...) give a stream for each env.

    Without `next_obs`, a row's is the following obs; `unknown` marks the rows where there is none.
    """

    first_id, references = 0, None

    def __init__(self, archive: Archive, names: Mapping[str, str] | None = None) -> None:
        self.archive = archive
        self.names = chosen = _match(archive, names or {})
        self.derives_next_obs = "next_obs" not in chosen
        self._members: dict[str, str] = {}
        for role, top in chosen.items():
            inside = [n for n in archive.members if n == top or n.startswith(f"{top}/")]
            self._members |= {role + name.removeprefix(top): name for name in inside}
        for name in self._members.values():
            if archive.member(name).dtype.kind not in "biuf" or not archive.member(name).shape:
                raise FormatError(f"{name} in {archive.path} is not an array of numbers with rows")
        self._find_axes()
        self.schema: Schema | None = Schema(self._nest("obs"), self._nest("action"), {})
        self.fields = [*HEADER_FIELDS, *self.schema.fields(), *flat(self.schema.next_obs)]
        for field in flat(self.schema.next_obs) if not self.derives_next_obs else ():
            if field.name not in self._members or self._field(field.name).shape != field.shape:
                raise FormatError(
                    f"{chosen['next_obs']} in {archive.path} is not shaped as its obs"
                )
        self.doubts: list[tuple[str, str]] = []
        """What the reader should be told, as findings' codes and messages."""
        self._find_filled_rows()
        self._read_flags()
        if not _ENDINGS & chosen.keys():
            unused = sorted(archive.members.keys() - self._members.values())[:10]
            hint = f" If one of {', '.join(unused)} does, map it: done=NAME." * bool(unused)
            self.doubts.append(("no_endings", f"No array marks the ends of episodes.{hint}"))

    def _scalar(self, name: str) -> int | None:
        member = self.archive.member(name) if name in self.archive.members else None
        is_scalar = member is not None and not member.shape and member.dtype.kind in "biu"
        return int(self.archive.read(name)) if is_scalar else None

    def _find_filled_rows(self) -> None:
        """A preallocated buffer may be saved whole: not yet full, or with its oldest row inside."""
        steps = self._shape("reward")[0]
        self._spans: list[tuple[int, int]] | None = None  # of the file's steps, oldest first
        self.has_wrapped = False
        for names in _CURSORS:
            cursor, fill = map(self._scalar, names)
            if cursor is not None and fill is not None and 0 <= cursor <= steps:
                self.has_wrapped = bool(fill) if names[1] == "full" else fill == steps
                self._spans = [(cursor, steps)] * self.has_wrapped + [(0, cursor)]
                self.count = (steps if self.has_wrapped else cursor) * self.envs
                return
        filled = 0
        for name in sorted(self._members, key=lambda name: self._field(name).nbytes):
            if filled <= steps - MIN_UNFILLED and self.count:
                filled = max(filled, self._last_nonzero(name))
        if 0 < filled <= steps - MIN_UNFILLED:
            spare, self._spans = self.count - filled * self.envs, [(0, filled)]
            self.count -= spare
            text = f"The last {spare:,} rows are all zeros, and are left out as never filled."
            self.doubts.append(("duplicate_rows", text))

    def _last_nonzero(self, name: str) -> int:
        last = start = 0
        for piece in self.archive.chunks(self._members[name]):
            found = np.flatnonzero(piece.any(axis=tuple(range(1, piece.ndim))))
            last, start = start + int(found[-1]) + 1 if len(found) else last, start + len(piece)
        return last

    def _pieces(self, name: str, steps: int) -> Iterator[Array]:
        for first, stop in self._spans or [(0, self._shape(name)[0])]:
            for index, piece in enumerate(self.archive.chunks(self._members[name], steps)):
                yield piece[max(first - index * steps, 0) : max(stop - index * steps, 0)]

    def _shape(self, name: str) -> tuple[int, ...]:
        if name not in self._members:
            raise FormatError(f"{name} in {self.archive.path} must be one array")
        return self.archive.member(self._members[name]).shape

    def _find_axes(self) -> None:
        reward = self._shape("reward")
        others = [self._shape(n) for n in self._members if n.startswith(("obs", "action"))]
        # (N, 1) is a column, unless the other arrays have such an axis before their own.
        has_envs = len(reward) > 1 and (
            reward[1] != 1 or all(s[1:2] == (1,) and s[2:] for s in others)
        )
        self._axes = 2 if has_envs else 1
        self.envs = reward[1] if has_envs else 1
        self.count = reward[0] * self.envs
        for name, member in self._members.items():
            shape = self._shape(name)
            spare = name.startswith("obs") and self.derives_next_obs and shape[0] == reward[0] + 1
            lead = (shape[0] - spare, *shape[1 : self._axes])
            is_single = name.partition("/")[0] not in ("obs", "next_obs", "action")
            if lead != reward[: self._axes] or (is_single and set(shape[self._axes :]) - {1}):
                raise FormatError(
                    f"{member} in {self.archive.path} has the shape {shape}, which does not go "
                    f"with the rewards' {reward}"
                )

    def _field(self, name: str) -> Field:
        dtype = np.dtype(self.archive.member(self._members[name]).dtype.name)
        return Field(name, self._shape(name)[self._axes :], dtype)

    def _nest(self, name: str) -> object:
        if name in self._members:
            return self._field(name)
        inside = (n.removeprefix(f"{name}/") for n in self._members if n.startswith(f"{name}/"))
        keys = dict.fromkeys(path.partition("/")[0] for path in inside)
        if set(keys) == set(map(str, range(len(keys)))):
            return tuple(self._nest(f"{name}/{index}") for index in range(len(keys)))
        return {last_key(key): self._nest(f"{name}/{key}") for key in keys}

    def _raw(self, name: str, rows: int, skip: int = 0) -> Iterator[Array]:
        """`count` rows of a member from row `skip` on, in pieces; zeros where it runs out."""
        field = self._field(name)
        pieces = self._pieces(name, max(1, rows // max(self.envs, 1)))
        held = np.zeros((0, *field.shape), field.dtype)
        for start in range(0, self.count, rows):
            size = min(rows, self.count - start)
            while len(held) < skip + size:
                piece = next(pieces, None)
                shape = (skip + size if piece is None else len(piece) * self.envs, *field.shape)
                piece = np.zeros(shape, field.dtype) if piece is None else piece.reshape(shape)
                held = (
                    np.concatenate([held, piece])
                    if len(held)
                    else piece.astype(field.dtype, copy=False)
                )
            yield held[skip : skip + size]
            held, skip = held[skip + size :], 0

    def _flag(self, role: str) -> Array:
        flag = np.zeros(self.count, bool)
        for index, piece in enumerate(
            self._raw(role, CHUNK_BYTES // 8) if role in self.names else ()
        ):
            if ((piece != 0) & (piece != 1)).any():
                raise FormatError(f"{self.names[role]} in {self.archive.path} is not all 0 or 1")
            flag[index * (CHUNK_BYTES // 8) :][: len(piece)] = piece.ravel()
        return flag

    def _read_flags(self) -> None:
        terminated, truncated = self._flag("terminated"), self._flag("truncated")
        done = ~self._flag("not_done") if "not_done" in self.names else self._flag("done")
        if "terminated" in self.names:
            truncated |= done & ~terminated
        else:
            terminated = done & ~truncated
        self._flags = {"terminated": terminated, "truncated": truncated}
        self.unknown = np.zeros(self.count, bool)
        if self.derives_next_obs and "stream" in self.names:
            raise FormatError(f"{self.archive.path} has streams but no next observations")
        if self.derives_next_obs and self.count:
            self.unknown = terminated | truncated
            first = next(name for name in self._members if name.startswith("obs"))
            has_spare = self._shape(first)[0] * self.envs > self.count and not self._spans
            self.unknown[-self.envs :] |= not has_spare

    def column(self, name: str, rows: int | None = None) -> Iterator[Array]:
        field = next(field for field in self.fields if field.name == name)
        rows = rows or max(1, CHUNK_BYTES // max(field.nbytes, 8))
        starts = range(0, self.count, rows)
        if name in self._flags:
            return (self._flags[name][start : start + rows] for start in starts)
        if name == "stream" and name not in self.names:
            return (np.arange(start, min(start + rows, self.count)) % self.envs for start in starts)
        if name.startswith("next_obs") and self.derives_next_obs:
            return self._following(name.removeprefix("next_"), rows)
        return (_cast(piece, field) for piece in self._raw(name, rows))

    def _following(self, name: str, rows: int) -> Iterator[Array]:
        pairs = zip(self._raw(name, rows), self._raw(name, rows, self.envs), strict=True)
        for index, (own, following) in enumerate(pairs):
            unknown = self.unknown[index * rows :][: len(own)]
            yield np.where(unknown.reshape(-1, *[1] * (own.ndim - 1)), own, following)

    def chunks(self, rows: int) -> Iterator[dict[str, Array]]:
        """For training: a row that would bootstrap from an unknown next_obs is left out."""
        dropped = self.unknown & ~self._flags["terminated"]
        cut = np.pad(dropped[self.envs :], (0, self.envs)) & ~self.unknown
        readers = {field.name: self.column(field.name, rows) for field in self.fields}
        for start in range(0, self.count, rows):
            chunk = {name: next(reader) for name, reader in readers.items()}
            chunk["truncated"] = chunk["truncated"] | cut[start : start + rows]
            kept = ~dropped[start : start + rows]
            if kept.any():
                yield {name: values[kept] for name, values in chunk.items()}

    @property
    def untrainable(self) -> int:
        return int(np.count_nonzero(self.unknown & ~self._flags["terminated"]))


def _cast(piece: Array, field: Field) -> Array:
    with np.errstate(all="ignore"):
        return piece.reshape(len(piece), *field.shape).astype(field.dtype, copy=False)
