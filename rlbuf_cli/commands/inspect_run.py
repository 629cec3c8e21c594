"""rlbuf inspect, for a checkpoint or a run directory."""

from pathlib import Path
from typing import Any

from rich.console import Console

from rlbuf.buffers.storage.memory import format_bytes
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.saved.diagnosis import findings_of
from rlbuf.training.saved.directory import BEST, LATEST

from ..terminal.output import count, number, pairs, plain


def report_on(path: Path) -> dict[str, Any]:
    """Every file's checksum is verified. Nothing is imported."""
    checkpoint = Checkpoint.best_of(path)
    latest = Checkpoint(path) if (path / LATEST).exists() else checkpoint  # of a whole run
    weights, manifest, source = checkpoint.weights(), checkpoint.manifest, checkpoint.source()
    return {
        "kind": "checkpoint",
        "path": str(checkpoint.folder),
        **{key: manifest.get(key) for key in ("format", "rlbuf", "step", "updates", "eval")},
        "agent": source.get("agent", "kind"),
        "trained_on": source.get("data", "path")
        or source.get("data", "kind")
        or source.get("env", "id"),
        "imports": source.get("env", "import") or [],
        "resumable": latest.manifest["state"] is not None and latest.folder.name != BEST,
        "bytes": sum(
            f.stat().st_size for f in {*checkpoint.verified_files(), *latest.verified_files()}
        ),
        "weights": {name: list(array.shape) for name, array in sorted(weights.items())},
        "findings": findings_of(latest) if latest.folder.name == LATEST else [],
    }


def show(report: dict[str, Any], out: Console) -> None:
    out.print(plain(report["path"], "bold"), soft_wrap=True)
    work = f"{count(report['step'], 'step')} and {count(report['updates'], 'update')}"
    use = "can be resumed" if report["resumable"] else "weights only"
    rows: list[tuple[str, object]] = [
        (
            "holds",
            f"{report['agent']} on {report['trained_on'] or 'tasks from Python'}, after {work}",
        ),
        ("files", f"{format_bytes(report['bytes'])}, whole; {use}"),
        ("format", f"{report['format']}, written by rlbuf {report['rlbuf']}"),
    ]
    score = report["eval"] or {}
    rows += [
        (key.replace("_", " "), number(score[key]))
        for key in ("mean_return", "hit_rate")
        if key in score
    ]
    rows += [("imports", name) for name in report["imports"]]
    out.print(pairs(*rows))
