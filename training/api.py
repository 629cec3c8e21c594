"""Training, scoring and acting from Python."""

import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from rlbuf.core import privacy
from rlbuf.core.errors import InputError, called_from_python
from rlbuf.envs.factory import Env

from .callbacks import EVENTS, Callback
from .evaluation import scorer
from .evaluation.policy import LoadedPolicy as LoadedPolicy
from .run import session
from .run.loader import reopened
from .spec.source import SpecSource
from .tasks.base import Score

PathLike = str | os.PathLike[str]


@called_from_python()
def train(
    spec: PathLike | Mapping[str, Any] = MappingProxyType({}),
    env_fn: Callable[[], Env] | None = None,
    callbacks: Iterable[Callback] = (),
    *,
    out: PathLike | None = None,
    name: str | None = None,
    changes: Sequence[str] = (),
    overwrite: bool = False,
    stop_after: int | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Returns what `rlbuf train --json` prints. `spec` is a file, a dict or an example's name; or
    an env's id, or its `file.py:name`.

    A run directory in its place is resumed. `env_fn` makes one env, instead of `env.id`. `changes`
    are as for `--set`.
    """
    if not isinstance(spec, str | os.PathLike | Mapping):
        raise InputError(f"{spec!r} is no spec. To train on what it makes, pass it as env_fn.")
    options = session.Options(stop_after, tuple(callbacks))
    for callback in options.callbacks:
        if not any(hasattr(callback, name) for name in EVENTS):
            raise InputError(
                f"the callback {callback!r} has no on_log method, nor another of Callback's."
            )
    run = Path(spec) if not isinstance(spec, Mapping) and os.path.isdir(spec) else None
    with privacy.guarding(run or out), ExitStack() as stack:
        stack.callback(options.drop_trackers)
        if run is not None and (out is not None or name is not None or overwrite):
            raise InputError(f"{spec} is resumed in its place: leave out name, out and overwrite.")
        if run is not None:
            result = session.resume(run, changes, trust, options, env_fn)
        else:
            if isinstance(spec, Mapping):
                source = SpecSource(_plain(spec), "the spec", Path.cwd())
            else:
                source = SpecSource.open(spec, name)
            source.override(changes)
            source.env_fn = env_fn
            result = session.start(source, None if out is None else Path(out), overwrite, options)
        heard = result.signal
        while result.asked:
            again = replace(options, stop_after=0) if result.was_paused else options
            result = session.resume(result.run_dir, result.asked, True, again, env_fn)
    if heard := heard or result.signal:  # the run is saved: let the signal do what it would have
        signal.raise_signal(heard)
    return result.facts


def _plain(value: object) -> object:
    """As YAML could hold it, since the run saves its spec."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str | int | float | None):
        raise InputError(f"a spec holds plain values, not a {type(value).__name__}. Use env_fn.")
    return value


@called_from_python()
def evaluate(
    checkpoint: PathLike,
    env_fn: Callable[[], Env] | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    changes: Sequence[str] = (),
    trust: bool = False,
    stochastic: bool | None = None,
    record: PathLike | None = None,
    against: PathLike | None = None,
) -> Score:
    """Returns what `rlbuf eval --json` prints."""
    with privacy.guarding(record):
        return scorer.score(
            Path(checkpoint), changes, episodes, seed, trust, env_fn,
            stochastic=stochastic, record=None if record is None else Path(record),
            against=None if against is None else os.fspath(against),
        )  # fmt: skip


@called_from_python()
def load_policy(
    checkpoint: PathLike,
    *,
    trust: bool = False,
    device: str | None = None,
    changes: Sequence[str] = (),
    wrapped: bool = False,
    player: str | None = None,
) -> LoadedPolicy:
    """Needs no env. `trust` imports the run's code, which only your own agent or encoder needs.

    It runs where it was trained, unless `device` says otherwise. It acts in the bare env; with
    `wrapped`, in one that has all the wrappers of training. `player` says whose, in a game.
    """
    changes = [*changes, *[f"train.device={device}"] * bool(device)]
    with reopened(Path(checkpoint), changes, trust, needs_env=False) as trained:
        if trained.task.used_through:
            raise InputError(f"{trained.checkpoint.folder} is {trained.task.used_through}.")
        record = trained.team.wrappers or {}
        if wrapped:
            record = {"statistics": record.get("statistics", {})}
        return LoadedPolicy(trained.of_player(player), record)


@called_from_python()
def estimate(
    policy: PathLike,
    data: PathLike,
    *,
    changes: Sequence[str] = (),
    stochastic: bool = False,
    gamma: float = 1.0,
    trust: bool = False,
) -> Score:
    """Returns what `rlbuf estimate --json` prints. `policy` is a run, a checkpoint or "uniform"."""
    from .evaluation import estimator  # only now, as it imports scipy

    return estimator.estimate(os.fspath(policy), Path(data), changes, stochastic, gamma, trust)
