"""What a process really loaded: its modules, and the files that the user's code opened."""

import contextlib
import functools
import importlib.machinery
import os
import re
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from rlbuf.core.digests import Version, version_of
from rlbuf.envs import user_code

from ..saved.directory import COMPARISON, METRICS

_OURS = ("rlbuf", "rlbuf_cli")
_STANDARD = tuple(os.path.join(sysconfig.get_path(n), "") for n in ("stdlib", "platstdlib"))
_QUOTED_FILE = re.compile(r"""["']([\w ./-]+\.(?!py["']|log["'])[A-Za-z]\w{0,7})["']""")
_COMPILED = (".pyc", ".nbi", ".nbc")  # Python's and numba's caches
_listening: list["Footprint"] = []


def is_installed(file: str) -> bool:
    return f"site-packages{os.sep}" in file or f"dist-packages{os.sep}" in file


def _is_standard(file: str) -> bool:
    return file.startswith("<") or (file.startswith(_STANDARD) and not is_installed(file))


def places_of(top: str, path: Sequence[str]) -> list[str]:
    """Where a top-level module or package lies on this import path. Nothing is imported."""
    for finder in sys.meta_path:
        is_ordinary = finder is importlib.machinery.PathFinder
        with contextlib.suppress(ImportError, ValueError, AttributeError):
            if found := finder.find_spec(top, list(path) if is_ordinary else None):
                places = found.submodule_search_locations or filter(None, [found.origin])
                return list(map(os.path.abspath, places))
    return []


def _is_users_call(frame: FrameType | None) -> bool:
    """Whether the user's code is behind it, and not ours or a library's start-up."""
    while frame is not None:
        file, top = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        if top in _OURS or (is_installed(file) and frame.f_code.co_name == "<module>"):
            return False
        if not (is_installed(file) or _is_standard(file)):
            return True
        frame = frame.f_back
    return False


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("exec", "open") or not _listening:
        return
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        file = os.fsdecode(arguments[0].co_filename if event == "exec" else arguments[0])
        for footprint in _listening:
            if event == "exec":
                footprint.touch(file, footprint.executed)
            elif arguments[2] & (os.O_WRONLY | os.O_RDWR):
                footprint.written.add(os.path.abspath(file))
            elif not file.endswith(_COMPILED) and _is_users_call(sys._getframe(1)):
                footprint.touch(file, footprint.opened)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)  # which cannot be taken off again


def _mentioned_in(source: str) -> Iterator[Path]:
    """Compiled libraries open files unseen, so those that the code quotes count as opened."""
    folder = Path(source).parent
    with contextlib.suppress(OSError):
        names = set(_QUOTED_FILE.findall(Path(source).read_text("utf-8", "replace")))
        folders = [Path.cwd(), folder, *filter(Path.is_dir, folder.iterdir())] if names else []
        for place in folders:
            if not any(os.path.exists(place / mark) for mark in (METRICS, COMPARISON)):
                yield from (place / name for name in names)


@dataclass(frozen=True)
class Usage:
    """The user's share of a footprint."""

    code: frozenset[Path]
    """The modules that are not installed."""
    data: frozenset[Path]
    places: dict[str, list[str]]
    """Where the top-level ones among those modules lie."""
    elsewhere: frozenset[Path] = frozenset()
    """The user's modules that came from the import path, which a worker must have too."""


class Footprint:
    """Made before any of the user's code is loaded. It listens until it is closed."""

    def __init__(self) -> None:
        self.path = [folder for folder in sys.path if folder not in user_code.added_folders]
        self.executed: dict[str, Version] = {}
        self.opened: dict[str, Version] = {}
        self.written: set[str] = set()
        self._began, self._searched = time.time_ns(), set[str]()
        self._places = functools.cache(lambda top: places_of(top, self.path))
        _listen()
        _listening.append(self)

    def close(self) -> None:
        if self in _listening:
            _listening.remove(self)

    def touch(self, file: str, files: dict[str, Version]) -> None:
        """Data that appeared since the start are the work's own products."""
        file = os.path.abspath(file)
        if file not in files and os.path.isfile(file) and not _is_standard(file):
            version = version_of(file)
            is_product = self._began < version.modified <= time.time_ns()
            if files is self.executed or not (is_product or file.startswith(("/proc/", "/sys/"))):
                files[file] = version

    def modules(self) -> dict[str, str]:
        """Each file of code outside the standard library, and its top-level name if it has one."""
        found = dict.fromkeys(self.executed, "")
        for module in list(sys.modules.values()):
            spec = getattr(module, "__dict__", {}).get("__spec__")
            if isinstance(spec, importlib.machinery.ModuleSpec) and spec.has_location:
                found[os.path.abspath(str(spec.origin))] = spec.name.partition(".")[0]
        return {file: top for file, top in found.items() if not _is_standard(file)}

    def place_of(self, file: str, top: str) -> str | None:
        """That of its package, if that can be imported with no help from the user's code."""
        places = self._places(top) if top else ()
        return next((p for p in places if file == p or file.startswith(p + os.sep)), None)

    def _users_modules(self) -> dict[str, str]:
        modules = self.modules().items()
        return {file: top for file, top in modules if not (top in _OURS or is_installed(file))}

    def data(self) -> dict[str, Version]:
        for source in self._users_modules().keys() & (self.executed.keys() - self._searched):
            self._searched.add(source)
            for file in _mentioned_in(source) if source.endswith(".py") else ():
                self.touch(str(file), self.opened)
        return {file: seen for file, seen in list(self.opened.items()) if file not in self.written}

    def usage(self, roots: Sequence[Path]) -> Usage:
        """`roots` are the folders from which the spec's code is imported."""
        code = {
            file: top
            for file, top in self._users_modules().items()
            if any(map(Path(file).is_relative_to, roots))
            or (file in self.executed and self.place_of(file, top) is None)
        }
        places = {top: places_of(top, sys.path) for top in filter(None, set(code.values()))}
        others = (self._users_modules().keys() & self.executed.keys()) - code.keys()
        sent, data, rest = (frozenset(map(Path, files)) for files in (code, self.data(), others))
        return Usage(sent, data, places, rest)
