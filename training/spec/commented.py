"""A spec that is being written for a person to read, with the reason for each setting."""

import textwrap
from pathlib import Path

from rlbuf.core.errors import Key

from . import yaml_text
from .source import SpecSource

_WIDTH = 100


def _comment(text: str, indent: str = "") -> list[str]:
    """It may quote a file, whose line breaks must not end it."""
    spelled = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    hanging = "  " * text.startswith("- ")
    return textwrap.wrap(
        spelled, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# {hanging}",
        break_long_words=False, break_on_hyphens=False,
    )  # fmt: skip


class CommentedSpec(SpecSource):
    def __init__(self, source: str) -> None:
        sections = ("env", "agent", "buffer", "train", "eval", "log")
        super().__init__({name: {} for name in sections}, source, Path.cwd())
        self.heading: list[str] = []
        self._reasons: dict[Key, tuple[object, str]] = {}

    def put(self, name: str, value: object, why: str = "", origin: str = "") -> None:
        """`why` is printed for as long as the setting keeps this value."""
        key = tuple(name.split("."))
        self.set(key, value, origin or self.source)
        self._reasons[key] = (yaml_text.dump(self.get(*key)), why)

    def wrap(self, wrappers: list[dict[str, object]], why: str, origin: str = "") -> None:
        """Add wrappers outside those that the env has."""
        inner, earlier = self.get("env", "wrappers") or [], self._why(("env", "wrappers"))
        self.put("env.wrappers", inner + wrappers, "; ".join(filter(None, (earlier, why))), origin)

    def filled(self) -> dict[str, object]:
        return {name: section for name, section in self.values.items() if section != {}}

    def text(self) -> str:
        lines = [line for text in self.heading for line in _comment(text)]
        for name, section in self.filled().items():
            if isinstance(section, dict):
                lines.append(f"{name}:")
                lines += [line for setting in section for line in self._lines((name, setting))]
            else:
                lines += self._lines((name,))
        return "\n".join([*lines, ""])

    def _why(self, key: Key) -> str:
        value, why = self._reasons.get(key, (None, ""))
        return why if value == yaml_text.dump(self.get(*key)) else ""

    def _lines(self, key: Key) -> list[str]:
        indent = "  " * (len(key) - 1)
        lines = textwrap.indent(yaml_text.dump({key[-1]: self.get(*key)}), indent).splitlines()
        comment = _comment(self._why(key), indent)
        if len(lines) == len(comment) == 1 and len(lines[0] + comment[0]) <= _WIDTH:
            return [f"{lines[0]}  {comment[0].lstrip()}"]
        return comment + lines
