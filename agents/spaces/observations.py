"""Raw observations to network inputs: flattened, one-hot where discrete, and normalised."""

import copy
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlbuf.core.data import MASK, OBSERVATION, Array, Nested, kernel
from rlbuf.core.data.calls import Calls
from rlbuf.core.errors import SpaceError

from .moments import Moments
from .tree import Path, Space, assemble, categories, path_name, pick, space_leaves

Reading = Literal["auto", "mlp", "cnn", "planes", "own"]
"""`planes` is `cnn` with the last two axes always the grid's. `own` is for a user's encoder."""
Channels = Literal["auto", "first", "last", "short_last"]

MIN_IMAGE_SIDE = 16
MAX_ONE_HOT = 100_000
_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class Part:
    """A leaf of the space, and its columns in the flat vector."""

    path: Path
    columns: slice
    scale: float = 1.0
    counts: Array | None = None  # for one-hot leaves, with `starts` and `offsets`
    starts: Any = None
    offsets: Any = None
    table: Array | None = None  # for ids: a vector for each


@dataclass(frozen=True)
class Image:
    path: Path
    shape: tuple[int, int, int]
    channels_last: bool
    peak: float
    """What a network divides it by: a uint8 image's upper bound, and 1 for any other."""

    def of(self, obs: Nested) -> Array:
        array = pick(obs, self.path)
        array = np.moveaxis(array, -1, -3) if self.channels_last else array
        dtype = np.uint8 if array.dtype == np.uint8 else np.float32
        return np.ascontiguousarray(array, dtype).reshape(len(array), *self.shape)


def _has_channels_last(shape: tuple[int, ...], channels: Channels) -> bool:
    """Channels are the shortest axis; or else, of a grid that is square, the odd one out."""
    if len(shape) < 3 or channels in ("first", "last"):
        return len(shape) > 2 and channels == "last"
    return shape[-1] < min(shape[-3:-1]) or (channels == "auto" and shape[-3] == shape[-2])


def _as_image(path: Path, space: Any, encoder: Reading, channels: Channels) -> Image | None:
    """Leading axes, such as a frame stack's, count as channels too."""
    shape = space.shape
    if encoder in ("mlp", "own") or not isinstance(space, spaces.Box) or not 2 <= len(shape) <= 4:
        return None
    channels_last = encoder != "planes" and _has_channels_last(shape, channels)
    height, width = shape[-3:-1] if channels_last else shape[-2:]
    if encoder == "auto" and (space.dtype != np.uint8 or min(height, width) < MIN_IMAGE_SIDE):
        return None
    peak = float(space.high.max(initial=1)) if space.dtype == np.uint8 else 1.0
    return Image(path, (math.prod(shape) // (height * width), height, width), channels_last, peak)


def _listed(keys: Sequence[str], names: Collection[str]) -> Iterator[str]:
    """The names that lie at or beneath the keys of `env.normalize`."""
    for key in keys:
        spellings = (f"{key}/", f"{key.removeprefix('obs/')}/", f"{key.replace('.', '/')}/")
        if not (chosen := [name for name in names if f"{name}/".startswith(spellings)]):
            known = ", ".join(filter(None, names))
            cure = f"Choose from: {known}." if known else "Use normalize: true."
            problem = f"normalize lists {key!r}, which is no numeric vector here. {cure}"
            raise SpaceError(problem, ("env", "normalize"))
        yield from chosen


@kernel
def _one_hot(values: Array, starts: Array, counts: Array, out: Array) -> None:
    for row in range(len(out)):
        place = 0
        for column in range(len(counts)):
            if not 0 <= values[row, column] - starts[column] < counts[column]:
                raise ValueError("an observation is outside its space")
            for at in range(counts[column]):
                out[row, place + at] = at == values[row, column] - starts[column]
            place += counts[column]


class Observations:
    """`encode` gives float32 (rows, `size`); with images, a tuple of that and each image.

    For an encoder of the user's own, it gives an empty vector and the whole observation.
    """

    def __init__(
        self,
        space: Space,
        normalize: bool | Sequence[str] = False,
        encoder: Reading = "auto",
        lookups: Mapping[str, Array] | None = None,
        channels: Channels = "auto",
        has_mask: bool = False,
    ) -> None:
        """`lookups` has a table for each part that holds ids, by path. One id becomes its vector; a
        list, oldest first, becomes the means of its older and of its newer half."""
        self.space = space
        self.lookups = lookups or {}
        self.size = 0
        self.parts: list[Part] = []
        self.images: list[Image] = []
        self.guesses: list[str] = []
        """What was assumed about images whose shapes do not tell where their channels are."""
        self.has_mask, self.is_whole = has_mask, encoder == "own"
        self.seen_space = space
        """The space without the mask."""
        self.root: Path = ()
        if has_mask:
            rest = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
            if MASK not in rest:
                raise SpaceError(f"the observations have no {MASK}", ("env", "action_mask"))
            self.mask_shape = rest.pop(MASK).shape or (1,)
            self.root = (OBSERVATION,) if list(rest) == [OBSERVATION] else ()
            self.seen_space = pick(spaces.Dict(rest), self.root)
        for path, leaf in space_leaves(self.seen_space, "the observation", self.root):
            if image := _as_image(path, leaf, encoder, channels):
                self.images.append(image)
                a, b, c = (0, *leaf.shape)[-3:]
                if channels == "auto" and encoder != "planes" and c >= min(a, b) and a >= min(b, c):
                    where = "last" if image.channels_last else "first"
                    self.guesses.append(
                        f"Took {path_name('the observation', path)}, {leaf.shape}, to have its "
                        f"channels {where}."
                    )
            else:
                self.parts.append(self._place(path, leaf))
                self.size = self.parts[-1].columns.stop
        if encoder == "cnn" and not self.images:
            raise SpaceError("encoder: cnn needs a Box of 2 to 4 axes in the observation")
        if not self.size and not self.images and not (self.is_whole and self.parts):
            raise SpaceError("the observation space is empty")
        self.moments = Moments(self._active(normalize)) if normalize else None
        self._is_plain = any(not x.path and x.counts is None and x.scale == 1 for x in self.parts)

    @property
    def is_vector(self) -> bool:
        """Whether `encode` gives one array."""
        return not (self.images or self.is_whole)

    def example(self) -> Nested:
        """A batch of one raw observation, always the same."""
        space = copy.deepcopy(self.space)
        space.seed(0)
        parts = (np.array([leaf.sample()], leaf.dtype) for _, leaf in space_leaves(space, ""))
        return assemble(space, parts)

    def mask(self, obs: Nested) -> Array:
        """Which actions are allowed. Of a stack of frames, the newest one says."""
        flags: Array = obs[MASK] != 0
        return flags[..., -1, :] if len(self.mask_shape) > 1 else flags

    def _place(self, path: Path, leaf: Any) -> Part:
        table = self.lookups.get("/".join(map(str, path)))
        if table is not None and not self.is_whole:
            width = table.shape[1] * min(math.prod(leaf.shape), 2)
            return Part(path, slice(self.size, self.size + width), table=table)
        if isinstance(leaf, spaces.Box | spaces.MultiBinary):
            is_bytes = leaf.dtype == np.uint8 and np.all(getattr(leaf, "high", 1) == 255)
            columns = slice(self.size, self.size + math.prod(leaf.shape))
            return Part(path, columns, 1 / 255 if is_bytes else 1.0)
        counts, starts = categories(leaf)
        if self.is_whole:  # the user's encoder gets the numbers themselves
            return Part(path, slice(self.size, self.size), counts=counts[:0])
        if counts.sum(dtype=float) > MAX_ONE_HOT:
            raise SpaceError(
                f"{path_name('the observation', path)} has {counts.sum(dtype=float):,.0f} "
                f"categories, too many to encode one-hot (the limit is {MAX_ONE_HOT:,}). "
                "Give the agent features of them instead."
            )
        columns = slice(self.size, self.size + int(counts.sum()))
        return Part(path, columns, 1.0, counts, starts, self.size + np.cumsum(counts) - counts)

    def _active(self, normalize: bool | Sequence[str]) -> Array:
        numeric = {"/".join(map(str, x.path)): x.columns for x in self.parts if x.counts is None}
        active = np.zeros(self.size, bool)
        for name in numeric if isinstance(normalize, bool) else _listed(normalize, numeric):
            active[numeric[name]] = True
        return active

    def _vector(self, obs: Nested) -> Array:
        if self._is_plain:
            flat: Array = obs if obs.ndim == 2 else obs.reshape(len(obs), self.size)
            return flat
        rows = len(pick(obs, (self.parts or self.images)[0].path))
        vector = np.zeros((rows, self.size), np.float64 if self.moments else np.float32)
        for part in self.parts:
            values = pick(obs, part.path).reshape(rows, -1)
            if part.table is not None:
                halves = np.array_split(values, min(values.shape[1], 2), axis=1)
                vector[:, part.columns] = np.hstack([part.table[ids].mean(1) for ids in halves])
            elif part.counts is None:
                vector[:, part.columns] = values if part.scale == 1 else values * part.scale
            elif not self.is_whole:
                indices = values.astype(np.int64) - part.starts
                if (outside := (indices < 0) | (indices >= part.counts)).any():
                    name = path_name("the observation", part.path)
                    raise SpaceError(f"{name} is {values[outside][0]}, which is outside its space")
                vector[np.arange(rows)[:, None], indices + part.offsets] = 1
        return vector

    def absorb(self, obs: Nested) -> None:
        """Add a batch of observations to the running statistics, if those are kept."""
        if self.moments is not None:
            self.moments.absorb(self._vector(obs))

    def encode(self, obs: Nested) -> Nested:
        if self.is_whole:
            return self._whole(obs)
        if self._is_plain and self.moments is None and obs.dtype is _FLOAT32 and obs.ndim == 2:
            return obs
        vector, moments = self._vector(obs), self.moments
        vector = moments.standardize(vector) if moments else vector.astype(np.float32, copy=False)
        return (vector, *(image.of(obs) for image in self.images)) if self.images else vector

    @property
    def can_bind(self) -> bool:
        is_plain = all(part.table is None and part.scale == 1 for part in self.parts)
        return is_plain and self.is_vector and type(self) is Observations

    def bind(self, calls: Calls, obs: Nested, out: Array, absorbs: bool = False) -> None:
        """`encode`, from these arrays into that one."""
        vector = np.zeros(out.shape) if self.moments else out
        for part in self.parts:
            values, own = pick(obs, part.path).reshape(len(out), -1), vector[:, part.columns]
            if part.counts is None:
                calls.copy(own, values)
            else:
                calls.add(_one_hot, values, np.int64(part.starts), np.int64(part.counts), own)
        if self.moments:
            self.moments.bind(calls, vector, out, absorbs)

    def _whole(self, obs: Nested) -> Nested:
        """Each part as it is, unless it is one of those that are normalised."""
        moments, parts = self.moments, []
        scores = moments.standardize(self._vector(obs)) if moments else np.empty(0)
        for part in self.parts:
            values = pick(obs, part.path)
            if moments and moments.active[part.columns].any():
                values = scores[:, part.columns].reshape(values.shape)
            parts.append(values.astype(np.float32 if part.counts is None else np.int64))
        return np.zeros((len(values), 0), np.float32), assemble(self.seen_space, iter(parts))
