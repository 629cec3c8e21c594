"""rlbuf export"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError, did_you_mean
from ..exchange import minari_export, onnx_models
from ..run import assembly
from ..run.checkpoints import Checkpoint
from ..run.directory import BUFFER
from ..run.reopening import reopen
from ..run.scoring import trained_agent
from ..terminal.output import console, count, pairs, plain, print_json, stdout_to_stderr
from ..terminal.progress import Display
from .inspect import read_names, reading

FORMATS = ("onnx", "bundle", "minari")


def export(
    source: Path,
    out: Path,
    form: str | None,
    k: int,
    names: Sequence[str],
    trust: bool,
    as_json: bool,
) -> int:
    if form not in (None, *FORMATS):
        raise InputError(f"--format: there is no {form!r}. {did_you_mean(form, FORMATS)}")
    with stdout_to_stderr(), Display() as display:
        if form == "minari" or (form is None and source.suffix.lower() == ".npz"):
            if out.suffix.lower() == ".onnx":
                raise InputError(
                    "a buffer is exported as a Minari folder. For ONNX, give a checkpoint."
                )
            file = source / BUFFER if os.path.isdir(source) else source
            with reading(file):
                facts = minari_export.write(file, read_names(names), out, display.note)
            facts = {"format": "minari"} | facts
        else:
            facts = _export_policy(Checkpoint(source), out, form, k, trust)
    if as_json:
        print_json({"out": str(out)} | facts)
        return 0
    rows: list[tuple[str, object]] = [
        (side[:-1], f"{name}: {field['dtype']}, {' x '.join(map(str, field['shape']))}")
        for side in ("inputs", "outputs")
        for name, field in facts.get(side, {}).items()
    ]
    if "rows" in facts:
        rows = [
            ("holds", f"{count(facts['rows'], 'row')} in {count(facts['episodes'], 'episode')}")
        ]
    elif "items" in facts:
        rows = [("ranks", f"the top {facts['k']} of {facts['items']:,} items; see its README.md")]
    checker = "Minari" if facts["format"] == "minari" else "onnxruntime"
    console().print(plain(f"Wrote {out}, and checked it with {checker}", "bold"), soft_wrap=True)
    console().print(pairs(*rows))
    return 0


def _export_policy(
    checkpoint: Checkpoint, out: Path, form: str | None, k: int, trust: bool
) -> dict[str, Any]:
    onnx_models.check_installed()
    weights = checkpoint.weights()
    spec, draft = reopen(checkpoint, (), trust, needs_env=False)
    spec.train.device = "cpu"
    if form == "bundle" and not spec.on_log:
        raise InputError(f"{checkpoint.folder} is no recommender. Export it with --format onnx.")
    with assembly.configured(spec):
        if spec.on_log:
            from ..exchange import bundle  # only now, as it imports polars
            from ..logs.using import Recommender

            if out.suffix.lower() == ".onnx":
                raise InputError("a recommender is exported as a folder: leave .onnx out of --out.")
            recommender = Recommender(checkpoint, weights, spec, draft)
            return {"format": "bundle"} | bundle.write(recommender, k, out)
        if out.suffix.lower() != ".onnx" or os.path.isdir(out):
            raise InputError(
                f"--out must be a file that ends in .onnx, not {out}. "
                "To export the run's buffer instead, add --format minari."
            )
        agent, _ = trained_agent(checkpoint, weights, spec, draft)
        return {"format": "onnx"} | onnx_models.write_policy(agent, out)
