"""What a run needs of this machine: the files that its spec names, and the modules it loads."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from rlbuf.core import privacy
from rlbuf.core.digests import present_digest
from rlbuf.core.errors import InputError, Key
from rlbuf.core.notes import note
from rlbuf.envs import user_code

from ..saved.named_files import code_of, files_at, files_in, is_code, map_texts, named_files
from ..saved.places import leaves
from ..spec.sections import Mapped
from .footprint import Usage

Values: TypeAlias = Mapped
"""A resolved spec."""


class Sent(str):
    """In a spec on its way to a worker: the `portable` path of something that is sent along."""


def roots_of(values: Values) -> list[Path]:
    return [user_code.root_of(code) for code in code_of(values) if os.path.isabs(code)]


def seen_from(folder: Path, path: str) -> str:
    """A name for a path that holds when both move, and on any system."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:  # on another drive
        return path


@dataclass(frozen=True, eq=False)
class CodeBundle:
    folder: Path
    """The spec's."""
    usage: Usage
    extra: tuple[Path, ...]
    digests: dict[Path, str | None]
    """Of the data that the spec and `extra` name."""

    @classmethod
    def of(
        cls, values: Values, folder: Path, usage: Usage, extra: Sequence[Path] = ()
    ) -> "CodeBundle":
        for path in extra:
            if not os.path.exists(path):
                raise InputError(f"--send: there is no {path}.")
        whole = tuple(Path(os.path.abspath(path)) for path in extra)
        files = [*named_files(values), *(file for path in whole for file in files_in(path))]
        for file in files:
            privacy.inherit(file)
        return cls(folder, usage, whole, {file: present_digest(file) for file in files})

    @property
    def has_changed(self) -> bool:
        return any(present_digest(file) != digest for file, digest in self.digests.items())

    def fingerprint(self, values: Values) -> str:
        """Of the settings and the data. The same wherever the data lie, and for every seed."""

        def content(key: Key, text: str) -> object:
            if files := files_at(key, text):
                return [(file.name, self.digests[file]) for file in files]
            return seen_from(self.folder, text) if os.path.isabs(text) else text

        settings = leaves(map_texts(values | {"seed": None}, content))
        extra = [(file.name, self.digests[file]) for path in self.extra for file in files_in(path)]
        text = json.dumps([sorted(map(repr, settings)), extra])
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def pack(self) -> bytes:
        files = self.usage.code | self.digests.keys()
        if unnamed := sorted(seen_from(Path.cwd(), str(file)) for file in self.usage.data - files):
            names = ", ".join(unnamed[:5]) + " and others" * (len(unnamed) > 5)
            note(f"Your code uses {names}. Only --send would send that to the workers.")
        return pack({portable(str(file)): file for file in files})

    def addressed(self, values: Values) -> Values:
        """The spec, as `settle` takes it."""

        def address(key: Key, text: str) -> str:
            path = Path(os.path.abspath(text))
            is_extra = os.path.exists(text) and any(map(path.is_relative_to, self.extra))
            if not (is_code(key) or is_extra or files_at(key, text)):
                return text
            return Sent(portable(text)) if os.path.isabs(text) else text.replace(os.sep, "/")

        addressed: Values = map_texts(values, address)
        return addressed


def portable(path: str) -> str:
    """An absolute path, as any system can hold it beneath a folder. A drive becomes a folder."""
    drive = "" if path.startswith("/") else PureWindowsPath(path).drive
    if not drive:
        return path
    folder = drive.replace(":", "").replace("?", "").strip("\\/")
    return f"/{folder}{path[len(drive) :]}".replace("\\", "/")


def mirrored(path: str, root: Path) -> str:
    """Where a `portable` path lies under the receiver's `root`."""
    return str(root) + path.replace("/", os.sep)


def settle(values: Values, cwd: str, packed: bytes, root: Path) -> tuple[Values, Path]:
    """Unpack a bundle. Returns the spec that uses it, and the folder to work in."""
    unpack(packed, root)
    values = map_texts(values, lambda _, t: mirrored(t, root) if isinstance(t, Sent) else t)
    folder = Path(mirrored(cwd, root))
    folder.mkdir(parents=True, exist_ok=True)
    return values, folder


def pack(files: Mapping[str, Path]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", strict_timestamps=False) as archive:
        for name, file in files.items():
            archive.write(file, name)
    return stream.getvalue()


def pack_folder(folder: Path) -> bytes:
    files: Iterable[Path] = filter(os.path.isfile, folder.rglob("*"))
    return pack({file.relative_to(folder).as_posix(): file for file in files})


def unpack(packed: bytes, folder: Path) -> None:
    """Each file is no more readable than it was, nor than this process's own files are."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for member in archive.infolist():
            path, mode = archive.extract(member, folder), member.external_attr >> 16
            os.chmod(path, 0o600 | mode & (os.stat(path).st_mode & 0o077 | 0o100))
