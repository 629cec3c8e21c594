"""One env's entry in an RL Zoo hyperparameter file. Its strings are parsed, and never run."""

import ast
import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlbuf.core.errors import InputError, did_you_mean
from rlbuf.core.notes import note

from ..auto.survey import is_atari
from ..spec import yaml_text

_MAPPINGS = ("policy_kwargs", "replay_buffer_kwargs", "monitor_kwargs", "env_kwargs", "normalize")
_YES_NO = dict.fromkeys(("yes", "on", "true"), True) | dict.fromkeys(("no", "off", "false"), False)
_UNREADABLE = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


def _items(node: ast.expr) -> list[tuple[str, ast.expr]]:
    """Of `dict(a=1)` or `{"a": 1}`."""
    match node:
        case ast.Call(ast.Name("dict"), [], keywords) if all(k.arg for k in keywords):
            return [(str(k.arg), k.value) for k in keywords]
        case ast.Dict(keys, values) if all(keys):
            return [(str(_literal(k)), v) for k, v in zip(keys, values, strict=True) if k]
    raise ValueError


def _literal(node: ast.expr) -> object:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Call() | ast.Dict():
            return {name: _literal(value) for name, value in _items(node)}
    if not isinstance(value := ast.literal_eval(node), str | int | float | None):
        raise ValueError
    return value


def _unversioned(env_id: object) -> str:
    return re.sub(r"-v\d+$", "", str(env_id))


class Entry:
    """Its arguments are flat, as in `policy_kwargs.net_arch`, and each is taken at most once."""

    def __init__(self, path: Path, env_id: str) -> None:
        if path.suffix == ".py":
            raise InputError(f"{path} is Python, which rlbuf will not run. Give a YAML file.")
        documents = yaml_text.parse(yaml_text.read_text(path), str(path))
        documents = [document for document in documents if document.value is not None]
        if len(documents) != 1 or not isinstance(entries := documents[0].value, dict):
            raise InputError(f"{path} is not an RL Zoo file: one mapping from env ids to settings.")
        versions = [name for name in entries if _unversioned(name) == _unversioned(env_id)]
        wanted = [env_id, *versions[::-1], *["atari"] * is_atari(env_id), "default"]
        if (name := next((name for name in wanted if name in entries), None)) is None:
            hint = did_you_mean(env_id, map(str, entries), "It has")
            raise InputError(f"{path} has no entry for {env_id}, and no default. {hint}")
        if name != env_id:
            note(f"{path} has no entry for {env_id}, so its entry {name} is used.")
        self.path, self.name, self._lines = path, name, documents[0].lines
        if not isinstance(entries[name], dict):
            raise self.fault("", f"{name} must be a mapping of settings.")
        self.left: dict[str, object] = {}
        self.lost: list[str] = []
        """A line for each thing that is not carried over."""
        for key, value in entries[name].items():
            value = _YES_NO.get(value.lower(), value) if isinstance(value, str) else value
            if key in _MAPPINGS and isinstance(value, str | dict):
                self.left |= self._spread(key, value)
            elif value is not None:
                self.left[str(key)] = value

    def _spread(self, key: str, value: str | dict[str, object]) -> dict[str, object]:
        found: dict[str, object] = {key: True} if key == "normalize" else {}
        if isinstance(value, dict):
            return found | {f"{key}.{name}": part for name, part in value.items()}
        code = value.replace("\xa0", " ").strip()  # as pasted from a page
        try:
            items = _items(ast.parse(code, mode="eval").body)
        except _UNREADABLE:
            if key == "env_kwargs":
                raise self.other_task(key, code, "only a plain dict(...) can be read") from None
            self.lose(key, code, "only a plain dict(...) can be read")
            return {}
        for name, node in items:
            written = str(ast.get_source_segment(code, node))
            try:
                found[f"{key}.{name}"] = written if name == "activation_fn" else _literal(node)
            except _UNREADABLE:
                if key == "env_kwargs":
                    raise self.other_task(key, f"{name}={written}", "it is code") from None
                self.lose(f"{key}.{name}", written, "it is code")
        return found

    def origin(self, key: str) -> str:
        """An argument that the entry inherits has the entry's own line."""
        line = self._lines.get((self.name, key.partition(".")[0]), self._lines.get((self.name,)))
        return f"{self.path}:{line}" if line else str(self.path)

    def take(self, key: str, default: object = None) -> Any:
        return self.left.pop(key, default)

    def number(self, key: str, value: object, least: float = -math.inf) -> float:
        """For a value that is calculated with. Others are checked as the settings they become."""
        with contextlib.suppress(ValueError):
            if least <= (number := float(str(value))) and abs(number) < 2**53:
                return number
        bound = f" of at least {least:g}" * math.isfinite(least)
        raise self.fault(key, f"{key} must be a number{bound}, not {value!r}.")

    def wrappers(self, key: str) -> Iterator[tuple[str, dict[str, object]]]:
        """Each one's name and arguments."""
        listed = self.take(key, [])
        for item in listed if isinstance(listed, list) else [listed]:
            entry = item if item and isinstance(item, dict) else {str(item): None}
            name, arguments = next(iter(entry.items()))
            if len(entry) > 1 or not isinstance(arguments := arguments or {}, dict):
                raise self.fault(key, f"indent the arguments of {name} beneath it, as a mapping.")
            yield str(name), {str(word): value for word, value in arguments.items()}

    def fault(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.origin(key)}: {problem}")

    def other_task(self, key: str, what: str, why: str) -> InputError:
        """For a part of the env, without which the spec would train on something else."""
        problem = f"{what} is part of the task, and cannot be carried over: {why}."
        return self.fault(key, f"{problem} To train without it, remove it from the entry.")

    def lose(self, key: str, value: object, why: str = "") -> None:
        self.lost.append(f"{key}: {value}" + f" ({why})" * bool(why))
