"""Other people's .npz files, read under our names and a piece at a time."""

from collections.abc import Iterator

import numpy as np

from rlbuf.core.data import MASK, PROPENSITY, Array, Field, Schema
from rlbuf.core.data.nest import last_key
from rlbuf.core.errors import FormatError

from ..storage.layout import HEADER_FIELDS, flat
from .archive import CHUNK_BYTES, Archive
from .boundaries import MOST_ENVS, envs_in_turn, last_steps, lingers, time_limited
from .roles import AS_IS, BOUNDARIES, ENDS, FLAGS, NESTED, Names, match, members_of

_CURSORS = (("pos", "full"), ("ptr", "size"))
"""Where a ring buffer writes next, and whether it has wrapped or how many rows it holds."""
_PROPENSITY = f"extras/{PROPENSITY}"
PIECES = "rlbuf/pieces"
"""Three flags a row of a table: it is in no whole episode; a cut follows it; it has no next obs."""
MIN_UNFILLED = 10
"""Fewer steps of zeros than this, at a file's end, may be real."""


class ForeignRows:
    """Has the interface of `SavedRows`. Arrays shaped (time, env, ...) give a stream for each env.

    Without `next_obs`, a row's is the following obs; `unknown` marks the rows where there is none.
    """

    first_id, references = 0, None
    unknown: Array
    _spare: int
    """How many more observations than steps there are."""

    def __init__(self, archive: Archive, names: Names | None = None) -> None:
        self.archive, self._given = archive, names or {}
        chosen = match(archive, self._given)
        self.names = {role: ", ".join(own) for role, own in chosen.items()}
        self._members = members_of(archive, chosen)
        for name in self._members.values():
            if archive.member(name).dtype.kind not in "biuf" or not archive.member(name).shape:
                raise FormatError(f"{name} in {archive.path} is not an array of numbers with rows")
        self.doubts: list[tuple[str, str]] = []
        """What the reader should be told, as findings' codes and messages."""
        self._kept: dict[str, Array] = {}  # the rows to read, of fields that have more than steps
        self._find_axes()
        self._find_filled_rows()
        has_pieces = PIECES in archive.members
        pieces = archive.read(PIECES).T if has_pieces else np.zeros((3, self.count), bool)
        self.is_piece, self._is_cut, lacks_next = pieces
        self._read_flags()
        extras = {PROPENSITY: self._field(_PROPENSITY)} if _PROPENSITY in self._members else {}
        self.schema: Schema | None = Schema(self._nest("obs"), self._nest("action"), extras)
        self.fields = [*HEADER_FIELDS, *self.schema.fields(), *flat(self.schema.next_obs)]
        self._find_next_obs(flat(self.schema.next_obs))
        self.unknown |= lacks_next
        self._turns = self.envs if self.envs > 1 else self._envs_in_turn()
        if "reward" not in self.names:
            text = "Nothing is named as its rewards, so all count as 0. To name them: reward=NAME."
            self.doubts.append(("no_reward", text))

    def _scalar(self, name: str) -> int | None:
        member = self.archive.member(name) if name in self.archive.members else None
        is_scalar = member is not None and not member.shape and member.dtype.kind in "biu"
        return int(self.archive.read(name)) if is_scalar else None

    def _find_filled_rows(self) -> None:
        """A preallocated buffer may be saved whole: not yet full, or with its oldest row inside."""
        steps = self._lead[0]
        self._spans: list[tuple[int, int]] | None = None  # of the file's steps, oldest first
        self.has_wrapped = False
        if self._spare > 1 or self._fold:
            return
        for names in _CURSORS:
            cursor, fill = map(self._scalar, names)
            if cursor is not None and fill is not None and 0 <= cursor <= steps:
                self.has_wrapped = bool(fill) if names[1] == "full" else fill == steps
                self._spans = [(cursor, steps)] * self.has_wrapped + [(0, cursor)]
                self.count = (steps if self.has_wrapped else cursor) * self.envs
                return
        if self.names.keys() & BOUNDARIES:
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
        kept, rows = self._kept.get(name), max(1, steps // (self._fold or 1))
        for first, stop in self._spans or [(0, self._shape(name)[0])]:
            start = 0
            for piece in self.archive.chunks(self._members[name], rows):
                piece = piece.reshape(-1, *piece.shape[2:]) if self._fold else piece
                span = slice(max(first - start, 0), max(stop - start, 0))
                yield piece[span if kept is None else kept[start : start + len(piece)]]
                start += len(piece)

    def _shape(self, name: str) -> tuple[int, ...]:
        if name not in self._members:
            raise FormatError(f"{name} in {self.archive.path} must be one array")
        shape = self.archive.member(self._members[name]).shape
        return (shape[0] * shape[1], *shape[2:]) if self._fold and shape[1:] else shape

    def _misfit(self, name: str) -> FormatError:
        other = "rewards" if "reward" in self.names else "actions"
        return FormatError(
            f"{self._members[name]} in {self.archive.path} has the shape {self._shape(name)}, "
            f"which does not go with the {other}' {self._lead}"
        )

    def _find_axes(self) -> None:
        """The steps and the envs. Arrays of (episodes, T) with T + 1 observations are folded."""
        self._fold = 0  # T, for such arrays
        obs, action = (next(n for n in self._members if n.startswith(r)) for r in ("obs", "action"))
        steps = self._shape(action)[:1]
        flags = (self._shape(r) for r in FLAGS if r in self.names and self._shape(r)[:1] == steps)
        lead = self._shape("reward") if "reward" in self.names else next(flags, steps)
        if lead[1:2] > (1,) and self._shape(obs)[:2] == (lead[0], lead[1] + 1):
            self._fold, lead = lead[1], (lead[0] * lead[1],)
        others = [self._shape(n) for n in self._members if n.startswith(("obs", "action"))]
        # (N, 1) is a column, unless the other arrays have such an axis before their own.
        has_envs = len(lead) > 1 and (lead[1] != 1 or all(s[1:2] == (1,) and s[2:] for s in others))
        self._lead, self._axes, self.envs = lead, 1 + has_envs, lead[1] if has_envs else 1
        self.count, self._spare = lead[0] * self.envs, self._shape(obs)[0] - lead[0]
        for name in list(self._members):
            shape, role = self._shape(name), name.partition("/")[0]
            is_longer = role == "obs" and "next_obs" not in self.names and shape[0] > lead[0]
            own = (shape[0] - self._spare * is_longer, *shape[1 : self._axes])
            if own == lead[: self._axes] and (role in NESTED or set(shape[self._axes :]) <= {1}):
                continue
            if name == _PROPENSITY and "propensity" not in self._given:  # a mere namesake
                del self._members[name], self.names["propensity"]
            elif role not in FLAGS or len(shape) > 1:  # which may have one for each episode
                raise self._misfit(name)

    def _field(self, name: str) -> Field:
        dtype = np.dtype(self.archive.member(self._members[name]).dtype.name)
        return Field(name, () if name == _PROPENSITY else self._shape(name)[self._axes :], dtype)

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
                piece = piece.astype(field.dtype, copy=False)
                held = np.concatenate([held, piece]) if len(held) else piece
            yield held[skip : skip + size]
            held, skip = held[skip + size :], 0

    def _whole(self, name: str) -> Array:
        pieces = map(np.ravel, self._raw(name, CHUNK_BYTES // 8))
        return np.concatenate([np.zeros(0, bool), *pieces])

    def _flag(self, role: str, lasts: Array | None) -> Array:
        """One that the file has for each episode goes to its `lasts` step, once those are known."""
        flag = np.zeros(self.count, bool)
        if role not in self.names:
            return flag
        if self._shape(role)[0] == self._lead[0]:
            values, where = self._whole(role), np.ones(self.count, bool)
        elif lasts is None:
            return flag
        else:
            values, where = self.archive.read(self._members[role]), lasts
        if len(values) != np.count_nonzero(where):
            raise self._misfit(role)
        if ((values != 0) & (values != 1)).any():
            raise FormatError(f"{self.names[role]} in {self.archive.path} is not all 0 or 1")
        flag[where] = values == (role != "not_done")
        return flag

    def _last_steps(self, flagged: Array) -> Array | None:
        """By the first array of boundaries. A namesake that means something else is passed over."""
        found = np.arange(1, self.count + 1) % self._fold == 0 if self._fold else None
        # In rows that may come from several envs, only flags at the ends can be trusted.
        is_needless = flagged.any() and "next_obs" in self.names
        for role in sorted(BOUNDARIES, key=lambda role: role not in self._given):
            name, ends = self.names.pop(role, None), None
            is_namesake = is_needless and role not in self._given and name != "episode_lengths"
            if name is None or found is not None or is_namesake or not self.count:
                continue
            if name in self.archive.members and self.archive.members[name].dtype.kind in "biufUS":
                values = self.archive.read(name)
                if values.shape[:1] == self._lead[:1] and self._spans:
                    values = np.concatenate([values[first:stop] for first, stop in self._spans])
                ends = last_steps(role, values, flagged.reshape(-1, self.envs), self._spare)
            if ends is not None:
                found, self.names[role] = ends.ravel(), name
            elif role in self._given or self._spare > 1:
                raise FormatError(
                    f"{name} in {self.archive.path} does not divide its {self.count:,} steps into "
                    f"episodes. If it means something else, map {role}=null"
                )
        return found

    def _read_flags(self) -> None:
        flagged = np.any([self._flag(role, None) for role in FLAGS], 0)
        lasts = self._last_steps(flagged)
        has_boundaries, lasts = lasts is not None, flagged if lasts is None else lasts
        terminated, truncated, done, stopped = (self._flag(role, lasts) for role in FLAGS)
        kinds, said = self.names.keys() & FLAGS, "".join(self._given.get(ENDS) or ())
        infers = has_boundaries and self.envs == 1 and not self._given.get(AS_IS)
        for flag in (terminated, done, stopped):
            flag &= lasts if infers and lingers(flag, lasts) else True
        truncated |= self._is_cut
        if infers and not kinds and not said:
            reward = self._whole("reward") if "reward" in self.names else np.zeros(self.count)
            truncated |= (limited := time_limited(lasts, self.is_piece, reward))
        unflagged = (lasts | done | stopped) & ~terminated & ~truncated
        self._flags = {"terminated": terminated, "truncated": truncated}
        if "terminated" not in kinds and not said:
            terminated |= (done | stopped) & unflagged
        unflagged &= ~terminated
        if self._spans:  # the recording stopped, and not the episode
            unflagged[-self.envs :] &= flagged[-self.envs :]
        self._flags[said or ("truncated" if kinds - {"truncated"} else "terminated")] |= unflagged
        self._lasts = lasts | (np.arange(self.count) >= self.count - self.envs)
        if not kinds and not has_boundaries:
            text = f"No array marks the ends of episodes.{self._hint()}"
            self.doubts.append(("no_endings", text))
        elif infers and not kinds and not said and limited.any():
            text = f"{limited.sum():,} episodes stop at one length, so they count as cut by a time "
            self.doubts.append(("unknown_endings", f"{text}limit. If not, map {ENDS}=terminated."))
        elif not kinds and not said and unflagged.any() and not lasts.all():
            text = "Nothing says how episodes end, so each counts as terminated. If time limits "
            self.doubts.append(("unknown_endings", f"{text}end them, map {ENDS}=truncated."))

    def _hint(self) -> str:
        unused = sorted(self.archive.members.keys() - self._members.values())[:10]
        return (
            f" If one of {', '.join(unused)} does, map it by what it holds: episode_start=NAME for "
            "a flag on first steps, terminated=NAME for one on last steps, episode=NAME for an id "
            "on every step, or offsets=NAME for where each episode begins."
        ) * bool(unused)

    def _find_next_obs(self, fields: list[Field]) -> None:
        """An episode's T + 1 observations are read twice: less the last, and less the first."""
        ends = np.flatnonzero(self._lasts) if self._spare > 0 else np.zeros(0, int)
        if self._spare > 1 or (len(ends) == self.envs == 1 and not self._spans):
            for name in (field.name.removeprefix("next_") for field in fields):
                if self._shape(name)[0] == self._lead[0]:
                    continue
                if len(ends) != self._spare or self.envs > 1:
                    raise self._misfit(name)
                self._members[f"next_{name}"] = self._members[name]
                self._kept[name] = np.insert(np.ones(self.count, bool), ends + 1, False)
                self._kept[f"next_{name}"] = np.roll(self._kept[name], 1)
                self.names["next_obs"] = self.names["obs"]
        self.derives_next_obs = "next_obs" not in self.names
        for field in fields if not self.derives_next_obs else ():
            if field.name in self._members and self._field(field.name).shape == field.shape:
                continue
            if field.name in self._members or field.name != f"next_obs/{MASK}":
                raise FormatError(
                    f"{self.names['next_obs']} in {self.archive.path} is not shaped as its obs"
                )
        self._unfollowed = self._flags["terminated"] | self._flags["truncated"]
        self._unfollowed[-self.envs :] |= self._spare != 1 or bool(self._spans)
        if "stream" in self.names and any(field.name not in self._members for field in fields):
            streams = self._whole("stream")
            changes = np.flatnonzero(streams[1:] != streams[:-1])
            if len(changes) >= len(np.unique(streams)):
                raise FormatError(f"{self.archive.path} has streams but no next observations")
            self._unfollowed[changes] = True
        self.unknown = self._unfollowed & self.derives_next_obs

    def _envs_in_turn(self) -> int:
        name = next(name for name in self._members if name.startswith("obs"))
        if self.names.keys() & {"stream", *BOUNDARIES} or f"next_{name}" not in self._members:
            return 1
        rows = min(self.count, 3 * MOST_ENVS, 2 * CHUNK_BYTES // max(self._field(name).nbytes, 1))
        if not rows or self._kept:
            return 1
        obs, next_obs = (next(self._raw(own, rows)) for own in (name, f"next_{name}"))
        if (envs := envs_in_turn(obs, next_obs, self._unfollowed[:rows])) > 1:
            self.names["stream"] = f"{envs} envs in turn"
        return envs

    def column(self, name: str, rows: int | None = None) -> Iterator[Array]:
        field = next(field for field in self.fields if field.name == name)
        rows = rows or max(1, CHUNK_BYTES // max(field.nbytes, 8))
        spans = ((start, min(start + rows, self.count)) for start in range(0, self.count, rows))
        if name in self._flags:
            return (self._flags[name][start:stop] for start, stop in spans)
        if name in self._members:
            return (_cast(piece, field) for piece in self._raw(name, rows))
        if name == "stream":
            return (np.arange(*span) % self._turns for span in spans)
        if name == "reward":
            return (np.zeros(stop - start, np.float32) for start, stop in spans)
        return self._following(name.removeprefix("next_"), rows)

    def _following(self, name: str, rows: int) -> Iterator[Array]:
        pairs = zip(self._raw(name, rows), self._raw(name, rows, self._turns), strict=True)
        for index, (own, following) in enumerate(pairs):
            unknown = self._unfollowed[index * rows :][: len(own)]
            yield np.where(unknown.reshape(-1, *[1] * (own.ndim - 1)), own, following)

    def chunks(self, rows: int) -> Iterator[dict[str, Array]]:
        """For training: a row that would bootstrap from an unknown next_obs is left out."""
        dropped = self.unknown & ~self._flags["terminated"]
        cut = np.pad(dropped[self.envs :], (0, self.envs)) & ~self.unknown
        cut &= ~self._flags["terminated"]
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
