"""Which run a checkpoint goes on with, and what may change as it does."""

import os
from collections.abc import Sequence
from pathlib import Path

from rlbuf.core.errors import InputError, Key, dotted

from ..saved import directory as files
from ..saved.checkpoints import Checkpoint
from ..saved.named_files import leaves
from ..spec.model import Spec
from ..spec.source import SpecSource, changes_option
from .loader import resolve_saved

# What a resumed run may change, besides where its files lie.
_FREE_ON_RESUME = (
    "train.steps", "train.checkpoint_every", "train.threads", "train.device", "train.backend",
    "env.import", "env.workers", "buffer.storage", "eval.every", "eval.episodes", "eval.env", "log",
    "agent.lr_final", "agent.clip_final", "train.updates", "cluster", "eval.share", "train.stop_at",
    "train.patience", "eval.margin", "train.minutes", "eval.max_steps",
)  # fmt: skip


def continued(checkpoint: Checkpoint, source: SpecSource, keys: Sequence[Key], trust: bool) -> Spec:
    """`source` is the checkpoint's, in which these settings have been changed."""
    option = changes_option()
    is_chosen = checkpoint.manifest["is_validated"] and checkpoint.manifest["best_step"]

    def refuse_unless_free(key: Key, paths: Sequence[str] = ()) -> None:
        free = (*_FREE_ON_RESUME, *(f"data.{name}" for name in paths))
        is_moved = _is_moved(checkpoint.source().get(*key), source.get(*key))
        if key[:2] == ("eval", "env") and is_chosen and not is_moved:
            raise InputError(
                f"{option}: eval.env cannot change now, as the best checkpoint was chosen in the "
                "old one. Score a checkpoint in another env with eval."
            )
        if not (is_moved or any(f"{dotted(key)}.".startswith(f"{name}.") for name in free)):
            raise InputError(
                f"{option}: {dotted(key)} cannot change in the middle of a run. "
                f"The places of files can, and these: {', '.join(_FREE_ON_RESUME)}."
            )

    for key in (key for key in keys if key[0] != "data"):
        refuse_unless_free(key)
    spec, done = resolve_saved(source, trust), checkpoint.manifest["step"]
    for key in (key for key in keys if key[0] == "data"):
        refuse_unless_free(key, spec.task.settings.paths)
    if spec.collects and source.get("train", "steps") is None and not spec.is_open_ended:
        raise InputError(f"{option}: a rate that moves over the run needs train.steps too.")
    if spec.length < min(done, checkpoint.planned_steps() or done):
        name = "steps" if "train.updates" in spec.unused else "updates"
        raise InputError(f"{option}: train.{name} cannot be below the {done:,} already done.")
    return spec


def _is_moved(before: object, now: object) -> bool:
    """Whether a setting differs only in the files that it names."""
    if isinstance(before, list) and isinstance(now, list):
        before, now = dict(enumerate(before)), dict(enumerate(now))
    if isinstance(before, dict) and isinstance(now, dict):
        changed = [name for name in before.keys() | now.keys() if before.get(name) != now.get(name)]
        return bool(changed) and all(_is_moved(before.get(n), now.get(n)) for n in changed)
    return isinstance(before, str) and isinstance(now, str) and os.path.isabs(before)


def run_directory(folder: Path) -> Path:
    if folder.resolve().name != files.LATEST:
        raise InputError(
            f"{folder} is not the latest checkpoint of a run, so it cannot be resumed. "
            "Give the run directory."
        )
    return (folder if folder.name == files.LATEST else folder.resolve()).parent


def is_edited(checkpoint: Checkpoint) -> bool:
    settings = leaves(checkpoint.source().values)
    places = {*map(tuple, checkpoint.manifest["places"]), ("eval", "stochastic")}
    recorded = leaves(checkpoint.record())
    return any(settings.get(key) != recorded[key] for key in recorded.keys() - places)
