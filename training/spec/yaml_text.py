"""YAML as people mean it, with the line of every key.

PyYAML parses; we build the values. Its own rules read `1e-3` as text, `no` as false and `1:30` as
90, let a repeated key win in silence, and put no bound on what aliases expand to.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rlbuf.core import privacy
from rlbuf.core.errors import InputError, Key, dotted
from rlbuf.readers.text import small_text

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with aliases expanded


_DIGITS = r"[0-9](?:_?[0-9]){0,99}"
_INTEGER = re.compile(r"[-+]?(?:0|[1-9](?:_?[0-9]){0,99}|0x[0-9a-fA-F]{1,32})")
_FLOAT = re.compile(
    rf"[-+]?(?:(?:{_DIGITS}\.(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?|{_DIGITS}[eE][-+]?[0-9]+)"
)
_WORDS: dict[str, object] = {"": None, "~": None, "null": None, "true": True, "false": False} | {
    f"{sign}.{word}": float(f"{sign}{word}") for sign in ("", "+", "-") for word in ("inf", "nan")
}
_TAG = "tag:yaml.org,2002:"


def plain_value(text: str) -> Any:
    """What an unquoted scalar means. `yes` and `010` stay text until a setting reads them."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text


class Document(NamedTuple):
    value: Any
    lines: dict[Key, int]


class _Builder:
    def __init__(self, text: str, name: str, numbered: bool) -> None:
        # Text pasted from a page has no-break spaces. Between values, they are plain spaces.
        self.text = text
        self.events: Iterator[Any] = yaml.parse(text.replace("\xa0", " "), Loader=yaml.SafeLoader)
        self.name, self.numbered = name, numbered
        self.values = 0
        self.anchors: dict[str, object] = {}
        self.lines: dict[Key, int] = {}

    def error(self, line: int, message: str) -> InputError:
        place = f"{self.name}:{line}" if self.numbered else self.name
        return InputError(f"{place}: {message}")

    def document(self) -> Document:
        self.lines = {}
        return Document(self.build(next(self.events), ()), self.lines)

    def count(self, line: int, depth: int) -> None:
        self.values += 1
        if depth > MAX_DEPTH:
            raise self.error(line, f"the nesting is deeper than the limit of {MAX_DEPTH} levels.")
        if self.values > MAX_VALUES:
            limit = f"the limit of {MAX_VALUES:,} values"
            raise self.error(line, f"with aliases expanded, there are more than {limit}.")

    def copy(self, value: Any, line: int, depth: int) -> Any:
        self.count(line, depth)
        if isinstance(value, dict):
            return {name: self.copy(part, line, depth + 1) for name, part in value.items()}
        if isinstance(value, list):
            return [self.copy(part, line, depth + 1) for part in value]
        return value

    def spelled(self, scalar: Any) -> str:
        """Its text, with the no-break spaces that it has inside."""
        source = self.text[scalar.start_mark.index : scalar.end_mark.index]
        if "\xa0" not in source:
            return str(scalar.value)
        # Those that indent, or follow an anchor or a tag, are between values too.
        source = re.sub(r"(?m)^([&!]\S*)?[ \xa0]+", lambda m: m[0].replace("\xa0", " "), source)
        return str(getattr(yaml.compose(source, yaml.SafeLoader), "value", ""))

    def build(self, event: Any, key: Key) -> Any:
        line = event.start_mark.line + 1
        self.lines.setdefault(key, line)
        if isinstance(event, yaml.AliasEvent):
            if (alias := event.anchor) not in self.anchors:
                raise self.error(line, f"the alias *{alias} has no complete anchor before it.")
            return self.copy(self.anchors[alias], line, len(key))
        self.count(line, len(key))
        tag = (event.tag or "").removeprefix(_TAG)
        if tag not in ("", "!", "str", "int", "float", "bool", "null", "map", "seq"):
            raise self.error(line, f"the tag {tag} is not allowed: a spec holds plain data only.")
        if isinstance(event, yaml.ScalarEvent):
            is_text = tag == "str" or (event.style and tag in ("", "!"))
            value = self.spelled(event) if is_text else plain_value(self.spelled(event))
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self.build(item, (*key, len(value))))
        else:
            value = self.mapping(key)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def mapping(self, key: Key) -> dict[Any, Any]:
        own: dict[Any, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(line, "a key must be a plain name.")
            is_number = not event.style and _INTEGER.fullmatch(event.value)
            name = int(event.value, 0) if is_number else self.spelled(event)
            if name in own:
                first = f" (first on line {self.lines[(*key, name)]})" * self.numbered
                raise self.error(line, f"{dotted((*key, name))} is given twice{first}. Keep one.")
            self.lines[(*key, name)] = line
            own[name] = self.build(next(self.events), (*key, name))
        bases = own.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise self.error(self.lines[(*key, "<<")], "<< can only merge mappings.")
            own = base | own
        return own


def parse(text: str, name: str, numbered: bool = True) -> list[Document]:
    """Every document in the text. `name` is where errors say it came from."""
    builder = _Builder(text, name, numbered)
    try:
        starts = (event for event in builder.events if isinstance(event, yaml.DocumentStartEvent))
        return [builder.document() for _ in starts]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = str(error.problem)
        if "\\t" in problem:
            problem = "it has a tab, where YAML takes only spaces"
        elif "'`'" in problem:
            problem = "it has a backtick. Remove the ``` lines that were copied with the spec"
        elif error.context_mark and error.context_mark.line + 1 != line:
            problem += f", {error.context} that starts on line {error.context_mark.line + 1}"
        raise builder.error(line, f"this is not valid YAML: {problem}.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise builder.error(line, "this is not a YAML spec: it has control characters.") from None
    except (ValueError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name}: this is not valid YAML: {error}.") from None


def read_text(path: Path) -> str:
    privacy.inherit(path)
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the spec {path}: {error.strerror}.") from None
    if data.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is not a YAML spec. If it is a buffer, try `rlbuf inspect`.")
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit for a spec, {MAX_BYTES:,} bytes.")
    # Editors leave tabs at line ends.
    return "\n".join(line.rstrip(" \t") for line in small_text(data, path).split("\n"))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        f"{_TAG}str", text, None if plain_value(text) == text and text.isprintable() else '"'
    ),
)
_Dumper.add_representer(
    list,
    lambda dumper, items: dumper.represent_sequence(
        f"{_TAG}seq", items, flow_style=not any(isinstance(item, dict) for item in items)
    ),
)


def dump(value: Any) -> str:
    """Text that `parse` reads back as the same value."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
