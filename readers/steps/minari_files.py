"""Minari datasets."""

import contextlib
import functools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from rlbuf.buffers.files.archive import CHUNK_BYTES, writing
from rlbuf.buffers.files.file_rows import NOTES
from rlbuf.core.data import Array, Nested, State, leaves, map_leaves
from rlbuf.core.errors import FormatError, InputError
from rlbuf.core.extras import require

if TYPE_CHECKING:
    from minari.dataset.minari_storage import MinariStorage

METADATA = "metadata.json"
ARROW_PIECE = 32_768
"""pyarrow writes a table in pieces of so many rows, in the order that its threads finish them."""


def find(path: Path) -> Path | None:
    """The dataset's metadata file, given its folder, its `data` folder or a file in that."""
    for folder in (path / "data", path, path.parent)[: 2 + (path.suffix in (".json", ".hdf5"))]:
        if folder.absolute().name == "data" and os.path.isfile(folder / METADATA):
            holds = (folder / "main_data.hdf5", folder / "0")  # the second is in Arrow's format
            return folder / METADATA if any(map(os.path.exists, holds)) else None
    return None


def convert(path: Path, out: Path) -> None:
    require("minari", "minari", "a Minari dataset")
    try:
        _convert(_open(path), out)
    except InputError:
        raise
    except Exception as error:  # Minari, HDF5 and Pillow have many kinds
        problem = f"{type(error).__name__}: {error}"
        raise FormatError(f"the Minari dataset {path.parent} cannot be read: {problem}") from None


def _open(path: Path) -> "MinariStorage":
    from minari.dataset.minari_storage import MinariStorage

    metadata = json.loads(path.read_bytes())
    if metadata.get("data_format") in ("arrow", "parquet"):
        require("pyarrow", "minari", "a Minari dataset in Arrow's format")
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise FormatError(
            f"{path} does not state its spaces, and Minari would run the code that it names to "
            "find them. Add observation_space and action_space to it"
        )
    return MinariStorage.read(path.parent)


def _without_text(space: Any, name: str, left_out: list[str]) -> tuple[Any, Any]:
    """What remains of a space, if anything, and a function that takes that from its values."""
    from gymnasium import spaces

    if isinstance(space, spaces.Text):
        left_out.append(name)
        return None, None
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        # The action of a one-step episode may have been written with no axis of steps.
        return space, lambda values: np.asarray(
            [values] if np.shape(values) == space.shape else values
        )
    keys: Any = list(space) if isinstance(space, spaces.Dict) else range(len(space))
    parts = {key: _without_text(space[key], f"{name}/{key}", left_out) for key in keys}
    kept = {key: part for key, (part, _) in parts.items() if part is not None}
    if not kept:
        return None, None
    if isinstance(space, spaces.Dict):
        return spaces.Dict(kept), lambda values: {
            key: parts[key][1](part) for key, part in values.items() if key in kept
        }
    return spaces.Tuple(kept.values()), lambda values: tuple(parts[k][1](values[k]) for k in kept)


def _arrow_episodes(storage: "MinariStorage", unordered: list[int]) -> Iterator[dict[str, Nested]]:
    """Minari's own reader takes each piece of a long episode for an episode."""
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.dataset  # type: ignore[import-untyped]
    from minari.dataset._storages.arrow_storage import _decode_space

    spaces = {"observations": storage.observation_space, "actions": storage.action_space}
    is_jpeg = storage.metadata.get("jpeg_encoding", True)
    for number in range(storage.total_episodes):
        files = pyarrow.dataset.dataset(
            storage.data_path / str(number), format=storage.FORMAT,
            ignore_prefixes=["_", ".", METADATA],
        )  # fmt: skip
        table = files.to_table([*spaces, "rewards", "terminations", "truncations"])
        pieces = table.to_batches()
        whole = [piece for piece in pieces if len(piece) == ARROW_PIECE]
        if len(whole) == len(pieces) - 1:  # the short one is the episode's end
            table = pa.Table.from_batches(sorted(pieces, key=len, reverse=True))
        if len(whole) > 1:
            unordered.append(number)
        episode = {}
        for name in table.column_names:
            # Only the observations use the last row.
            column = table[name].combine_chunks()[: None if name == "observations" else -1]
            is_space = name in spaces
            episode[name] = _decode_space(spaces[name], column, is_jpeg) if is_space else column
        yield episode


def _columns(
    episode: dict[str, Nested], obs: Nested, action: Nested
) -> Iterator[tuple[str, Array]]:
    terminated, truncated = (np.array(episode[k], bool) for k in ("terminations", "truncations"))
    truncated[-1:] |= ~terminated[-1:]  # whatever its flags say, an episode ends with its last step
    return leaves({
        "obs": map_leaves(lambda leaf: leaf[:-1], obs),
        "next_obs": map_leaves(lambda leaf: leaf[1:], obs),
        "action": action,
        "reward": np.array(episode["rewards"], np.float32),
        "terminated": terminated,
        "truncated": truncated,
        "stream": np.zeros(len(terminated), np.int8),
    })  # fmt: skip


def _convert(storage: "MinariStorage", out: Path) -> None:
    """Each column goes through a file of its own, so that only one episode is ever in memory."""
    from rlbuf.agents.spaces.tree import space_leaves, space_to_json

    dataset = f"the Minari dataset {storage.data_path}"
    left_out: list[str] = []
    unordered: list[int] = []
    observations, take_obs = _without_text(storage.observation_space, "obs", left_out)
    actions, take_action = _without_text(storage.action_space, "action", left_out)
    notes: State = {"doubts": {}}
    for name, space in (("observation_space", observations), ("action_space", actions)):
        if space is None:
            raise FormatError(f"{dataset} has only text in its {name}, and rlbuf needs numbers")
        list(space_leaves(space, name))  # which refuses the other spaces of no fixed size
        notes[name] = space_to_json(space)
    if storage.FORMAT == "hdf5":
        episodes = storage.get_episodes(range(storage.total_episodes))
    else:
        episodes = _arrow_episodes(storage, unordered)
    with contextlib.ExitStack() as stack:
        columns: dict[str, tuple[IO[bytes], np.dtype[np.generic], tuple[int, ...]]] = {}
        file: IO[bytes]
        rows = 0
        for number, episode in enumerate(episodes):
            count = len(episode["rewards"])
            obs, action = take_obs(episode["observations"]), take_action(episode["actions"])
            for name, values in _columns(episode, obs, action):
                if len(values) != count:
                    raise FormatError(
                        f"episode {number} of {dataset} has {count:,} rewards, but "
                        f"{len(values):,} rows of {name}"
                    )
                if name not in columns:
                    file = stack.enter_context(tempfile.TemporaryFile(dir=out.parent))
                    columns[name] = (file, values.dtype, values.shape[1:])
                file, dtype, shape = columns[name]
                values = values.astype(dtype, casting="same_kind", copy=False)
                file.write(values.reshape(count, *shape).tobytes())
            rows += count
        if rows != storage.total_steps:
            raise FormatError(
                f"{dataset} holds {rows:,} steps, but its {METADATA} counts "
                f"{storage.total_steps:,}. Fetch it or write it again"
            )
        if not rows:
            raise FormatError(f"{dataset} holds no steps")
        if left_out:
            notes["doubts"]["text_left_out"] = f"Text is left out: {', '.join(left_out)}."
        if unordered:
            notes["doubts"]["unknown_order"] = (
                f"Minari wrote long episodes ({len(unordered):,}, from number {unordered[0]}) in "
                f"pieces of {ARROW_PIECE:,} steps, which may be out of order."
            )
        with writing(out) as writer:
            writer.state(NOTES, notes)
            for name, (file, dtype, shape) in columns.items():
                file.seek(0)
                reads = iter(functools.partial(file.read, CHUNK_BYTES), b"")
                writer.stream(name, (rows, *shape), dtype, (np.frombuffer(r, dtype) for r in reads))
                file.close()
