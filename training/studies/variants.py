"""From specs and `--vary` to checked variants."""

import contextlib
import copy
import itertools
import json
import math
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlbuf.core.errors import InputError, RunError, dotted

from ..cluster.code_bundle import CodeBundle
from ..cluster.footprint import Usage
from ..cluster.supervised import GRACE_SECONDS, Supervised
from ..spec import examples, yaml_text
from ..spec.sections import Mapped
from ..spec.source import Change, SpecSource, read_changes

MAX_VARIANTS = 1000


@dataclass(frozen=True)
class Cell:
    """Of the grid of specs and varied settings: a variant that is not checked yet."""

    spec: str
    label: str
    """The varied settings and their values."""
    source: SpecSource


@dataclass(frozen=True)
class Variant:
    name: str
    values: Mapped
    bundle: CodeBundle
    source: SpecSource


def slug(name: str) -> str:
    return re.sub(r"[^\w.+=-]+", "-", name, flags=re.ASCII).strip("-.")[:60] or "run"


def flow(value: object) -> str:
    """A value on one line, as YAML would have it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    return json.dumps(value) if value is None or type(value) is bool else str(value)


def label_of(changes: Sequence[Change]) -> str:
    return ", ".join(f"{dotted(key)}={flow(value)}" for key, value, _ in changes)


def changed(source: SpecSource, changes: Sequence[Change]) -> SpecSource:
    source = copy.deepcopy(source)
    source.apply(changes)
    return source


def _axis(text: str) -> list[Change]:
    name, equals, written = text.partition("=")
    key = tuple(name.strip().split("."))
    if not equals or not all(key) or not written.strip():
        raise InputError(f"--vary takes KEY=A,B, as in --vary agent.lr=1e-3,3e-4, not {text!r}.")
    if key == ("seed",):
        raise InputError("--vary cannot change the seed. --seeds N runs N of them.")
    options = yaml_text.parse(f"[{written}]", f"--vary {name}", numbered=False)[0].value
    return [(key, value, "--vary") for value in options]


def grid(
    specs: Sequence[str], names: Sequence[str], vary: Sequence[str], assignments: Sequence[str]
) -> list[Cell]:
    if names and len(specs) > 1:
        raise InputError("--name picks specs from one file, and several files are given.")
    axes, common = [_axis(text) for text in vary], read_changes(assignments)
    keys = [axis[0][0] for axis in axes]
    for key in keys:
        if keys.count(key) > 1 or any(key == given for given, _, _ in common):
            raise InputError(f"{dotted(key)} is given twice. List its values in one --vary.")
    picks: Sequence[str | None] = names or (None,)
    bases = [(spec, SpecSource.open(spec, name)) for spec in specs for name in picks]
    if len(bases) * math.prod(map(len, axes)) > MAX_VARIANTS:
        raise InputError(f"that is over {MAX_VARIANTS:,} variants. For a search, use rlbuf sweep.")
    return [
        Cell(spec, label_of(varied), changed(base, [*common, *varied]))
        for spec, base in bases
        for varied in itertools.product(*axes)
    ]


class Checker:
    """Resolves specs in a subprocess: a new one for other code, whose names may clash."""

    def __init__(self, send: Sequence[Path] = (), rehearses: bool = False) -> None:
        """If it `rehearses`, it also learns of the modules that an env loads as it steps."""
        self._send, self._rehearses = send, rehearses
        self._lock = threading.Lock()
        self._child: Supervised | None = None
        self._code: object = None

    def __call__(self, source: SpecSource, label: str = "") -> Variant:
        """It has the spec's name. The label goes after an error."""
        values, usage = self._resolved(source, label)
        folder = Path.cwd() if source.folder == examples.PATH.absolute().parent else source.folder
        bundle = CodeBundle(values, folder.resolve(), usage, self._send)
        return Variant(values["name"], values, bundle, source)

    def _resolved(self, source: SpecSource, label: str) -> tuple[Mapped, Usage]:
        module = str(source.get("env", "id")).rpartition(":")[0]
        named = [module, *(source.get("env", key) for key in ("import", "entry_point", "wrappers"))]
        named.append(source.get("eval", "env", "wrappers"))
        code = [*named, source.folder] if any(named) else None
        with self._lock:
            if self._child is None or code != self._code:
                self.close()
                self._child = Supervised(f"{__package__}.work:check", self._rehearses)
            self._code = code
            self._child.send(source)
            try:
                values, usage = self._child.receive()
            except InputError as error:
                raise InputError(f"{error} (In {label}.)" if label else str(error)) from None
            except RunError:
                self.close()
                raise
        return values, usage

    def close(self) -> None:
        if self._child is not None:
            self._child.close(GRACE_SECONDS)
            self._child = None


def variants_of(cells: Sequence[Cell], check: Checker) -> list[Variant]:
    sources = {(cell.spec, str(cell.source.get("name"))) for cell in cells}
    with contextlib.closing(check):
        resolved = [check(cell.source, cell.label) for cell in cells]
    by_file = len({found.name for found in resolved}) < len({spec for spec, _ in sources})
    variants: list[Variant] = []
    for cell, found in zip(cells, resolved, strict=True):
        base = (cell.spec if by_file else found.name) * (len(sources) > 1 or not cell.label)
        name = f"{base} {cell.label}".strip()
        if any(name == other.name for other in variants):
            raise InputError(f"the variant {name} is given twice.")
        variants.append(replace(found, name=name))
    check_one_metric([(variant.name, variant.values) for variant in variants])
    return variants


def check_one_metric(named: Sequence[tuple[str, Mapped]]) -> None:
    metrics = {values["eval"]["metric"]: name for name, values in named}
    if len(metrics) > 1:
        uses = " and ".join(f"{name} by {metric}" for metric, name in metrics.items())
        raise InputError(f"variants must share one eval.metric to be compared, not {uses}.")
