"""A spec before it is checked: its values, and where each came from."""

from __future__ import annotations

import contextlib
import copy
import os
import re
import shlex
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rlbuf.core.errors import InputError, Key, did_you_mean, dotted, set_option, worded
from rlbuf.core.notes import note

from . import examples, yaml_text


def refuse_model(path: Path) -> None:
    """Stable-Baselines3 adds .zip to a name, and its users leave that out too."""
    for file in (path, Path(f"{path}.zip"))[: 1 if os.path.exists(path) else 2]:
        is_zip = os.path.isfile(file) and zipfile.is_zipfile(file)
        with contextlib.suppress(OSError, zipfile.BadZipFile):
            if is_zip and zipfile.Path(file, "policy.pth").exists():
                command = f"rlbuf import {shlex.quote(str(file))} --env ID --out RUN"
                raise InputError(
                    f"{file} is a Stable-Baselines3 model. Make a run of it: {command}"
                )


class Option(str):
    """The origin of a setting that was given beside the spec, as by a flag."""


def changes_option() -> Option:
    return Option(worded("--set", "changes"))


Change = tuple[Key, Any, str]
"""A setting, its new value, and where that was given."""

# A plain value in one of these places is short for a mapping with this one key.
_SHORTHANDS: dict[Key, str] = {
    ("env",): "id",
    ("data",): "path",
    ("agent",): "kind",
    ("buffer", "sampler"): "kind",
    ("buffer", "view"): "kind",
    ("buffer", "demonstrations"): "path",
    ("train", "schedule"): "kind",
}
_WRAPPERS = {("env", "wrappers"), ("eval", "env", "wrappers")}
_LISTS = {("env", "import"), ("log", "info"), ("agent", "hidden"), ("data", "prepare"), *_WRAPPERS}
# YAML would refuse their usual values: `,`, `::` and `%d/%m/%Y`.
_VERBATIM = {("data", name) for name in ("separator", "decimal", "date_format")}
_TABLES = (".csv", ".tsv", ".dat", ".jsonl", ".parquet", ".gz", ".bz2", ".xz")
_SECTIONS = {("buffer",), ("train",), ("eval",), ("log",), ("env", "kwargs")}
# In `env`, setting one of these replaces the spec's other.
_RIVALS: dict[Key, str] = {("env", "id"): "entry_point", ("env", "entry_point"): "id"}


def _longhand(value: Any, key: Key) -> Any:
    if key in _SHORTHANDS and isinstance(value, str):
        return {_SHORTHANDS[key]: value}
    if key in _SECTIONS and value is None:
        return {}
    if key in (("agent", "hidden"), ("eval", "env", "wrappers")) and value is None:
        return None  # a forgotten value must not mean no hidden layers, or no wrappers
    if key in _LISTS:
        items = [] if value is None else value if isinstance(value, list) else [value]
        return [{"kind": x} if key in _WRAPPERS and isinstance(x, str) else x for x in items]
    if isinstance(value, dict):
        return {name: _longhand(part, (*key, name)) for name, part in value.items()}
    return value


def _named(documents: list[yaml_text.Document], name: str | None, path: Path) -> yaml_text.Document:
    """By default, the first."""
    if not (specs := [document for document in documents if document.value is not None]):
        raise InputError(f"{path} is empty. `rlbuf init` prints a spec to start from.")
    if name is None:
        return specs[0]
    names = [str(d.value.get("name", "")) if isinstance(d.value, dict) else "" for d in specs]
    if name not in names:
        hint = did_you_mean(name, filter(None, names))
        raise InputError(f"{path} has no spec named {name!r}. {hint}")
    if names.count(name) > 1:
        raise InputError(f"{path} has {names.count(name)} specs named {name!r}. Rename one.")
    return specs[names.index(name)]


def env_named(text: str) -> dict[str, str] | None:
    """`module:Name` is an entry point. An id has a version or a capital."""
    module, _, name = text.rpartition(":")
    if module and all(word.isidentifier() for word in name.split(".")):
        return {"entry_point": text}
    is_id = re.fullmatch(r"([\w.-]+/)?([\w.-]+-v\d+|[A-Z][\w-]*)", name)
    return {"id": text} if is_id else None


class SpecSource:
    def __init__(
        self, values: Any, source: str, folder: Path, lines: Mapping[Key, int] | None = None
    ) -> None:
        self.source, self.folder = source, folder
        self.env_fn: Callable[[], Any] | None = None
        """From Python: makes an env, in the place of `env.id`."""
        self.is_saved = False
        """Whether it is a checkpoint's, in which every setting is settled."""
        self._origins = {key: f"{source}:{line}" for key, line in (lines or {}).items()}
        if not isinstance(values, dict):
            raise InputError(
                f"{self.origin(())}: a spec is a mapping with `env` or `data`. "
                "`rlbuf init` prints one to start from."
            )
        self.values: dict[str, Any] = _longhand(copy.deepcopy(values), ())

    @classmethod
    def open(cls, path: str | os.PathLike[str], name: str | None = None) -> SpecSource:
        """From a file or, where there is none, the example or the env of that name.

        A table is its `data`.
        """
        text, path = os.fspath(path), Path(path)
        if path.suffix.lower() in _TABLES and name is None:
            return cls({"data": str(path)}, str(path), Path.cwd())
        if not os.path.exists(path) and str(path) in examples.texts() and name is None:
            (document,) = yaml_text.parse(examples.texts()[str(path)], str(examples.PATH))
            return cls(document.value, f"example {path}", examples.PATH.parent)
        if os.path.isdir(path):
            raise InputError(
                f"{path} is a folder, not a spec. To continue a run, use --resume; and to set runs "
                "side by side, `rlbuf report`."
            )
        if not os.path.exists(path) and name is None and (env := env_named(text)):
            return cls({"env": env}, text, Path.cwd())
        refuse_model(path)
        if path.suffix == ".py":
            raise InputError(f"{path} is code, not a spec. Name its env, as in {path}:MyEnv.")
        if not os.path.exists(path):
            raise InputError(
                f"there is no spec file or example called {path}. `rlbuf init > {path.stem}.yaml` "
                "writes one to start from, and `rlbuf list examples` shows the others. "
                "An env's id has its version, as in CartPole-v1."
            )
        document = _named(yaml_text.parse(yaml_text.read_text(path), str(path)), name, path)
        return cls(document.value, str(path), path.absolute().parent, document.lines)

    def origin(self, key: Key) -> str:
        holders = (key[:length] for length in range(len(key), -1, -1))
        return next((self._origins[at] for at in holders if at in self._origins), self.source)

    def is_from_command_line(self, key: Key) -> bool:
        origin = self.origin(key)
        is_flag = origin.startswith("--") and not origin.startswith(self.source)
        return is_flag or isinstance(origin, Option)

    def folders(self, key: Key) -> list[Path]:
        """Where a relative path in this setting is looked for."""
        both = [self.folder, Path.cwd()]
        return both[::-1] if self.is_from_command_line(key) else both

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Meanwhile, errors and notes about a setting gain the file and line that it came from."""
        token = _in_use.set(self)
        try:
            yield
        except InputError as error:
            if error.key is not None:
                error.args, error.key = (f"{self.origin(error.key)}: {error}",), None
            raise
        finally:
            _in_use.reset(token)

    def get(self, *key: Any) -> Any:
        """The value there, or None."""
        value: Any = self.values
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def override(self, assignments: Sequence[str]) -> list[Key]:
        """Apply `a.b=value` options, and return their keys. Those that choose a kind go first."""
        assignments = [assignments] if isinstance(assignments, str) else assignments
        return self.apply(read_changes(assignments))

    def apply(self, changes: Sequence[Change]) -> list[Key]:
        """The same, for options that have been read."""

        def is_kind(key: Key) -> bool:
            return key in _SHORTHANDS or (key[-1] == "kind" and key[:-1] in _SHORTHANDS)

        for change in sorted(changes, key=lambda change: not is_kind(change[0])):
            self.set(*change)
        return [key for key, _, _ in changes]

    def set(self, key: Key, value: Any, origin: str = "") -> None:
        """A mapping is merged in, unless it is empty or changes the `kind`."""
        value, parent = _longhand(value, key), self._parent(key)
        if isinstance(value, dict) and value and isinstance(parent.get(key[-1], {}), dict):
            for name in sorted(value, key=lambda name: name != "kind"):
                self.set((*key, name), value[name], origin)
            return
        changed = key
        if key[-1] == "kind" and key[:-1] in _SHORTHANDS and parent.get("kind", value) != value:
            parent.clear()
            changed = key[:-1]
        if value and key in _RIVALS and not self.is_from_command_line(("env", _RIVALS[key])):
            parent.pop(_RIVALS[key], None)
        parent[key[-1]] = value
        self._origins = {k: v for k, v in self._origins.items() if k[: len(changed)] != changed}
        self._origins[changed] = origin or changes_option()

    def _parent(self, key: Key) -> dict[Any, Any]:
        parent = self.values
        for length, name in enumerate(key[:-1], 1):
            if parent.get(name) is None:
                parent[name] = {}
                self._origins[key[:length]] = changes_option()
            parent = parent[name]
            if not isinstance(parent, dict):
                raise InputError(
                    f"{changes_option()}: {dotted(key[:length])} has no settings inside it, "
                    f"so {dotted(key)} cannot be set. Set the whole of it."
                )
        return parent


_in_use: ContextVar[SpecSource | None] = ContextVar("spec_source", default=None)


def is_from_command_line(key: Key) -> bool:
    """In the source that is `locating` at present."""
    return (source := _in_use.get()) is not None and source.is_from_command_line(key)


def note_on(key: Key, text: str) -> None:
    """A note about a setting. Those of a saved spec were given as its run began."""
    if (source := _in_use.get()) is None:
        note(text)
    elif not source.is_saved or source.is_from_command_line(key):
        note(f"{source.origin(key)}: {text}")


def read_changes(assignments: Sequence[str]) -> list[Change]:
    return list(map(_read_change, assignments))


def _read_change(text: str) -> Change:
    name, equals, written = text.partition("=")
    key, option = tuple(name.strip().split(".")), changes_option()
    if not equals or not all(key) or len(key) > yaml_text.MAX_DEPTH:
        example = set_option("agent.lr=1e-3")
        raise InputError(f"{option} takes KEY=VALUE, as in {example}, not {text!r}.")
    if key in _VERBATIM and written[:1] not in ("'", '"') and written != "null":
        return key, written, option
    documents = yaml_text.parse(written, f"{option} {name}", numbered=False)
    return key, documents[0].value if documents else None, option
