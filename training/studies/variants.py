"""From specs and `--vary` to checked variants."""

import contextlib
import copy
import itertools
import json
import math
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cluster.child import Child
from ..cluster.code_bundle import CodeBundle, Values
from ..errors import InputError, RunError, dotted
from ..spec import yaml_text
from ..spec.source import Change, SpecSource, read_changes

MAX_VARIANTS = 1000

Note = Callable[[str], None]


@dataclass(frozen=True)
class Variant:
    name: str
    values: Values
    luggage: CodeBundle


def slug(name: str) -> str:
    return re.sub(r"[^\w.+=-]+", "-", name, flags=re.ASCII).strip("-.")[:60] or "run"


def flow(value: Any) -> str:
    """A value on one line, as YAML would have it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    return json.dumps(value) if value is None or type(value) is bool else str(value)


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


def sources_of(
    specs: Sequence[str], names: Sequence[str], vary: Sequence[str], assignments: Sequence[str]
) -> list[tuple[str, str, SpecSource]]:
    """Each variant's spec file, its varied settings, and its source."""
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
        (
            spec,
            ", ".join(f"{dotted(k)}={flow(v)}" for k, v, _ in cell),
            changed(base, common + cell),
        )
        for spec, base in bases
        for cell in map(list, itertools.product(*axes))
    ]


class Checker:
    """Resolves sources_of in a subprocess: a new one for other code, whose names may clash."""

    def __init__(self, note: Note) -> None:
        self._note, self._lock = note, threading.Lock()
        self._child: Child | None = None
        self._code: object = None

    def __call__(self, source: SpecSource, label: str = "") -> Values:
        """The label goes after an error."""
        module = str(source.get("env", "id")).rpartition(":")[0]
        named = [source.get("env", "import"), module, source.get("env", "wrappers")]
        code = [*named, source.folder] if any(named) else None
        with self._lock:
            if self._child is None or code != self._code:
                self.close()
                self._child = Child("rlbuf.training.studies.work:check")
            self._code = code
            self._child.send(source)
            try:
                values: Values = self._child.result(lambda news: self._note(news["note"]))
            except InputError as error:
                raise InputError(f"{error} (In {label}.)" if label else str(error)) from None
            except RunError:
                self.close()
                raise
        return values

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None


def variants_of(
    chosen: Sequence[tuple[str, str, SpecSource]], send: Sequence[Path], note: Note
) -> list[Variant]:
    sources = {(spec, str(source.get("name"))) for spec, _, source in chosen}
    with contextlib.closing(Checker(note)) as check:
        resolved = [check(source, varied) for _, varied, source in chosen]
    by_file = len({values["name"] for values in resolved}) < len({spec for spec, _ in sources})
    variants: list[Variant] = []
    for (spec, varied, _), values in zip(chosen, resolved, strict=True):
        base = (spec if by_file else values["name"]) * (len(sources) > 1 or not varied)
        variant = Variant(f"{base} {varied}".strip(), values, CodeBundle.of(values, send))
        if any(variant.name == other.name for other in variants):
            raise InputError(f"the variant {variant.name} is given twice.")
        variants.append(variant)
    check_one_metric([(variant.name, variant.values) for variant in variants])
    return variants


def check_one_metric(named: Sequence[tuple[str, Values]]) -> None:
    metrics = {values["eval"]["metric"]: name for name, values in named}
    if len(metrics) > 1:
        uses = " and ".join(f"{name} by {metric}" for metric, name in metrics.items())
        raise InputError(f"variants must share one eval.metric to be compared, not {uses}.")
