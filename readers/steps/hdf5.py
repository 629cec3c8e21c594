"""HDF5 files: whole arrays as D4RL has them, a group for each episode, and Tianshou's buffers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rlbuf.buffers.files.archive import CHUNK_BYTES, writing
from rlbuf.buffers.files.file_rows import NOTES
from rlbuf.buffers.files.roles import NAMES, Names, roles_given
from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError

Pieces = list[tuple[str, range]]
"""An array, as datasets and their rows."""

_IN_GROUPS = re.compile(r"(?:.*?/)?[^/\d]*(?P<number>\d+)/(?P<name>.+)")  # data/demo_3/obs/joints
_NUMBERED = re.compile(r"(?P<name>[^/]+?)_(?P<number>\d+)(?:_(?P<part>\d+))?")  # observations_3


def convert(path: Path, out: Path, names: Names) -> None:
    open(path, "rb").close()  # for the system's own words, if it cannot be read
    try:
        with h5py.File(path, locking=False) as file:
            _convert(file, out, names)
    except (OSError, KeyError, RuntimeError) as error:
        raise FormatError(f"{path} is not a readable HDF5 file ({error}). Copy it again") from None


def _convert(file: Any, out: Path, names: Names) -> None:
    shapes: dict[str, tuple[int, ...]] = {}

    def visit(name: str, part: Any) -> None:
        if isinstance(part, h5py.Dataset) and part.dtype.kind in "biuf" and part.shape is not None:
            shapes[name] = part.shape

    file.visititems(visit)
    given = roles_given(names)
    arrays: dict[str, Pieces] = {name: [(name, range((*s, 1)[0]))] for name, s in shapes.items()}
    added: dict[str, Array] = {}
    has_wrapped = False
    if "_meta" in file and "maxsize" in file.attrs:
        arrays, added["stream"], has_wrapped = _of_tianshou(file, shapes)
    elif not _action_in(arrays, given):
        episodic = _of_episodes(arrays)
        if action := _action_in(episodic, given):
            arrays = episodic
            added["episode_lengths"] = np.array([len(rows) for _, rows in arrays[action]])
    mapped = {name.partition("/")[0] for own in given.values() for name in own}
    with writing(out) as writer:
        writer.state(NOTES, {"has_wrapped": has_wrapped})
        for name, array in added.items():
            writer.array(name, array)
        for name in (name for name in arrays if name not in added):
            pieces, top = arrays[name], name.partition("/")[0]
            shape, dtype = shapes[pieces[0][0]], np.dtype(file[pieces[0][0]].dtype.name)
            if not shape and "episode_lengths" not in added:
                writer.array(name, np.array(file[name][()]))
            elif top in mapped or any(top.lower() in usual for usual in NAMES.values()):
                for other in (other for other, _ in pieces if shapes[other][1:] != shape[1:]):
                    raise FormatError(f"{other} in {file.filename} is not shaped as {pieces[0][0]}")
                count = sum(len(rows) for _, rows in pieces)
                writer.stream(name, (count, *shape[1:]), dtype, _read(file, pieces))
            else:  # only its name is needed, for messages
                writer.array(name, np.zeros(0, dtype))


def _action_in(arrays: dict[str, Pieces], given: dict[str, list[str]]) -> str | None:
    if mapped := given.get("action"):
        return next((name for name in arrays if f"{name}/".startswith(f"{mapped[0]}/")), None)
    return next((name for name in arrays if name.split("/")[0].lower() in NAMES["action"]), None)


def _of_episodes(datasets: dict[str, Pieces]) -> dict[str, Pieces]:
    """Each episode's arrays, end to end, in the order of their numbers."""
    found: dict[str, list[tuple[int, Pieces]]] = defaultdict(list)
    for path, pieces in datasets.items():
        if parts := _IN_GROUPS.fullmatch(path) or _NUMBERED.fullmatch(path):
            name = "/".join(filter(None, (parts["name"], parts.groupdict().get("part"))))
            found[name].append((int(parts["number"]), pieces))
    return {name: [p[0] for _, p in sorted(own, key=lambda e: e[0])] for name, own in found.items()}


def _of_tianshou(
    file: Any, shapes: dict[str, tuple[int, ...]]
) -> tuple[dict[str, Pieces], Array, bool]:
    """Each env has a ring of its own. Returns the arrays, the streams, and if a ring is full."""
    starts = file["_offset"][()].tolist() if "_offset" in file else [0]
    sizes = file["_lengths"][()].tolist() if "_lengths" in file else [int(file.attrs["_size"])]
    spans = []
    for start, size, last in zip(starts, sizes, file["last_index"][()].tolist(), strict=True):
        spans += [range(last + 1, start + size), range(start, last + 1)] * bool(size)
    arrays = {
        name.removeprefix("_meta/"): [(name, rows) for rows in spans]
        for name in shapes
        if name.startswith("_meta/") and spans
    }
    is_full = max(sizes) * len(sizes) >= file.attrs["maxsize"]
    return arrays, np.repeat(np.arange(len(sizes)), sizes), bool(is_full)


def _read(file: Any, pieces: Pieces) -> Iterator[Array]:
    for name, rows in pieces:
        dataset = file[name]
        step = max(1, CHUNK_BYTES * len(rows) // max(dataset.nbytes, 1))
        for start in rows[::step]:
            yield dataset[start : min(start + step, rows.stop)] if dataset.shape else dataset[()]
