"""Reading a Minari dataset, as a scratch .npz that the rest of rlbuf can take."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.buffers import FormatError
from rlbuf.buffers.data import Array, leaves, map_leaves
from rlbuf.buffers.files.archive import CHUNK_BYTES, writing
from rlbuf.buffers.files.opening import NOTES

from ..extras import require

METADATA = "metadata.json"


def find(path: Path) -> Path | None:
    """The dataset's metadata file, given its folder, its `data` folder or a file in that."""
    for folder in (path / "data", path, path.parent)[: 2 + (path.suffix in (".json", ".hdf5"))]:
        if folder.absolute().name == "data" and os.path.isfile(folder / METADATA):
            holds = (folder / "main_data.hdf5", folder / "0")  # the second is in Arrow's format
            return folder / METADATA if any(map(os.path.exists, holds)) else None
    return None


@contextlib.contextmanager
def as_npz(path: Path) -> Iterator[Path]:
    """Any other file is passed through."""
    if path.name != METADATA:
        yield path
        return
    require("minari", "minari", "a Minari dataset")
    with tempfile.TemporaryDirectory() as folder:
        try:
            _convert(_open(path), Path(folder))
        except FormatError:
            raise
        except Exception as error:  # Minari, HDF5 and Pillow have many kinds
            problem = f"{type(error).__name__}: {error}"
            raise FormatError(
                f"the Minari dataset {path.parent} cannot be read: {problem}"
            ) from None
        converted = Path(folder, "rows.npz")
        try:
            yield converted
        except FormatError as error:
            raise FormatError(str(error).replace(str(converted), str(path.parent))) from None


def _open(path: Path) -> Any:
    from minari.dataset.minari_storage import MinariStorage

    if not {"observation_space", "action_space"} <= json.loads(path.read_bytes()).keys():
        raise FormatError(
            f"{path} does not state its spaces, and Minari would run the code that it names to "
            "find them. Add observation_space and action_space to it"
        )
    return MinariStorage.read(path.parent)


def _columns(episode: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    terminated, truncated = (np.array(episode[k], bool) for k in ("terminations", "truncations"))
    truncated[-1:] |= ~terminated[-1:]  # whatever its flags say, an episode ends with its last step
    obs = episode["observations"]
    return leaves({
        "obs": map_leaves(lambda leaf: leaf[:-1], obs),
        "next_obs": map_leaves(lambda leaf: leaf[1:], obs),
        "action": episode["actions"],
        "reward": episode["rewards"].astype(np.float32),
        "terminated": terminated,
        "truncated": truncated,
        "stream": np.zeros(len(terminated), np.int8),
    })  # fmt: skip


def _convert(storage: Any, folder: Path) -> None:
    """Each column goes through a file of its own, so that only one episode is ever in memory."""
    from rlbuf.agents.spaces.tree import space_leaves, space_to_json

    spaces = {name: getattr(storage, name) for name in ("observation_space", "action_space")}
    for name, space in spaces.items():
        list(space_leaves(space, name))  # which refuses text
    with contextlib.ExitStack() as stack:
        columns: dict[str, tuple[Any, np.dtype[Any], tuple[int, ...]]] = {}
        rows = 0
        for episode in storage.get_episodes(range(storage.total_episodes)):
            count = len(episode["rewards"])
            for name, values in _columns(episode):
                if name not in columns:
                    file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                    columns[name] = (file, values.dtype, values.shape[1:])
                file, dtype, shape = columns[name]
                file.write(np.asarray(values, dtype).reshape(count, *shape).tobytes())
            rows += count
        if not rows:
            raise FormatError(f"the Minari dataset {storage.data_path} holds no steps")
        with writing(folder / "rows.npz") as writer:
            writer.state(NOTES, {name: space_to_json(space) for name, space in spaces.items()})
            for name, (file, dtype, shape) in columns.items():
                writer.stream(name, (rows, *shape), dtype, _pieces(file, dtype))
                file.close()


def _pieces(file: Any, dtype: np.dtype[Any]) -> Iterator[Array]:
    file.seek(0)
    while piece := file.read(CHUNK_BYTES):
        yield np.frombuffer(piece, dtype)
