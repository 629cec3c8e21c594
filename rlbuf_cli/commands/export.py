"""rlbuf export"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbuf.core.errors import InputError, did_you_mean
from rlbuf.training.export import minari_export, onnx_models
from rlbuf.training.run.loader import reopened
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.tasks.carried import Carried, name_others

from ..terminal.output import console, count, pairs, plain, print_json, stdout_to_stderr
from ..terminal.progress import Display
from .inspect import steps_in

FORMATS = ("onnx", "bundle", "minari")


def export(
    source: Path,
    out: Path,
    form: str | None,
    k: int | None,
    scores: bool,
    names: Sequence[str],
    trust: bool,
    as_json: bool,
) -> int:
    if form not in (None, *FORMATS):
        raise InputError(f"--format: there is no {form!r}. {did_you_mean(form, FORMATS)}")
    if scores and (
        form in ("onnx", "minari") or ".npz" in source.suffixes or out.suffix == ".onnx"
    ):
        raise InputError("--scores is for a recommender's bundle. Leave it out.")
    with stdout_to_stderr(), Display() as display:
        if form == "minari" or (form is None and source.suffix.lower() == ".npz"):
            if out.suffix.lower() == ".onnx":
                raise InputError(
                    "a buffer is exported as a Minari folder. For ONNX, give a checkpoint."
                )
            with steps_in(source, (), names) as (file, roles):
                facts = minari_export.write(file, roles, out, display.note)
            facts = {"format": "minari"} | facts
        else:
            facts = _export_policy(source, out, form, k, scores, trust)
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
    path: Path, out: Path, form: str | None, k: int | None, scores: bool, trust: bool
) -> dict[str, Any]:
    Checkpoint.best_of(path)  # so that a wrong path is named before a missing extra
    onnx_models.check_installed()
    with reopened(path, ["train.device=cpu"], trust, needs_env=False) as trained:
        if trained.task.used_through:
            from rlbuf.recsys import bundle  # only now, as it imports polars

            if out.suffix.lower() == ".onnx":
                raise InputError("a recommender is exported as a folder: leave .onnx out of --out.")
            return {"format": "bundle"} | bundle.write(trained, k or 10, scores, out)
        if form != "onnx" and out.suffix.lower() != ".onnx":
            from rlbuf.recsys.simulator.serving import SlateRecommender, is_slate_policy

            if is_slate_policy(trained):
                with reopened(path, ["train.device=cpu"], trust) as in_env:
                    slates = SlateRecommender(in_env)
                    return {"format": "bundle"} | slates.export(
                        k or slates.env.slate_size, scores, out
                    )
        if form == "bundle":
            raise InputError(
                f"{trained.checkpoint.folder} is no recommender. Export it with --format onnx."
            )
        if out.suffix.lower() != ".onnx" or os.path.isdir(out):
            raise InputError(
                f"--out must be a file that ends in .onnx, not {out}. "
                "To export the run's buffer instead, add --format minari."
            )
        spec, record = trained.task.spec, trained.team.wrappers or {}
        carried = Carried(record, trained.problem.observation_space, spec.env.mask_key)
        name_others(record)
        return {"format": "onnx"} | onnx_models.write_policy(
            trained.team, carried, spec.frames, out
        )
