"""The commands that make a run: train and import."""

import contextlib
import dataclasses
import functools
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlbuf.core import startup
from rlbuf.core.errors import InputError

from ..running import Reply
from .options import (
    Assignments,
    ClusterAddress,
    Send,
    SpecName,
    Trust,
    TrustNetwork,
    counting,
    valued,
)


def train(
    spec: Annotated[
        str | None,
        Argument(metavar="[SPEC]", help="An env, a YAML file or an example."),
    ] = None,
    name: SpecName = None,
    assignments: Assignments = [],
    seed: Annotated[int | None, Option(help="Short for --set seed=S.")] = None,
    out: Annotated[Path | None, valued("DIR", "The run directory. Default: under runs/.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a run in --out.")] = False,
    resume: Annotated[Path | None, valued("DIR", "Continue this run from its checkpoint.")] = None,
    stop_after: Annotated[int | None, counting("Pause at the first step from N on.")] = None,
    cluster: ClusterAddress = None,
    trust_network: TrustNetwork = False,
    send: Send = [],
    trust: Trust = False,
) -> Reply:
    """Train an agent on an env, or as a spec describes."""
    from rlbuf.training.spec.source import SpecSource

    if resume is not None:
        options = {"a SPEC": spec, "--name": name, "--seed": seed, "--out": out}
        for option, value in (options | {"--overwrite": overwrite or None}).items():
            if value is not None:
                raise InputError(
                    f"--resume continues a run with its own settings: leave out {option}."
                )
    elif spec is None:
        raise InputError("give an env's id, a spec, or --resume DIR. `rlbuf init` prints a spec.")
    else:
        source = SpecSource.open(spec, name)
        source.override(assignments)
        if seed is not None:
            source.set(("seed",), seed, "--seed")
    if send and cluster is None:
        raise InputError("--send names files for --cluster, which is not given.")

    with contextlib.ExitStack() as stack:
        if cluster is not None:
            from rlbuf.training.cluster.connection import Cluster

            connection = stack.enter_context(contextlib.closing(Cluster(cluster, trust_network)))

        startup.import_with_torch("rlbuf.training.run.session")  # bad input is refused before
        from rlbuf.training.run import session
        from rlbuf.training.run.outcome import command_for

        from ..terminal import output, progress, scores

        how = session.Options(stop_after, watch=stack.enter_context(progress.Display()).tick)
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
    if result.signal is None:
        return Reply(result.facts, scores.of_training(result, command))
    step = result.facts["steps"]
    output.say("stopped", "yellow", f"saved at step {step:,}. Continue with:\n  {command}")
    return Reply(result.facts, "", 128 + result.signal)


def import_model(
    model: Annotated[Path, Argument(metavar="MODEL.zip", help="A Stable-Baselines3 model.")],
    env: Annotated[str, valued("ID", "The env that it was trained on, or its FILE.py:NAME.")],
    normalizer: Annotated[
        Path | None, valued("FILE", "What VecNormalize saved. It needs --trust.")
    ] = None,
    trust: Annotated[bool, Option("--trust", help="Allow that file to be unpickled.")] = False,
    assignments: Assignments = [],
    out: Annotated[Path | None, valued("DIR", "The run directory. Default: under runs/.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a run in --out.")] = False,
) -> Reply:
    """Make a run of a Stable-Baselines3 model, to score, export, compare or train on."""
    from rlbuf.training.starter import sb3_import

    from ..terminal import progress, scores

    with progress.Display():
        result = sb3_import.run_from(model, env, normalizer, trust, assignments, out, overwrite)
    return Reply(result.facts | {"imported": result.imported}, scores.of_import(result))
