"""Reading and writing .npz files a piece at a time, with nothing pickled and no header trusted."""

import contextlib
import io
import json
import math
import mmap
import os
import secrets
import struct
import time
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from rlbuf.core.data import Array, State
from rlbuf.core.errors import FormatError

from ..storage.memory import format_bytes, total_memory

CHUNK_BYTES = 1 << 23
MAX_MEMBERS = 10_000
MAX_JSON_BYTES = 1 << 26
MAX_INFLATION = 1100  # deflate cannot shrink data by more than about 1,032 times
_READER_SECONDS = (0.01, 0.05, 0.2, 0.5, 1, 2, 4)

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError,
    OverflowError, SyntaxError, TypeError, OSError, struct.error, tokenize.TokenError,
)  # fmt: skip


def withheld_by(path: Path) -> int:
    """The permission bits of those who cannot read this file, if it is there."""
    mode = path.stat().st_mode if os.path.exists(path) else 0o777
    return (0 if mode & 0o040 else 0o070) | (0 if mode & 0o004 else 0o007)


def move_onto(source: Path, target: Path) -> None:
    """Takes the place of a file or an empty folder, and is no more readable than that was.

    Windows renames nothing onto a folder or an open file, so this waits for a file's readers.
    """
    if withheld := withheld_by(target):
        with contextlib.suppress(OSError):  # not every disk has modes
            source.chmod(source.stat().st_mode & 0o7777 & ~withheld)
    if source.is_dir() and target.is_dir():
        target.rmdir()
    for pause in _READER_SECONDS:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    os.replace(source, target)


@contextlib.contextmanager
def replacing(path: Path, withheld: int = 0) -> Iterator[IO[bytes]]:
    """Write a file that takes the place of `path` in one step, once it is whole and on disk.

    It lacks the `withheld` permission bits, and is no more readable than the file it replaces.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    mode = 0o666 & ~(withheld | withheld_by(path))
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move_onto(partial, path)
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


class Writer:
    """Uncompressed members with fixed dates, so that equal contents give equal files."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def stream(
        self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], chunks: Iterable[Array]
    ) -> None:
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        with self._archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
            npy.write_array_header_1_0(member, header)
            for chunk in chunks:
                member.write(np.ascontiguousarray(chunk, dtype).reshape(-1).view(np.uint8).data)

    def array(self, name: str, array: Array) -> None:
        if array.dtype.hasobject:
            raise ValueError(f"{name} holds Python objects, which cannot be saved")
        self.stream(name, array.shape, array.dtype, [array])

    def state(self, name: str, state: State) -> None:
        """JSON in the member `name`, with each array as a member of its own beneath it."""

        def extract(value: object, path: str) -> object:
            if isinstance(value, np.ndarray):
                self.array(path, value)
                return {"$array": path}
            if isinstance(value, dict):
                return {key: extract(part, f"{path}/{key}") for key, part in value.items()}
            if isinstance(value, list | tuple):
                return [extract(part, f"{path}/{index}") for index, part in enumerate(value)]
            return value.item() if isinstance(value, np.generic) else value

        self.array(name, np.array(json.dumps(extract(state, name))))


@contextlib.contextmanager
def writing(path: Path, withheld: int = 0) -> Iterator[Writer]:
    with replacing(path, withheld) as file, zipfile.ZipFile(file, "w") as archive:
        yield Writer(archive)


def rows_at(chunks: Iterable[Array], wanted: Array) -> Array:
    """`wanted` is sorted. No chunk after the last of them is read."""
    parts, start = [], 0
    for chunk in chunks:
        first, stop = wanted.searchsorted([start, start + len(chunk)])
        parts.append(chunk[wanted[first:stop] - start])
        start += len(chunk)
        if stop == len(wanted):
            break
    return np.concatenate(parts)


@dataclass(frozen=True)
class Member:
    info: zipfile.ZipInfo
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    fortran: bool
    header_bytes: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class StandIn:
    """A scratch file that was converted from the user's, which is the one that messages name."""

    file: Path
    name: str

    def __fspath__(self) -> str:
        return str(self.file)

    def __str__(self) -> str:
        return self.name


class Archive(contextlib.AbstractContextManager["Archive"]):
    """An open .npz. Reading a member to its end verifies its checksum."""

    def __init__(self, path: Path | StandIn) -> None:
        self.path = path
        self.members: dict[str, Member] = {}
        with contextlib.ExitStack() as on_failure:
            self._file = on_failure.enter_context(open(path, "rb"))
            start = self._file.read(6)
            if not start.startswith(b"PK"):
                kind = "a single array (.npy)" if start == npy.MAGIC_PREFIX else "not an .npz file"
                raise FormatError(f"{path} is {kind if start else 'empty'}, so it is not a buffer")
            with self._reading("its table of contents"):
                self._zip = zipfile.ZipFile(self._file)
            if len(self._zip.infolist()) > MAX_MEMBERS:
                raise FormatError(f"{path} has more than the limit of {MAX_MEMBERS:,} arrays")
            for info in self._zip.infolist():
                if info.filename.endswith(".npy"):
                    self.members[info.filename.removesuffix(".npy")] = self._describe(info)
            on_failure.pop_all()

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def damaged(self, reason: object) -> FormatError:
        return FormatError(f"{self.path} is damaged: {reason}. Restore it from a copy.")

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except FormatError:
            raise
        except _DAMAGE as error:
            raise self.damaged(f"{what} cannot be read ({error})") from None

    def _describe(self, info: zipfile.ZipInfo) -> Member:
        name = info.filename.removesuffix(".npy")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.damaged(f"{name} is compressed in a way that numpy does not use")
        with self._reading(name), self._zip.open(info) as member, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            head = io.BytesIO(member.read(16384))
            first = npy.read_magic(head) == (1, 0)
            read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(head)
        described = Member(info, shape, dtype, fortran, head.tell())
        inflation = MAX_INFLATION if info.compress_type else 1
        room = min(info.compress_size, os.fstat(self._file.fileno()).st_size) * inflation
        fits = described.header_bytes + described.nbytes == info.file_size <= room
        if not dtype.hasobject and (not fits or min(shape, default=0) < 0):
            raise self.damaged(f"{name} declares the shape {shape}, which its size cannot hold")
        return described

    def member(self, name: str) -> Member:
        if name not in self.members:
            raise self.damaged(f"it has no {name}")
        if self.members[name].dtype.hasobject:
            raise FormatError(
                f"{name} in {self.path} holds pickled Python objects, which rlbuf never loads. "
                f"If you trust the file, convert it in Python:\n\n{self._conversion()}\n\n"
                "Then give rlbuf the new file"
            )
        return self.members[name]

    def _conversion(self) -> str:
        """For a dict of arrays, as cpprb saves; for a list of rows; and for a list of episodes."""
        old = Path(self.path).absolute()
        pickled = {name: part.shape for name, part in self.members.items() if part.dtype.hasobject}
        lines = ["import numpy as np", f"saved = dict(np.load({str(old)!r}, allow_pickle=True))"]
        if pickled.get("data") == ():
            lines, pickled = [*lines, "plain = saved['data'].item()"], {}
        else:
            lines.append("plain = {name: x for name, x in saved.items() if x.dtype != object}")
        for name in (name for name in pickled if not name.lower().startswith("info")):
            own = f"saved[{name!r}]"
            if not pickled[name]:
                lines.append(f"plain |= {{{name + '/'!r} + k: x for k, x in {own}.item().items()}}")
                continue
            lines.append(f"rows = len({{np.shape(x) for x in {own}}}) == 1")
            lines.append(
                f"plain[{name!r}] = (np.array if rows else np.concatenate)({own}.tolist())"
            )
            if name.lower().startswith("act"):
                lines.append(f"plain |= {{}} if rows else {{'lengths': [len(x) for x in {own}]}}")
        lines.append(f"np.savez({str(old.with_name(f'{old.stem}-plain.npz'))!r}, **plain)")
        return "\n".join(f"    {line}" for line in lines)

    def _pieces(self, name: str, shapes: Iterable[tuple[int, ...]]) -> Iterator[Array]:
        """The member's bytes from its start, as arrays of these shapes."""
        member = self.member(name)
        with self._reading(name), self._zip.open(member.info) as stream:
            stream.read(member.header_bytes)
            for shape in shapes:
                nbytes = math.prod(shape) * member.dtype.itemsize
                if nbytes > 2**20 and nbytes > total_memory():  # which costs more than a small read
                    needs = f"{name} in {self.path} needs {format_bytes(nbytes)}"
                    raise FormatError(f"{needs}, more than this machine has")
                raw = np.empty(nbytes, np.uint8)
                for start in range(0, nbytes, CHUNK_BYTES):
                    part = raw[start : start + CHUNK_BYTES]
                    part[:] = np.frombuffer(stream.read(len(part)), np.uint8, len(part))
                yield np.ndarray(shape, member.dtype, raw)

    def read(self, name: str) -> Array:
        member = self.member(name)
        (array,) = self._pieces(name, [member.shape[::-1] if member.fortran else member.shape])
        return array.T if member.fortran else array

    def chunks(self, name: str, rows: int | None = None) -> Iterator[Array]:
        """The member, `rows` at a time along its first axis."""
        member = self.member(name)
        total = member.shape[0]
        rows = rows or max(1, CHUNK_BYTES * total // max(member.nbytes, 1))
        starts = range(0, total, rows)
        if member.fortran:
            return iter(np.split(self.read(name), starts)[1:])
        return self._pieces(name, ((min(rows, total - at), *member.shape[1:]) for at in starts))

    def take(self, name: str, rows: Array) -> Array:
        """Chosen rows of an uncompressed member, read from the disk. No checksum is verified."""
        member = self.member(name)
        if member.info.compress_type or member.fortran:
            wanted, places = np.unique(rows, return_inverse=True)
            return rows_at(self.chunks(name), wanted)[places]
        with self._reading(name):
            pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            local_bytes = 30 + sum(struct.unpack_from("<HH", pages, member.info.header_offset + 26))
            start = member.info.header_offset + local_bytes + member.header_bytes
            return np.ndarray(member.shape, member.dtype, pages, start)[rows]

    def json(self, name: str, hook: Callable[[State], object] | None = None) -> Any:
        member = self.member(name)
        if member.dtype.kind != "U" or member.shape or member.nbytes > MAX_JSON_BYTES:
            raise self.damaged(f"{name} is not a short text")
        with self._reading(name):
            return json.loads(self.read(name).tobytes().decode("utf-32-le"), object_hook=hook)

    def state(self, name: str) -> Any:
        """The inverse of `Writer.state`."""
        return self.json(name, lambda x: self.read(x["$array"]) if set(x) == {"$array"} else x)
