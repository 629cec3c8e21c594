"""A buffer as a Minari dataset."""

import re
from pathlib import Path

import numpy as np

from rlbuf.buffers.files.archive import Archive, StandIn
from rlbuf.buffers.files.file_rows import FileRows, note_doubts, open_rows
from rlbuf.buffers.files.roles import Names
from rlbuf.buffers.storage.layout import HEADER_FIELDS
from rlbuf.buffers.storage.store import Store
from rlbuf.core.data import Array, Nested, Schema, State, map_leaves
from rlbuf.core.data.nest import concatenated
from rlbuf.core.errors import FormatError, InputError, RunError
from rlbuf.core.extras import require
from rlbuf.core.notes import note
from rlbuf.readers.steps.spaces import spaces_of

from .folders import creating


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
        spaces, store = spaces_of(rows, notes), _linked(rows, schema, folder.parent)
        episodes = _episodes(store)
        lasts = np.array([slots[-1] for slots in episodes])
        cut = int((~store.read("terminated", lasts) & ~store.read("truncated", lasts)).sum())
        storage = MinariStorage.new(folder / "data", *spaces, jpeg_encoding=False)
        about = {"dataset_id": out.absolute().name, "minari_version": minari.__version__}
        storage.update_metadata(about | {"algorithm_name": str(notes.get("agent", "unknown"))})
        storage.update_episodes(
            EpisodeBuffer(id=number, **_as_minari(store, slots, spaces[1].shape == ()))
            for number, slots in enumerate(episodes)
        )
        loaded = sum(len(episode.rewards) for episode in minari.MinariDataset(folder / "data"))
        if loaded != store.size:
            raise RunError(f"Minari reads back {loaded:,} of {store.size:,} rows.")
    if cut:
        note(f"{cut:,} episodes were open or broken off, and end as truncated.")
    note_doubts(rows)
    if schema.extras:
        note("The rows' extras are not exported.")
    return {"episodes": len(episodes), "rows": store.size, "episodes_cut": cut}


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


def _linked(rows: FileRows, schema: Schema, scratch: Path) -> Store:
    store = Store(schema, rows.count, None, scratch)
    fields = (*HEADER_FIELDS, *store.layout.fields)
    for chunk in rows.chunks(store.chunk_rows):
        chunk["stream"] = chunk["stream"] + 1  # so that rows with no stream are linked too
        list(store.extend(len(chunk["stream"]), [chunk[field.name] for field in fields]))
    return store


def _episodes(store: Store) -> list[Array]:
    """The slots of each. Minari keeps no next_obs, so an episode ends wherever the links do."""
    order = np.argsort(store.read("stream", store.slots_in_order()), kind="stable")
    episodes = np.split(order, np.flatnonzero(store.back[order] == 0)[1:])
    return sorted(episodes, key=lambda slots: slots[-1])


def _as_minari(store: Store, slots: Array, is_choice: bool) -> dict[str, Nested]:
    """A file may hold a choice as a column."""
    schema = store.layout.schema
    obs, action = map_leaves(lambda f: store.read(f.name, slots), (schema.obs, schema.action))
    last = map_leaves(lambda field: store.read(field.name, slots[-1:]), schema.next_obs)
    terminated, truncated = store.read("terminated", slots), store.read("truncated", slots)
    truncated[-1] |= not terminated[-1]
    return {
        "observations": concatenated([obs, last]),
        "actions": action.ravel() if is_choice else action,
        "rewards": store.read("reward", slots),
        "terminations": terminated,
        "truncations": truncated,
        "infos": {},
    }
