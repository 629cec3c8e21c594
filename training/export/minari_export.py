"""A buffer as a Minari dataset."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rlbuf.buffers.files.archive import CHUNK_BYTES, Archive, StandIn
from rlbuf.buffers.files.file_rows import FileRows, note_doubts, open_rows
from rlbuf.buffers.files.roles import Names
from rlbuf.core.data import Array, Nested, Schema, State, map_leaves
from rlbuf.core.data.nest import concatenated
from rlbuf.core.errors import FormatError, InputError, RunError
from rlbuf.core.extras import require
from rlbuf.core.notes import note
from rlbuf.envs.collect.group import select
from rlbuf.readers.steps.spaces import spaces_of

from .folders import creating

Columns = dict[str, Array]


def write(path: Path | StandIn, names: Names, out: Path) -> State:
    require("minari", "minari", "a Minari dataset")
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    _check_id(out.absolute().name)
    with Archive(path) as archive, creating(out) as folder:
        rows, state = open_rows(archive, names)
        schema, notes = rows.schema, state.get("notes", {})
        if schema is None or not rows.count:
            raise FormatError(f"{archive.path} holds no rows")
        if (state.get("view") or {}).get("kind") == "history":
            raise FormatError(f"{archive.path} holds frames of ids, and not observations")
        facts = {"episodes": 0, "rows": 0, "episodes_cut": 0}
        spaces = spaces_of(rows, notes)

        def episodes() -> Iterator[EpisodeBuffer]:
            for steps in _episodes(rows):
                if not (steps["terminated"][-1] or steps["truncated"][-1]):
                    steps["truncated"][-1] = True
                    facts["episodes_cut"] += 1
                if spaces[1].shape == ():  # a choice, which the file may hold as a column
                    steps["action"] = steps["action"].ravel()
                facts["episodes"] += 1
                facts["rows"] += len(steps["reward"])
                yield EpisodeBuffer(id=facts["episodes"] - 1, **_as_minari(steps, schema))

        storage = MinariStorage.new(folder / "data", *spaces, jpeg_encoding=False)
        about = {"dataset_id": out.absolute().name, "minari_version": minari.__version__}
        storage.update_metadata(about | {"algorithm_name": str(notes.get("agent", "unknown"))})
        storage.update_episodes(episodes())
        loaded = sum(len(episode.rewards) for episode in minari.MinariDataset(folder / "data"))
        if loaded != facts["rows"]:
            raise RunError(f"Minari reads back {loaded:,} of {facts['rows']:,} rows.")
    if facts["episodes_cut"]:
        note(f"{facts['episodes_cut']:,} episodes were open or broken off, and end as truncated.")
    note_doubts(rows)
    if schema.extras:
        note("The rows' extras are not exported.")
    return facts


def _check_id(name: str) -> None:
    from minari.dataset.minari_dataset import parse_dataset_id

    try:
        parse_dataset_id(name)
    except (ValueError, TypeError):  # the second is for an id with no version
        stem = re.sub(r"\W+", "-", re.sub(r"-v\d+$", "", name)).strip("-") or "name"
        raise InputError(
            f"--out: Minari takes the folder's name for the dataset's id, and cannot read {name!r} "
            f"as one. Use letters, digits, - and _, and end with a version, as in {stem}-v0."
        ) from None


def _as_minari(steps: Columns, schema: Schema) -> dict[str, Nested]:
    return {
        "observations": map_leaves(
            lambda f: np.concatenate([steps[f.name], steps[f"next_{f.name}"][-1:]]), schema.obs
        ),
        "actions": map_leaves(lambda field: steps[field.name], schema.action),
        "rewards": steps["reward"],
        "terminations": steps["terminated"],
        "truncations": steps["truncated"],
        "infos": {},
    }


def _ends(before: Columns, after: Columns) -> Array:
    """Minari keeps no next_obs, so an episode must also end wherever that does not follow."""
    ends: Array = before["terminated"] | before["truncated"]
    for name, obs in after.items():
        if name.partition("/")[0] == "obs":
            ends |= (before[f"next_{name}"] != obs).any(tuple(range(1, obs.ndim)))
    return ends


def _episodes(rows: FileRows) -> Iterator[Columns]:
    held: dict[int, list[Columns]] = {}  # each stream's latest episode, which may go on
    for chunk in rows.chunks(max(1, CHUNK_BYTES // sum(field.nbytes for field in rows.fields))):
        order = np.argsort(chunk["stream"], kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(chunk["stream"][order])) + 1):
            steps, stream = select(chunk, own), int(chunk["stream"][own[0]])
            starts = np.flatnonzero(_ends(select(steps, np.s_[:-1]), select(steps, np.s_[1:]))) + 1
            for index, piece in enumerate(select(chunk, part) for part in np.split(own, starts)):
                last = held.get(stream)
                if last and (index or _ends(select(last[-1], [-1]), select(piece, [0]))[0]):
                    yield concatenated(held.pop(stream))
                held.setdefault(stream, []).append(piece)
    yield from map(concatenated, held.values())
