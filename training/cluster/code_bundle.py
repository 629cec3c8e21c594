"""What a run needs of this machine: the files that its spec names, and the modules it loads."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from rlbuf.core import privacy
from rlbuf.core.digests import present_digest
from rlbuf.core.errors import InputError, Key
from rlbuf.core.notes import note
from rlbuf.envs import user_code

from ..saved.named_files import code_of, files_at, files_in, is_code, leaves, map_texts, named_files
from ..spec.sections import Mapped
from .footprint import Usage


class Sent(str):
    """In a spec on its way to a worker: the `portable` path of something that is sent along."""


def roots_of(values: Mapped) -> list[Path]:
    return [user_code.root_of(code) for code in code_of(values) if os.path.isabs(code)]


def seen_from(folder: Path, path: str) -> str:
    """A name for a path that holds when both move, and on any system."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:  # on another drive
        return path


class CodeBundle:
    """`folder` is the spec's, and `extra` is what --send names."""

    def __init__(
        self, values: Mapped, folder: Path, usage: Usage, extra: Sequence[Path] = ()
    ) -> None:
        for path in extra:
            if not os.path.exists(path):
                raise InputError(f"--send: there is no {path}.")
        self.folder, self.usage = folder, usage
        self._extra = [Path(os.path.abspath(path)) for path in extra]
        self.extra_files = [file for path in self._extra for file in files_in(path)]
        self.digests = {f: present_digest(f) for f in (*named_files(values), *self.extra_files)}
        for file in self.digests:
            privacy.inherit(file)

    @property
    def has_changed(self) -> bool:
        return any(present_digest(file) != digest for file, digest in self.digests.items())

    def fingerprint(self, values: Mapped) -> str:
        """Of the settings and the data. The same wherever the data lie, and for every seed."""

        def content(key: Key, text: str) -> object:
            if files := files_at(key, text):
                return [(file.name, self.digests[file]) for file in files]
            return seen_from(self.folder, text) if os.path.isabs(text) else text

        settings = leaves(map_texts(values | {"seed": None}, content))
        extra = [(file.name, self.digests[file]) for file in self.extra_files]
        text = json.dumps([sorted(map(repr, settings.items())), extra])
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def pack(self) -> bytes:
        files = self.usage.code | self.digests.keys()
        if unnamed := sorted(seen_from(Path.cwd(), str(file)) for file in self.usage.data - files):
            names = ", ".join(unnamed[:5]) + " and others" * (len(unnamed) > 5)
            note(f"Your code uses {names}. Only --send would send that to the workers.")
        return pack({portable(str(file)): file for file in files})

    def addressed(self, values: Mapped) -> Mapped:
        """The spec, as `settle` takes it."""

        def address(key: Key, text: str) -> str:
            path = Path(os.path.abspath(text))
            is_extra = os.path.exists(text) and any(map(path.is_relative_to, self._extra))
            if not (is_code(key) or is_extra or files_at(key, text)):
                return text
            return Sent(portable(text)) if os.path.isabs(text) else text.replace(os.sep, "/")

        addressed: Mapped = map_texts(values, address)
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


def settle(values: Mapped, cwd: str, packed: bytes, root: Path) -> tuple[Mapped, Path]:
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
    files = (path for path in folder.rglob("*") if path.is_file())
    return pack({file.relative_to(folder).as_posix(): file for file in files})


def unpack(packed: bytes, folder: Path) -> None:
    """Each file is no more readable than it was, nor than this process's own files are."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for member in archive.infolist():
            path, mode = archive.extract(member, folder), member.external_attr >> 16
            os.chmod(path, 0o600 | mode & (os.stat(path).st_mode & 0o077 | 0o100))
