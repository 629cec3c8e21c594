"""Which export suits a file, and what to say of it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbuf.core.errors import InputError
from rlbuf.training.export import c_headers, minari_export, onnx_models
from rlbuf.training.export.trials import DRAWS, Trials
from rlbuf.training.run.loader import reopened
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.tasks.carried import Carried, name_others

from .inspection import steps_in
from .running import Reply
from .terminal.output import count, pairs, unwrapped


def _wrote(out: Path, form: str, facts: dict[str, Any], *rows: tuple[str, str]) -> Reply:
    how = {"minari": "with Minari", "c": "against the policy"}.get(form, "with onnxruntime")
    title = unwrapped(f"Wrote {out}, and checked it {how}", "bold")
    return Reply({"out": str(out), "format": form} | facts, [title, pairs(*rows)])


def of_buffer(path: Path, names: Sequence[str], out: Path) -> Reply:
    if out.suffix.lower() in (".onnx", ".h"):
        raise InputError(
            "a buffer is exported as a Minari folder. For a policy, give a checkpoint."
        )
    with steps_in(path, (), names) as (file, roles):
        facts = minari_export.write(file, roles, out)
    held = f"{count(facts['rows'], 'row')} in {count(facts['episodes'], 'episode')}"
    return _wrote(out, "minari", facts, ("holds", held))


def of_policy(
    path: Path, out: Path, form: str | None, k: int | None, scores: bool, trust: bool, greedy: bool,
    player: str | None,
) -> Reply:  # fmt: skip
    checkpoint = Checkpoint.best_of(path)  # so that a wrong path is named before a missing extra
    is_c = form == "c" or (form is None and out.suffix.lower() in (".h", ".hpp"))
    if not is_c:
        onnx_models.check_installed()
    is_file, is_slates = out.suffix.lower() in ((".h", ".hpp") if is_c else (".onnx",)), False
    if not is_file:
        from rlbuf.recsys.serving import servers  # only now, as it imports polars

        is_slates = form not in ("onnx", "c") and servers.is_slate_policy(checkpoint)
    with reopened(path, ["train.device=cpu"], trust, needs_env=is_slates) as trained:
        if is_slates or trained.task.used_through:
            if is_file:
                raise InputError(
                    f"a recommender is exported as a folder: leave {out.suffix} out of --out."
                )
            if server := servers.server_of(trained):
                k = min(k or server.usual_k, items := len(server.index))
                server.export(k, scores, out)
                ranks = f"the top {k} of {items:,} items; see its README.md"
                return _wrote(out, "bundle", {"items": items, "k": k}, ("ranks", ranks))
        if form == "bundle":
            raise InputError(
                f"{trained.checkpoint.folder} is no recommender. Export it with --format onnx."
            )
        if not is_file or os.path.isdir(out):
            raise InputError(
                f"--out must be a file that ends in .onnx, or .h for C, not {out}. "
                "To export the run's buffer instead, add --format minari."
            )
        trained = trained.of_player(player)
        spec, record = trained.task.spec, trained.team.wrappers or {}
        carried = Carried(record, trained.problem.observation_space, spec.env.mask_key)
        name_others(record)
        trained.team.samples &= not greedy
        trials = Trials(trained.team, carried, spec.frames)
        if is_c:
            subject = spec.subject if not spec.collects else checkpoint.source().get("env", "id")
            about = f"{spec.agent.kind} on {subject}, step {checkpoint.manifest['step']}"
            facts = c_headers.write_policy(trials, about, out)
            size = f"{facts['bytes']:,} bytes of constants, and {facts['work_bytes']:,} to work in"
            return _wrote(out, "c", facts, ("call", facts["function"]), ("size", size))
        facts = onnx_models.write_policy(trials, out)
    rows = [
        (side[:-1], f"{name}: {field['dtype']}, {' x '.join(map(str, field['shape']))}")
        for side in ("inputs", "outputs")
        for name, field in facts[side].items()
    ]
    if DRAWS in facts["inputs"]:
        rows.append(("samples", "give it standard normal draws; --greedy exports it without"))
    return _wrote(out, "onnx", facts, *rows)
