"""rlbuf train"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from rlbuf.core.errors import InputError
from rlbuf.training.spec.source import SpecSource

from ..terminal.output import console, count, duration, number, plain, print_json, say
from ..terminal.output import stdout_to_stderr as quietly

if TYPE_CHECKING:
    from rlbuf.training.run.outcome import Result


def train(
    spec: str | None,
    name: str | None,
    assignments: Sequence[str],
    seed: int | None,
    out: Path | None,
    overwrite: bool,
    resume: Path | None,
    stop_after: int | None,
    trust: bool,
    as_json: bool,
    cluster: str | None,
    send: Sequence[Path],
    trust_network: bool,
) -> int:
    if resume is not None:
        options = {"a SPEC": spec, "--name": name, "--seed": seed, "--out": out}
        for option, value in (options | {"--overwrite": overwrite or None}).items():
            if value is not None:
                raise InputError(
                    f"--resume continues a run with its own settings: leave out {option}."
                )
    elif spec is None:
        raise InputError("give a spec to train from, or --resume DIR. `rlbuf init` prints a spec.")
    else:
        from rlbuf.core.notes import hearing_notes

        with hearing_notes(functools.partial(say, "note", "yellow")):
            source = SpecSource.open(spec, name)
        source.override(assignments)
        if seed is not None:
            source.set(("seed",), seed, "--seed")

    if send and cluster is None:
        raise InputError("--send names files for --cluster, which is not given.")

    with quietly(), contextlib.ExitStack() as stack:
        if cluster is not None:
            from rlbuf.training.cluster.connection import Cluster

            connection = stack.enter_context(contextlib.closing(Cluster(cluster, trust_network)))

        from rlbuf.training.run import session  # only now: bad input is refused without torch
        from rlbuf.training.run.outcome import command_for

        from ..terminal.progress import Display

        how = session.Options(stop_after, watch=stack.enter_context(Display()).tick)
        if cluster is not None:
            from rlbuf.training.cluster.env_task import ClusterTask
            from rlbuf.training.cluster.footprint import Footprint

            footprint = stack.enter_context(contextlib.closing(Footprint()))
            make_task = functools.partial(
                ClusterTask, cluster=connection, extra_files=send, footprint=footprint
            )
            how = dataclasses.replace(how, make_task=make_task)
        if resume is None:
            result = session.start(source, out, overwrite, how)
        else:
            result = session.resume(resume, assignments, trust, how)

    words = ["--cluster", cluster, *(f"--send={path}" for path in send)] if cluster else []
    words += ["--trust-network"] * trust_network
    command = command_for("train --resume", result.run_dir, result.imports_code)
    command = f"{command} {shlex.join(words)}".rstrip()
    if result.signal is not None:
        say("stopped", "yellow", f"saved at step {result.steps:,}. Continue with:\n  {command}")
    if as_json:
        print_json(result.to_json())
    elif result.signal is None:
        _summarize(result, command)
    return 0 if result.signal is None else 128 + result.signal


def _summarize(result: Result, resuming: str) -> None:
    from rlbuf.training.run.outcome import command_for
    from rlbuf.training.saved.directory import BUFFER, LATEST

    from .evaluate import show_score

    out, path, trust = console(), result.run_dir, result.imports_code
    speed = number(result.to_json()["steps_per_second"])
    work = f"{count(result.steps, 'step')} and {count(result.updates, 'update')}"
    rows: list[tuple[str, object]] = [
        ("trained", f"{work} in {duration(result.seconds)} ({speed} steps/s)")
    ]
    if result.updates:
        rows.append(
            ("updates", f"in torch, as {result.why_torch}" if result.why_torch else "compiled")
        )
    places: list[tuple[str, object]] = []
    if result.best_step not in (None, result.steps):
        places.append(
            ("best", f"step {result.best_step:,}; the last weights are in {path / LATEST}")
        )
    out.print()
    out.print(Text("Finished", "bold green") if result.finished else Text("Paused", "bold yellow"))
    show_score(out, result.eval, rows, [*places, ("saved in", path)])
    of_estimate = (
        result.eval.get("findings", [])
        if result.eval and "held_out_episodes" in result.eval
        else []
    )
    for finding in [*of_estimate, *result.findings]:
        out.print()
        label = f"{finding['severity']} {finding['code']}: "
        out.print(Text.assemble((label, "bold yellow"), plain(finding["message"])))
    out.print("\nNext", style="bold")
    commands = [resuming] * (not result.finished)
    if result.used_through:
        commands.append(command_for("recommend", path, trust) + " --user ID")
    elif "held_out_episodes" in (result.eval or {}):
        commands.append(command_for("estimate", path, trust) + " --data FILE")
        commands.append(command_for("act", path, trust) + " --input FILE --out FILE")
    elif result.eval:
        commands.append(
            command_for("eval", path, trust) + " --episodes 100" * ("episodes" in result.eval)
        )
    commands.append(command_for("inspect", path / BUFFER))
    for command in commands:
        out.print(plain(f"  {command}"), soft_wrap=True)
