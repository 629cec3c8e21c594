"""The user's files that a resolved spec needs: to notice their changes, and to send them away.

The source is read, and not run, so imports inside functions and entry points in strings count too.
A study's folders are named after `fingerprint`: whatever changes it orphans their runs.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from ..digests import digest_of
from ..errors import InputError
from ..spec.sections import Mapped

Values: TypeAlias = Mapped
"""A resolved spec."""

_ROOT_MARK = f"{os.sep}.{os.sep}"  # as `user_code.locate` writes it
_NOT_SOURCE = ("pyvenv.cfg", "metrics.jsonl", "comparison.json")  # folders that hold one


def map_paths(value: Any, change: Callable[[str], str]) -> Any:
    """A copy in which every absolute path has been changed."""
    if isinstance(value, dict):
        return {key: map_paths(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [map_paths(part, change) for part in value]
    return change(value) if isinstance(value, str) and os.path.isabs(value) else value


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)
    elif isinstance(value, str):
        yield value


def files_in(path: Path) -> list[Path]:
    found = [path] if os.path.isfile(path) else []
    for folder, folders, names in os.walk(path):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__pycache__"))
            and not any(os.path.exists(Path(folder, name, mark)) for mark in _NOT_SOURCE)
        ]
        found += filter(os.path.isfile, (Path(folder, n) for n in names if not n.startswith(".")))
    return found


def _mentions(source: Path) -> tuple[set[str], set[str]]:
    """The modules that a file may import, entry points included, and all of its strings."""
    try:
        nodes = list(ast.walk(ast.parse(source.read_bytes())))
    except (SyntaxError, ValueError):
        return set(), set()
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    modules = {text.partition(":")[0] for text in texts}
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = f"{node.module}." if node.module else ""
            modules |= {base + alias.name for alias in node.names}
    return {name for name in modules if all(map(str.isidentifier, name.split(".")))}, texts


def _outermost(path: Path) -> Path:
    """The top package that holds this file or package, or else itself."""
    while os.path.isfile(path.parent / "__init__.py") and path.parent != path:
        path = path.parent
    return path


def _code_files(located: str) -> tuple[set[Path], set[Path]]:
    """What the code's behaviour depends on, and the other files of its packages."""
    top = _outermost(Path(located))
    roots = {top.parent, Path(located.partition(_ROOT_MARK)[0])}
    waiting, texts = [top], set()
    files: set[Path] = set()
    while waiting:
        new = set(files_in(waiting.pop())) - files
        files |= new
        for source in (file for file in new if file.suffix == ".py"):
            modules, own = _mentions(source)
            texts |= own
            for root in roots | {source.parent}:
                files |= {_absolute(root / text) for text in own if _is_data(root / text)}
                for parts in (name.split(".") for name in modules):
                    stems = (root.joinpath(*parts[:n]) for n in range(1, len(parts) + 1))
                    places = (p for s in stems for p in (s / "__init__.py", s.with_suffix(".py")))
                    waiting += (
                        _outermost(p) for p in places if p not in files and os.path.isfile(p)
                    )
    named = {os.path.basename(text) for text in texts}
    counted = {file for file in files if file.suffix == ".py" or file.name in named}
    return {file for file in counted if file.suffix != ".log"}, files


def _absolute(path: Path | str) -> Path:
    return Path(os.path.abspath(path))


def _is_data(path: Path) -> bool:
    return os.path.isfile(path) and path.suffix != ".py" and ".." not in path.parts


def places_of(name: str) -> list[str]:
    """Where a package lies, found without importing it. A name with a slash is a path already."""
    if os.sep in name:
        return [name] if os.path.exists(name) else []
    with contextlib.suppress(ImportError, ValueError):
        if found := importlib.util.find_spec(name):
            return list(found.submodule_search_locations or filter(None, [found.origin]))
    return []


def files_of(name: str) -> list[Path]:
    return sorted(file for place in places_of(name) for file in files_in(Path(place)))


def _data_files(data: Mapped) -> Iterator[str]:
    """Only `path` counts as a whole folder: another may be a cache."""
    for path in filter(os.path.isabs, _strings(data)):
        if path == data.get("path"):
            is_minari = os.path.basename(path) == "metadata.json"
            yield os.path.dirname(path) if is_minari else path
        elif os.path.isfile(path):
            yield path


@functools.cache
def _digest(path: Path, stamp: tuple[int, int]) -> str:
    return digest_of(path)


@dataclass(frozen=True)
class CodeBundle:
    files: frozenset[Path]
    """What another machine needs."""
    digests: tuple[tuple[str, str], ...]
    """The name and digest of each file of code or data that results depend on."""

    @classmethod
    def of(cls, values: Values, extra: Sequence[Path] = ()) -> "CodeBundle":
        env = values.get("env", {})
        scoring = values.get("eval", {}).get("env") or {}
        wrappers = [*env.get("wrappers", []), *(scoring.get("wrappers") or ())]
        counted: set[Path] = set()
        sent: set[Path] = set()
        named = [env.get("entry_point", ""), *(wrapper["kind"] for wrapper in wrappers)]
        for code in (*env.get("import", ()), *(name.rpartition(":")[0] for name in named)):
            if os.path.isabs(code):
                own, all_of_it = _code_files(code)
                counted, sent = counted | own, sent | all_of_it
            elif code:  # which a worker must have installed too
                counted.update(f for f in files_of(code.partition(".")[0]) if f.suffix == ".py")
        arguments = [
            own.get(name) for own in (env, scoring) for name in ("kwargs", "reset_options")
        ]
        given: list[Path | str] = [
            *extra,
            *filter(os.path.isfile, _strings([arguments, wrappers])),
            *_data_files(values.get("data", {})),
        ]
        if start := values["train"].get("init_from"):
            folder = Path(start).parent if os.path.isfile(start) else Path(start)
            given.append(
                folder if os.path.isfile(folder / "manifest.json") else folder / "checkpoint"
            )
        for path in given:
            if not os.path.exists(path):
                raise InputError(f"--send: there is no {path}.")
            found = files_in(_absolute(path))
            counted.update(found)
            sent.update(found)
        stamped = ((file, file.stat()) for file in counted)
        digests = sorted((f.name, _digest(f, (s.st_mtime_ns, s.st_size))) for f, s in stamped)
        return cls(frozenset(sent), tuple(digests))

    def fingerprint(self, values: Values) -> str:
        """The same wherever the files lie, and for every seed."""
        portable = map_paths(values, os.path.basename) | {"seed": None}
        return hashlib.sha256(f"{portable!r}{self.digests!r}".encode()).hexdigest()[:8]

    def pack(self) -> bytes:
        return pack({mirrored(str(file), ""): file for file in self.files})


def mirrored(path: str, root: Path | str) -> str:
    """Where one of the sender's absolute paths lies, under the receiver's `root`."""
    return f"{root}{os.path.splitdrive(path)[1]}"


def settle(values: Values, cwd: str, packed: bytes, root: Path) -> tuple[Values, Path]:
    """Unpack a bundle. Returns the spec that uses it, and the folder to work in."""
    unpack(packed, root)

    def nearby(path: str) -> str:
        names = (path, path.rpartition(":")[0])  # the second is for a `file:Class`
        arrived = any(len(name) > 1 and os.path.exists(mirrored(name, root)) for name in names)
        return mirrored(path, root) if arrived else path

    values = map_paths(values, nearby)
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
    return pack({str(file.relative_to(folder)): file for file in files})


def unpack(packed: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for member in archive.infolist():
            path = archive.extract(member, folder)
            os.chmod(path, 0o644 | (member.external_attr >> 16) & 0o111)  # a simulator must run
