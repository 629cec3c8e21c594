"""The rows of any file of steps: opened, read whole, and fitted to the spaces that they are for."""

import contextlib
import copy
import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlbuf.buffers import Buffer, Steps
from rlbuf.buffers.audit.summary import summarize
from rlbuf.buffers.files import loader
from rlbuf.buffers.files.archive import Archive, StandIn
from rlbuf.buffers.files.file_rows import FileRows, note_doubts, open_rows
from rlbuf.buffers.files.foreign import ForeignRows
from rlbuf.buffers.files.roles import AS_IS, Names
from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, State, leaves, map_leaves
from rlbuf.core.data.batch import rows_of
from rlbuf.core.digests import digest_of
from rlbuf.core.errors import FormatError, blaming, reading
from rlbuf.core.notes import note

from ..settings import StepsFile
from .formats import as_npz


@dataclass(frozen=True)
class Record:
    """Steps in the order in which they happened, in stretches that nothing breaks."""

    steps: Steps
    has_next: Array
    """For each row. One that lacks a next observation repeats its own, and cannot train."""
    stretch: Array
    """Each row's, numbered from 0."""
    is_whole: Array
    """For each stretch, whether it is an episode from its start to its end."""
    is_series: bool
    """Whether the stretches are pieces of a process that goes on, and has no episodes."""


@dataclass(frozen=True)
class Dataset:
    rows: FileRows
    state: State
    fingerprint: str
    as_is: bool

    @property
    def notes(self) -> State:
        return dict(self.state.get("notes", {}))

    @property
    def has_rewards(self) -> bool:
        return self.rows.names is None or "reward" in self.rows.names

    @property
    def is_series(self) -> bool:
        """Whether it is the record of a process that goes on, in which no episode ever ends."""
        ends = (piece for name in ("terminated", "truncated") for piece in self.rows.column(name))
        return bool(self.notes.get("table", {}).get("series")) or not any(map(np.any, ends))

    def steps(self) -> Steps:
        """Those that can train."""
        return _steps_of(self.rows)

    def record(self) -> Record:
        rows, is_series = copy.copy(self.rows), self.is_series
        has_next, is_piece = np.ones(rows.count, bool), np.zeros(rows.count, bool)
        if isinstance(rows, ForeignRows):
            has_next, is_piece, rows.unknown = ~rows.unknown, rows.is_piece, ~has_next
        steps = _steps_of(rows)
        order = np.argsort(steps.stream, kind="stable")
        has_next = (has_next | steps.terminated)[order]
        steps, episode, is_whole = in_episodes(steps, rows.has_wrapped)
        has_ended = steps.terminated | steps.truncated
        breaks = ~has_ended & np.append(~leads_to_next(steps), False)
        is_whole[episode[breaks | is_piece[order]]] = False
        steps.truncated, ends = steps.truncated | breaks, has_ended | breaks
        is_whole = is_whole[episode[ends]] & (not is_series)
        return Record(steps, has_next, ends.cumsum() - ends, is_whole, is_series)


def _steps_of(rows: FileRows) -> Steps:
    buffer = Buffer(rows.count)
    loader.add_rows(buffer, rows)
    return buffer.steps()


def _audit(path: Path | StandIn, names: Names) -> None:
    """What `inspect` calls an error is refused, unless the steps themselves may all be true."""
    report = summarize(path, names)
    for found in (found for found in report["findings"] if found["severity"] == "error"):
        is_harmless = found["code"] == "action_out_of_bounds" or found["message"].startswith(
            "extras"
        )
        if is_harmless or (found["code"] == "broken_chain" and 4 * found["count"] < report["rows"]):
            note(f"{path}: {found['message']} `rlbuf inspect` names the rows.")
        else:
            cure = f"`rlbuf inspect` names the rows. To use them all the same, map {AS_IS}: true"
            raise FormatError(f"{path}: {found['message']} {cure}")


@contextlib.contextmanager
def opened(
    file: StepsFile, setting: str, trained: State | None = None, needs_obs: bool = True
) -> Iterator[Dataset]:
    """Meanwhile, a fault in the file is blamed on the setting that names it."""
    with blaming(setting, FormatError, MemoryError), contextlib.ExitStack() as stack:
        with reading(file.path):
            path, names = stack.enter_context(as_npz(file, trained, needs_obs))
            fingerprint, archive = digest_of(path), stack.enter_context(Archive(path))
        rows, state = open_rows(archive, names)
        if rows.schema is None or not rows.count:
            raise FormatError(f"{archive.path} holds no rows")
        if rows.untrainable == rows.count:
            raise FormatError(f"no row of {archive.path} has a next observation")
        if (state.get("view") or {}).get("kind") == "history":
            raise FormatError(f"{archive.path} holds frames of ids. Train from their source")
        if not names.get(AS_IS):
            _audit(path, names)
        elif table := state.get("notes", {}).get("table"):
            table[AS_IS] = True  # for a policy to remember
        note_doubts(rows)
        yield Dataset(rows, state, fingerprint, bool(names.get(AS_IS)))


def leads_to_next(steps: Steps) -> Array:
    """For each row but the last, whether the following row starts where it ended."""
    is_same = np.ones(len(steps) - 1, bool)
    for (_, now), (_, then) in zip(leaves(steps.obs), leaves(steps.next_obs), strict=True):
        is_same &= (then[:-1] == now[1:]).all(tuple(range(1, now.ndim)))
    return is_same


def in_episodes(steps: Steps, has_wrapped: bool = False) -> tuple[Steps, Array, Array]:
    """As one stream of episodes that all end; each row's episode; and which of those are whole."""
    steps = rows_of(steps, np.argsort(steps.stream, kind="stable"))
    is_last = np.append(steps.stream[1:] != steps.stream[:-1], True)
    has_ended, goes_on = steps.terminated | steps.truncated, ~is_last
    if steps.stream[0] < 0:  # rows that came with no stream
        goes_on[:-1] &= leads_to_next(steps) | (steps.stream[:-1] >= 0)
    ends = has_ended | ~goes_on
    episode = ends.cumsum() - ends
    is_whole = has_ended[ends]
    if has_wrapped and not has_ended.all():
        is_whole[episode[np.roll(is_last, 1)]] = False
    steps.truncated, steps.stream = steps.truncated | (ends & ~has_ended), 0 * steps.stream
    return steps, episode, is_whole


def fitted(values: Nested, fields: Nested, name: str, owner: str) -> Nested:
    """With the fields' shapes and dtypes. A table's flat row may stand for an array of its size."""
    found, wanted = dict(leaves(values, name)), dict(leaves(fields, name))
    if found.keys() != wanted.keys() or any(
        (shape := found[key].shape[1:]) != field.shape
        and (len(shape) > 1 or math.prod(shape) != math.prod(field.shape))
        for key, field in wanted.items()
    ):
        theirs = {key: field.shape for key, field in wanted.items()}
        ours = {key: array.shape[1:] for key, array in found.items()}
        raise FormatError(f"{owner} has the shapes {theirs}, but the file has {ours}")
    parts = []
    for key, field in wanted.items():
        with np.errstate(all="ignore"):
            parts.append(found[key].astype(field.dtype, copy=False))
        is_kept = np.isfinite(parts[-1]) if field.dtype.kind == "f" else parts[-1] == found[key]
        if not is_kept.all():
            value = found[key][~is_kept][0]
            raise FormatError(f"{key} holds {value:g}, and {owner} takes finite {field.dtype}")
    ready = iter(parts)
    return map_leaves(lambda field: next(ready).reshape(len(parts[0]), *field.shape), fields)


def conformed(steps: Steps, obs: Nested, action: Nested, owner: str) -> Steps:
    """`obs` and `action` are the fields that `owner` has. Rows with no masks allow everything."""

    def seen(values: Nested) -> Nested:
        if isinstance(obs, dict) and MASK in obs:
            values = values if isinstance(values, dict) else {OBSERVATION: values}
            values = {MASK: np.ones((len(steps), *obs[MASK].shape), np.int8)} | values
        return fitted(values, obs, "obs", owner)

    return dataclasses.replace(
        steps,
        obs=seen(steps.obs),
        action=fitted(steps.action, action, "action", owner),
        next_obs=seen(steps.next_obs),
    )
