"""From specs and `--vary` to checked variants."""

import contextlib
import copy
import itertools
import json
import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..remote.child import Child
from ..remote.luggage import Luggage, Values
from ..spec import yaml_text
from ..spec.draft import COMMAND_LINE, Draft, read_assignment
from ..spec.yaml_text import Key, dotted

MAX_VARIANTS = 1000

Change = tuple[Key, Any, str]
Note = Callable[[str], None]


@dataclass(frozen=True)
class Variant:
    name: str
    values: Values
    luggage: Luggage

    @property
    def folder_name(self) -> str:
        """Changes with the settings, the code and the data, so that an old run is never reused."""
        return f"{slug(self.name)}-{self.luggage.fingerprint(self.values)}"


def slug(name: str) -> str:
    return re.sub(r"[^\w.+=-]+", "-", name, flags=re.ASCII).strip("-.")[:60] or "run"


def flow(value: Any) -> str:
    """A value on one line, as YAML would have it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    return json.dumps(value) if value is None or type(value) is bool else str(value)


def changed(draft: Draft, changes: Sequence[Change]) -> Draft:
    draft = copy.deepcopy(draft)
    draft.apply(changes)
    return draft


def settings(assignments: Sequence[str]) -> list[Change]:
    return [(*read_assignment(text), COMMAND_LINE) for text in assignments]


def _axis(text: str) -> list[Change]:
    name, equals, written = text.partition("=")
    key = tuple(name.strip().split("."))
    if not equals or not all(key) or not written.strip():
        raise InputError(f"--vary takes KEY=A,B, as in --vary agent.lr=1e-3,3e-4, not {text!r}.")
    if key == ("seed",):
        raise InputError("--vary cannot change the seed. --seeds N runs N of them.")
    options = yaml_text.parse(f"[{written}]", f"--vary {name}", numbered=False)[0].value
    return [(key, value, "--vary") for value in options]


def drafts(
    specs: Sequence[str], names: Sequence[str], vary: Sequence[str], assignments: Sequence[str]
) -> list[tuple[str, str, Draft]]:
    """Each variant's spec file, its varied settings, and its draft."""
    if names and len(specs) > 1:
        raise InputError("--name picks specs from one file, and several files are given.")
    axes, common = [_axis(text) for text in vary], settings(assignments)
    keys = [axis[0][0] for axis in axes]
    for key in keys:
        if keys.count(key) > 1 or any(key == given for given, _, _ in common):
            raise InputError(f"{dotted(key)} is given twice. List its values in one --vary.")
    picks: Sequence[str | None] = names or (None,)
    bases = [(spec, Draft.open(spec, name)) for spec in specs for name in picks]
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


def check(labelled: Sequence[tuple[str, Draft]], note: Note) -> list[Values]:
    """Drafts that import different code get different processes, as its names may clash."""
    groups: dict[str, list[int]] = {}
    for index, (_, draft) in enumerate(labelled):
        code = draft.get("env", "import"), str(draft.get("env", "id")).rpartition(":")[0]
        groups.setdefault(repr((code, any(code) and draft.folder)), []).append(index)

    def run(indices: list[int]) -> list[tuple[int, Values]]:
        own = [labelled[index] for index in indices]
        with contextlib.closing(Child("rlbuf_cli.study.work:check", own)) as child:
            resolved = child.result(lambda news: note(news["note"]), lambda: is_over)
        return list(zip(indices, resolved, strict=True))

    is_over = False
    with ThreadPoolExecutor(2) as pool:
        try:
            found = dict(itertools.chain(*pool.map(run, groups.values())))
        finally:
            is_over = True
    return [found[index] for index in range(len(labelled))]


def variants_of(
    chosen: Sequence[tuple[str, str, Draft]], send: Sequence[Path], note: Note
) -> list[Variant]:
    sources = {(spec, str(draft.get("name"))) for spec, _, draft in chosen}
    resolved = check([(varied, draft) for _, varied, draft in chosen], note)
    by_file = len({values["name"] for values in resolved}) < len({spec for spec, _ in sources})
    variants: list[Variant] = []
    for (spec, varied, _), values in zip(chosen, resolved, strict=True):
        base = (spec if by_file else values["name"]) * (len(sources) > 1 or not varied)
        variant = Variant(f"{base} {varied}".strip(), values, Luggage.of(values, send))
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
