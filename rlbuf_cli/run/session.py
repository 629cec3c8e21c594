"""Starting, resuming and scoring runs: everything is checked before anything is written."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rlbuf.agents.spaces.tree import SpaceError, space_from_json, space_to_json
from rlbuf.buffers import FormatError
from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.saving import STATE
from rlbuf.envs.collect.collector import Collector
from rlbuf.envs.collect.group import Group
from rlbuf.envs.errors import EnvError

from ..errors import InputError, RunError
from ..spec.draft import Draft
from ..spec.model import Spec
from ..spec.resolve import blaming, code_in, resolve
from ..spec.yaml_text import dotted
from . import assembly
from .checkpoints import Checkpoint
from .directory import BUFFER, BUFFER_AT_FAILURE, LATEST, RunDirectory, check_free, default_path
from .evaluation import evaluate
from .interrupts import deferring_signals
from .trainer import Trainer, Watcher

# What a resumed run may change: where it runs, how far it goes, and what it reports.
_FREE_ON_RESUME = (
    "train.steps", "train.checkpoint_every", "train.threads", "train.device", "train.backend",
    "env.import", "env.workers", "buffer.storage", "eval.every", "eval.episodes", "log",
)  # fmt: skip


@dataclass
class Result:
    run_dir: Path
    steps: int
    updates: int
    seconds: float
    eval: dict[str, Any] | None
    finished: bool
    best_step: int | None
    imports_code: bool
    signal: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "run_dir": str(self.run_dir),
            "steps": self.steps,
            "updates": self.updates,
            "seconds": self.seconds,
            "steps_per_second": self.steps / self.seconds if self.seconds else 0.0,
            "finished": self.finished,
            "best_step": self.best_step,
            "eval": self.eval,
        }


def command_for(verb: str, path: Path, trust: bool = False) -> str:
    return f"rlbuf {verb} {shlex.quote(str(path))}" + " --trust" * trust


@contextlib.contextmanager
def _configured(spec: Spec) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(spec.train.threads)
    seed = int(assembly.generator(spec.seed, assembly.Source.GLOBAL).integers(2**32))
    try:
        with assembly.seeded_globals(seed):
            yield
    finally:
        torch.set_num_threads(threads)


def start(
    draft: Draft,
    out: Path | None = None,
    overwrite: bool = False,
    stop_after: int | None = None,
    watcher: Watcher | None = None,
) -> Result:
    watcher = watcher or Watcher()
    if out is not None:
        check_free(out, overwrite)
    spec = resolve(draft, watcher.note)
    with _configured(spec), contextlib.ExitStack() as stack:
        parts = _assemble(spec, draft, out or default_path(spec), stack)
        directory = RunDirectory.create(out or default_path(spec), overwrite)
        stack.callback(_close, directory)
        return _train(Trainer(spec, *parts, directory, watcher), stop_after, is_new=True)


def resume(
    path: Path,
    assignments: Sequence[str] = (),
    trust: bool = False,
    stop_after: int | None = None,
    watcher: Watcher | None = None,
) -> Result:
    watcher = watcher or Watcher()
    folder = Checkpoint(path).folder
    if folder.resolve().name != LATEST:
        raise InputError(
            f"{folder} is not the latest checkpoint of a run, so it cannot be resumed. "
            "Give the run directory."
        )
    with contextlib.ExitStack() as stack:
        directory = RunDirectory(
            folder.parent if folder.name == LATEST else folder.resolve().parent
        )
        stack.callback(_close, directory)
        checkpoint = Checkpoint(folder)  # again, now that no other process can replace it
        draft, manifest = checkpoint.draft(), checkpoint.manifest
        for key in draft.override(assignments):
            if not any(f"{dotted(key)}.".startswith(f"{free}.") for free in _FREE_ON_RESUME):
                raise InputError(
                    f"--set: {dotted(key)} cannot change in the middle of a run. "
                    f"These can: {', '.join(_FREE_ON_RESUME)}."
                )
        spec = _resolve_saved(draft, trust, watcher.note)
        if (
            spec.train.steps < manifest["step"]
            and spec.train.steps != manifest["spec"]["train"]["steps"]
        ):
            raise InputError(
                f"--set: train.steps cannot be below the {manifest['step']:,} already done."
            )
        if (
            manifest["step"] >= spec.train.steps
            and manifest["eval"]
            and _buffer_is_current(checkpoint)
        ):
            checkpoint.weights()  # so that damage is reported
            return Result(
                directory.path, manifest["step"], manifest["updates"], manifest["seconds"],
                manifest["eval"], True, manifest["best_step"], bool(code_in(checkpoint.draft())),
            )  # fmt: skip
        stack.enter_context(_configured(spec))
        trainer = Trainer(spec, *_assemble(spec, draft, folder, stack), directory, watcher)
        _check_spaces(checkpoint, trainer.collector.group)
        with blaming(draft, ("env",), EnvError):
            trainer.restore(checkpoint)
        return _train(trainer, stop_after, is_new=False)


def score(
    path: Path,
    assignments: Sequence[str] = (),
    episodes: int | None = None,
    seed: int | None = None,
    trust: bool = False,
    tick: Callable[[int, int], None] = lambda finished, total: None,
) -> dict[str, Any]:
    """Evaluate a checkpoint. By default on the episodes behind the run's own `eval/` metrics."""
    checkpoint = Checkpoint(path)
    weights = checkpoint.weights()
    draft = checkpoint.draft()
    draft.set(("train", "device"), "auto", draft.source)
    draft.override(assignments)
    if episodes is not None:
        draft.set(("eval", "episodes"), episodes, "--episodes")
    if seed is not None:
        draft.set(("seed",), seed, "--seed")
    spec = _resolve_saved(draft, trust)
    with checkpoint.interpreting():
        spaces = [
            space_from_json(checkpoint.manifest[f"{n}_space"]) for n in ("observation", "action")
        ]

    def open_group(count: int) -> Group:
        with blaming(draft, ("env",), EnvError):
            group = assembly.make_group(spec, assembly.make_recipe(spec), count)
        try:
            _check_spaces(checkpoint, group, bounds=False)
        except InputError:
            group.close()
            raise
        return group

    with _configured(spec):
        agent = assembly.make_agent(spec, draft, spaces[0], spaces[1], spec.train.device)
        with blaming(draft, ("agent",), ValueError):
            agent.load_weights(weights)
        try:
            result = evaluate(agent, open_group, spec, tick=lambda n: tick(n, spec.eval.episodes))
        except (EnvError, SpaceError) as error:
            raise RunError(f"{error}.") from error
    facts = {"checkpoint": str(checkpoint.folder), "step": checkpoint.manifest["step"]}
    return facts | {"env": spec.env.id, "agent": spec.agent["kind"], "seed": spec.seed} | result


def _resolve_saved(draft: Draft, trust: bool, note: Callable[[str], None] = Watcher().note) -> Spec:
    code = code_in(draft)
    if code and not trust:
        raise InputError(
            f"the checkpoint {draft.source} would import and run {', '.join(map(os.path.normpath, code))}. "
            "If you trust that code, add --trust; or name your own copy with --set env.import=PATH."
        )
    return resolve(draft, note)


def _check_spaces(checkpoint: Checkpoint, group: Group, bounds: bool = True) -> None:
    def outline(node: Any) -> Any:
        if isinstance(node, dict):
            return {k: outline(v) for k, v in node.items() if bounds or k not in ("low", "high")}
        return [outline(part) for part in node] if isinstance(node, list) else node

    for name in ("observation_space", "action_space"):
        saved, now = checkpoint.manifest[name], getattr(group, name)
        if outline(saved) != outline(space_to_json(now)):
            raise InputError(
                f"{group.name} has the {name.replace('_', ' ')} {now}, but the checkpoint "
                f"{checkpoint.folder} was trained on {space_from_json(saved)}."
            )


def _buffer_is_current(checkpoint: Checkpoint) -> bool:
    try:
        with Archive(checkpoint.folder.resolve().parent / BUFFER) as archive:
            return bool(archive.json(STATE)["notes"].get("step") == checkpoint.manifest["step"])
    except (OSError, FormatError):
        return False


def _assemble(
    spec: Spec, draft: Draft, near: Path, stack: contextlib.ExitStack
) -> tuple[Any, Any, Any, Any]:
    recipe = assembly.make_recipe(spec)
    with blaming(draft, ("env",), EnvError):
        group = assembly.make_group(spec, recipe, spec.env.num_envs)
        stack.callback(group.close)
        agent = assembly.make_agent(
            spec, draft, group.observation_space, group.action_space, spec.train.device
        )
        buffer = assembly.make_buffer(spec, draft, group, agent, near)
        return recipe, Collector(group, spec.seed, spec.frames), agent, buffer


def _close(directory: RunDirectory) -> None:
    with contextlib.suppress(OSError):  # a full disk has been reported already
        directory.close()


def _save_buffer(trainer: Trainer, name: str) -> None:
    trainer.watcher.tick(trainer, "saving")
    trainer.buffer.notes = {
        "env": trainer.spec.env.id,
        "agent": trainer.spec.agent["kind"],
        "step": trainer.at.step,
        "action_space": space_to_json(trainer.collector.group.action_space),
    }
    trainer.buffer.save(trainer.directory.path / name)


def _train(trainer: Trainer, stop_after: int | None, is_new: bool) -> Result:
    at, path = trainer.at, trainer.directory.path
    imports_code = bool(code_in(Draft(trainer.spec.to_dict(), "", path)))
    with deferring_signals(trainer.stop):
        try:
            trainer.directory.write_spec(trainer.spec)
            if is_new:
                trainer.save()
            trainer.run(stop_after)
            _save_buffer(trainer, BUFFER)
            (path / BUFFER_AT_FAILURE).unlink(missing_ok=True)
            evaluation = at.evaluation if at.evaluation_step == at.step else None
            if evaluation is None and trainer.stop.signal is None:
                evaluation = trainer.score()  # a paused run reports a score, but records none
        except (EnvError, SpaceError, RunError, OSError, MemoryError) as error:
            raise _failure(trainer, error, imports_code) from error
    return Result(
        path, at.step, at.updates, at.seconds, evaluation, trainer.finished, at.best_step,
        imports_code, None if trainer.finished else trainer.stop.signal,
    )  # fmt: skip


def _failure(trainer: Trainer, error: Exception, imports_code: bool) -> RunError:
    path = trainer.directory.path
    cause = str(error) or "out of memory"
    if isinstance(error, OSError):
        cause = f"cannot write {error.filename or path}: {error.strerror}"
    text = f"the run stopped at step {trainer.at.step:,}: {cause.rstrip('.')}."
    with contextlib.suppress(InputError):
        step = Checkpoint(path).manifest["step"]
        command = command_for("train --resume", path, imports_code)
        text += f"\nThe checkpoint of step {step:,} is whole: {command}"
    if not isinstance(error, OSError | MemoryError) and len(trainer.buffer):
        with contextlib.suppress(OSError):
            trainer.metrics.finish_line()
            _save_buffer(trainer, BUFFER_AT_FAILURE)
            text += (
                f"\nThe rows up to the failure: {command_for('inspect', path / BUFFER_AT_FAILURE)}"
            )
    return RunError(text)
