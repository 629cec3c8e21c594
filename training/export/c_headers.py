"""Policies as one C header. It is written only once its operations have repeated the policy."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.agents.compile import Unsupported
from rlbuf.agents.compile.c.interpreter import interpret
from rlbuf.agents.compile.c.recording import record
from rlbuf.agents.compile.c.source import Source
from rlbuf.agents.compile.operations import Storage
from rlbuf.core.data import MASK, Array
from rlbuf.core.errors import InputError

from ..saved import outputs
from .folders import staged
from .trials import DRAWS, Trials

_ARGUMENTS = {
    "obs": "the env's own observation; a category is its number",
    "action": "receives the env's own action, within its bounds; a choice is its index",
    "mask": "1 for each choice that is allowed, and 0 for each that is not",
    "memory": "is read and then written. Set it to zeros as an episode starts",
    DRAWS: "new standard normal values, for each call. `rlbuf export --greedy` needs none",
}
_is_header = outputs.starting(rb"/\* " + outputs.MARK.encode())


def _argument(name: str) -> str:
    return {MASK: "mask", "next_memory": "memory"}.get(own := name.partition("/")[0], own)


def _plain(text: str) -> str:
    """Users' names must not end a comment, or continue its line."""
    return re.sub(r"[^ -~]|[*?\\]", "_", text)


def _parts(arrays: dict[str, Array], argument: str) -> Iterator[tuple[str, int, Array]]:
    """The name, the offset and one row of each that lies in this argument."""
    offset = 0
    for name, rows in arrays.items():
        if _argument(name) == argument:
            yield name, offset, rows[0]
            offset += rows[0].size


def _comment(trials: Trials, about: str, sizes: dict[str, int], source: Source) -> Iterator[str]:
    yield f"/* {outputs.MARK}: {_plain(about)}. It needs only math.h."
    for argument, size in sizes.items():
        yield ""
        yield f"{argument}: float[{size}], {_ARGUMENTS[argument]}."
        for name, offset, row in _parts(
            trials.inputs | trials.expected if argument != "memory" else {}, argument
        ):
            if "/" in name or row.ndim > 1:
                shape = " x ".join(map(str, row.shape)) + ", the last axis fastest" * (row.ndim > 1)
                yield f"  From [{offset}]: {_plain(name)}, {shape or 1}"
    yield ""
    if trials.frames:
        yield f"Each input holds the last {trials.frames} frames, oldest first. An episode's first"
        yield "frame fills the gaps."
    if others := _plain(", ".join(trials.wrappers)):
        yield from textwrap.wrap(f"Apply these wrappers yourself, innermost first: {others}.", 90)
    where = "stack" if source.is_on_stack else "static memory, so call it from one thread only"
    yield f"Size: {source.constant_bytes} bytes of constants, and {source.work_bytes} of {where}."


def write_policy(trials: Trials, about: str, out: Path) -> dict[str, Any]:
    outputs.claim(out, "a policy that rlbuf exported", _is_header)
    try:
        program = record(trials.graph.eval(), {n: x[:1] for n, x in trials.inputs.items()})
    except Unsupported as error:
        raise InputError(f"this policy has no C form, as {error}. Export it as ONNX.") from None
    rows = [interpret(program, row) for row in zip(*trials.inputs.values(), strict=True)]
    trials.check(map(np.stack, zip(*rows, strict=True)), "its C form")

    places: dict[Storage, tuple[str, int]] = {}
    sizes: dict[str, int] = {}
    for argument in _ARGUMENTS:
        for arrays, views in (trials.inputs, program.inputs), (trials.expected, program.outputs):
            for name, offset, row in _parts(arrays, argument):
                places[views[list(arrays).index(name)].storage] = argument, offset
                sizes[argument] = offset + row.size
    prefix = re.sub(r"[^A-Za-z0-9]+", "_", out.stem).strip("_")
    prefix = prefix if prefix[:1].isalpha() else f"policy_{prefix}".strip("_")
    source, macro = Source(program, places, prefix), prefix.upper()
    written = ("action", "memory")
    arguments = ", ".join(f"{'const ' * (name not in written)}float *{name}" for name in sizes)
    signature = f"void {prefix}_act({arguments})"
    first, *comment = _comment(trials, about, sizes, source)
    lines = [
        first, *(f" * {line}".rstrip() for line in comment), " */",
        f"#ifndef {macro}_RLBUF_H", f"#define {macro}_RLBUF_H", "", "#include <math.h>", "",
        *(f"#define {macro}_{name.upper()}_SIZE {size}" for name, size in sizes.items()), "",
        f"static inline {signature};", "", *source.constants(), "",
        f"static inline {signature} {{",
        *(f"    {line}" for line in (*(f"(void){name};" for name in sizes), *source.body)),
        "}", "", "#endif", "",
    ]  # fmt: skip
    with staged(out) as partial:
        partial.write_bytes("\n".join(lines).encode())
    size = {"bytes": source.constant_bytes, "work_bytes": source.work_bytes}
    return trials.described() | {"function": signature, **size}
