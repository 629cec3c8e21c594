"""Starting and resuming runs: everything is checked before anything is written."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rlbuf.agents.spaces.tree import brief
from rlbuf.agents.team import members_of
from rlbuf.buffers import FormatError
from rlbuf.buffers.files.archive import Archive
from rlbuf.buffers.files.saving import STATE
from rlbuf.envs.errors import EnvError

from ..errors import InputError, worded
from ..spec.draft import Draft, changes_option
from ..spec.idle import idle_with
from ..spec.model import Spec
from ..spec.resolve import blaming, code_in, resolve
from ..spec.yaml_text import dotted
from . import assembly, tensorboard
from .checkpoints import Checkpoint
from .directory import (
    BUFFER,
    BUFFER_AT_FAILURE,
    LATEST,
    METRICS,
    RUNS,
    SPEC,
    RunDirectory,
    check_free,
    seat_files,
)
from .evaluation import EnvJudge, Judge
from .interrupts import deferring_signals
from .metrics import is_whole
from .outcome import Result, failure
from .reopening import check_spaces, resolve_saved
from .sources import EnvSource, LocalSource, Source
from .trainer import Trainer
from .watching import Watcher

# What a resumed run may change: where it runs, how far it goes, and what it reports.
_FREE_ON_RESUME = (
    "train.steps", "train.checkpoint_every", "train.threads", "train.device", "train.backend",
    "env.import", "env.workers", "buffer.storage", "eval.every", "eval.episodes", "log",
    "agent.lr_final", "agent.clip_final", "train.updates", "data.path", "data.embeddings",
    "data.cache", "cluster", "eval.env",
)  # fmt: skip

MakeSource: TypeAlias = Callable[..., EnvSource]
"""Takes what `LocalSource` does."""


def check(draft: Draft, watcher: Watcher) -> tuple[Spec, bool]:
    """Refuse whatever `start` would, and write nothing. Also says if the run would get a score."""
    spec = resolve(draft, watcher.note)
    with assembly.configured(spec), contextlib.ExitStack() as stack:
        source, judge = _assemble(spec, draft, RUNS, stack, watcher, LocalSource)
        _take_weights(spec, source, draft)
    return spec, judge is not None


def start(
    draft: Draft,
    out: Path | None = None,
    overwrite: bool = False,
    stop_after: int | None = None,
    watcher: Watcher | None = None,
    make_source: MakeSource = LocalSource,
) -> Result:
    watcher = watcher or Watcher()
    if out is not None:
        check_free(out, overwrite)
    spec = resolve(draft, watcher.note)
    if out is not None:
        check_free(out, overwrite, _inputs(spec))
    with assembly.configured(spec), contextlib.ExitStack() as stack:
        parts = _assemble(spec, draft, out or RUNS, stack, watcher, make_source)
        _take_weights(spec, parts[0], draft)
        directory = RunDirectory.create(out, overwrite) if out else RunDirectory.under_runs(spec)
        stack.callback(directory.close)
        return _train(Trainer(spec, *parts, directory, watcher), stop_after, is_new=True)


def resume(
    path: Path,
    assignments: Sequence[str] = (),
    trust: bool = False,
    stop_after: int | None = None,
    watcher: Watcher | None = None,
    env_fn: Callable[[], Any] | None = None,
    make_source: MakeSource = LocalSource,
) -> Result:
    watcher = watcher or Watcher()
    with contextlib.ExitStack() as stack:
        directory = RunDirectory(_run_directory(Checkpoint(path).folder))
        stack.callback(directory.close)
        checkpoint = Checkpoint(path)  # again, now that no other process can replace it
        draft, manifest = _continued(checkpoint, assignments), checkpoint.manifest
        if _is_edited(directory.path / SPEC, checkpoint):
            watcher.note(
                f"{directory.path / SPEC} is only a record, and the checkpoint's settings apply. "
                f"To change one, use {changes_option()}."
            )
        draft.env_fn = env_fn
        spec = resolve_saved(draft, trust, watcher.note)
        done = manifest["step"]
        if spec.length < min(done, checkpoint.planned_steps()):
            raise InputError(
                f"{changes_option()}: train.{spec.length_key} cannot be below the {done:,} already "
                "done."
            )
        is_over = done >= spec.length and manifest["eval"] and _saved_step(directory.path) == done
        if is_over and is_whole(directory.path / METRICS, checkpoint.training_state()["metrics"]):
            checkpoint.weights()  # so that damage is reported
            return Result(
                directory.path, done, manifest["updates"], manifest["seconds"],
                manifest["eval"], True, manifest["best_step"], bool(code_in(checkpoint.draft())),
                spec.on_log, manifest.get("why_torch"),
            )  # fmt: skip
        stack.enter_context(assembly.configured(spec))
        parts = _assemble(spec, draft, directory.path, stack, watcher, make_source)
        trainer = Trainer(spec, *parts, directory, watcher)
        if isinstance(trainer.source, EnvSource):
            check_spaces(checkpoint, trainer.source.group)
        with blaming(draft, ("env",), EnvError):
            trainer.restore(checkpoint)
        return _train(trainer, stop_after, is_new=False)


def _inputs(spec: Spec) -> Iterator[str]:
    """The files and folders that the spec names."""

    def strings(value: object) -> Iterator[str]:
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from strings(part)
        elif isinstance(value, str):
            yield from (value, value.rpartition(":")[0])  # the second is for `file:Class`

    env, data = spec.env, spec.data
    scoring = spec.eval.env.model_dump() if spec.eval.env else None
    named = [env.imports, spec.train.init_from, data and [data.path, data.embeddings]]
    yield from filter(os.path.isabs, filter(os.path.exists, strings(named)))
    yield from filter(os.path.isfile, strings([env.kwargs, env.wrappers, scoring]))


def _take_weights(spec: Spec, source: Source, draft: Draft) -> None:
    if spec.train.init_from is None:
        return
    key = ("train", "init_from")
    try:
        weights = Checkpoint(Path(spec.train.init_from)).weights()
        for name, table in source.tables.items():
            if not np.array_equal(weights.pop(name, ()), table):
                raise ValueError("its ids or embeddings come from other data.")
        source.agent.load_weights(weights)
    except ValueError as error:
        raise draft.error(key, f"train.init_from: {str(error).rstrip('.')}.") from None


def _run_directory(folder: Path) -> Path:
    if folder.resolve().name != LATEST:
        raise InputError(
            f"{folder} is not the latest checkpoint of a run, so it cannot be resumed. "
            "Give the run directory."
        )
    return (folder if folder.name == LATEST else folder.resolve()).parent


def _continued(checkpoint: Checkpoint, assignments: Sequence[str]) -> Draft:
    draft = checkpoint.draft()
    for key in draft.override(assignments):
        if not any(f"{dotted(key)}.".startswith(f"{free}.") for free in _FREE_ON_RESUME):
            raise InputError(
                f"{changes_option()}: {dotted(key)} cannot change in the middle of a run. "
                f"These can: {', '.join(_FREE_ON_RESUME)}."
            )
    return draft


def _is_edited(path: Path, checkpoint: Checkpoint) -> bool:
    try:
        return bool(path.read_bytes() != checkpoint.manifest["spec"].encode())
    except OSError:
        return False


def _saved_step(run: Path) -> int | None:
    """The step at which the run's buffer.npz was written."""
    try:
        with Archive(run / BUFFER) as archive:
            return int(archive.json(STATE)["notes"]["step"])
    except (OSError, FormatError, KeyError):
        return None


def _assemble(
    spec: Spec,
    draft: Draft,
    near: Path,
    stack: contextlib.ExitStack,
    watcher: Watcher,
    make_source: MakeSource,
) -> tuple[Source, Judge | None]:
    source, judge = _make_parts(spec, draft, near, stack, watcher, make_source)
    agent = source.learners[0].agent
    if spec.train.backend == "compiled" and agent.why_torch:
        problem = f"train.backend is compiled, and {agent.why_torch}. Use auto."
        raise draft.error(("train", "backend"), problem)
    for key, reason in idle_with(agent, spec):
        watcher.note(f"{draft.origin(key)}: {dotted(key)} has no effect {reason}.")
    return source, judge


def _make_parts(
    spec: Spec,
    draft: Draft,
    near: Path,
    stack: contextlib.ExitStack,
    watcher: Watcher,
    make_source: MakeSource,
) -> tuple[Source, Judge | None]:
    if spec.log.tensorboard:
        tensorboard.check_installed()
    if spec.data is not None:
        if make_source is not LocalSource:
            raise InputError("--cluster collects from envs, and this spec trains from a file.")
        from . import from_data  # only now, as it imports polars

        return from_data.assemble(spec, draft, near, watcher)
    if spec.cluster and make_source is LocalSource:
        watcher.note(f"cluster has no effect without {worded('--cluster', 'a cluster')}.")
    scoring = None
    if spec.eval.env:  # tried first, as the env may allow only one instance
        with blaming(draft, ("eval", "env"), EnvError):
            scoring = assembly.make_group(spec, assembly.scoring_recipe(spec), 1)
            scoring.close()
    with blaming(draft, ("env",), EnvError):
        group = assembly.make_group(spec, assembly.make_recipe(spec), spec.env.num_envs)
        stack.callback(group.close)
        if scoring and (scoring.obs_fields, scoring.action_fields) != (
            group.obs_fields,
            group.action_fields,
        ):
            raise draft.error(
                ("eval", "env"),
                "eval.env must keep the shapes of the env's spaces, and it has "
                f"{brief(scoring.observation_space)} "
                f"and {brief(scoring.action_space)}.",
            )
        agent = assembly.make_agent(
            spec, draft, group.observation_space, group.action_space, group.seats, group.lookups
        )
        buffers = [
            assembly.make_buffer(spec, draft, group, member, near, seat)
            for seat, member in enumerate(members_of(agent))
        ]
        source = make_source(spec, group, agent, buffers)
        stack.callback(source.close_envs)
        return source, EnvJudge(spec)


def _train(trainer: Trainer, stop_after: int | None, is_new: bool) -> Result:
    at, path = trainer.at, trainer.directory.path
    imports_code = bool(code_in(Draft(trainer.spec.to_dict(), "", path)))
    with deferring_signals(trainer.stop), contextlib.ExitStack() as stack:
        try:
            if trainer.spec.log.tensorboard:
                board = tensorboard.TensorBoard(path, at.step)
                trainer.callbacks.append(stack.enter_context(contextlib.closing(board)))
            trainer.directory.write_spec(trainer.spec)
            if is_new:
                trainer.save()
            trainer.run(stop_after)
            trainer.save_buffer(BUFFER)
            for stale in seat_files(path, BUFFER_AT_FAILURE):
                stale.unlink(missing_ok=True)
            evaluation = at.evaluation if at.evaluation_step == at.step else None
            if evaluation is None and trainer.stop.signal is None:
                trainer.source.close_envs()
                evaluation = trainer.score()  # a paused run reports a score, but records none
        except Exception as error:  # the user's own agent or sampler may raise anything
            raise failure(trainer, error, imports_code) from error
    return Result(
        path, at.step, at.updates, at.seconds, evaluation or None, trainer.finished, at.best_step,
        imports_code, trainer.spec.on_log, trainer.why_torch,
        None if trainer.finished else trainer.stop.signal,
    )  # fmt: skip
