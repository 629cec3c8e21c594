"""Training, scoring and acting from Python."""

import os
import signal
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.agents import Agent
from rlbuf.agents.team import Team
from rlbuf.buffers.data import Nested, map_leaves
from rlbuf.envs.collect.episodes import Sight
from rlbuf.envs.collect.group import allocate, fields_of, row_of, write_row

from .errors import InputError, called_from_python
from .run import scoring, session
from .run.checkpoints import Checkpoint
from .run.reopening import reopen
from .run.watching import Callback, Watcher
from .spec.draft import Draft

PathLike = str | os.PathLike[str]


class _Warner(Watcher):
    def __init__(self, callbacks: Iterable[Callback] = ()) -> None:
        self.callbacks = tuple(callbacks)
        for callback in self.callbacks:
            if not any(hasattr(callback, name) for name in ("on_log", "on_eval", "on_checkpoint")):
                raise InputError(
                    f"the callback {callback!r} has no on_log, on_eval or on_checkpoint method."
                )

    def note(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


@called_from_python()
def train(
    spec: PathLike | Mapping[str, Any],
    env_fn: Callable[[], Any] | None = None,
    callbacks: Iterable[Callback] = (),
    *,
    out: PathLike | None = None,
    name: str | None = None,
    changes: Sequence[str] = (),
    overwrite: bool = False,
    stop_after: int | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Returns what `rlbuf train --json` prints. `spec` is a file, a dict or an example's name.

    A run directory in its place is resumed. `env_fn` makes one env, instead of `env.id`. `changes`
    are as for `--set`.
    """
    watcher = _Warner(callbacks)
    if not isinstance(spec, Mapping) and os.path.isdir(spec):
        if out is not None or name is not None or overwrite:
            raise InputError(f"{spec} is resumed in its place: leave out name, out and overwrite.")
        result = session.resume(Path(spec), changes, trust, stop_after, watcher, env_fn)
    else:
        if isinstance(spec, Mapping):
            draft = Draft(_plain(spec), "the spec", Path.cwd())
        else:
            draft = Draft.open(spec, name)
        draft.override(changes)
        draft.env_fn = env_fn
        result = session.start(
            draft, None if out is None else Path(out), overwrite, stop_after, watcher
        )
    if result.signal is not None:  # the run is saved: now let the signal do what it would have
        signal.raise_signal(result.signal)
    return result.to_json()


def _plain(value: Any) -> Any:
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
    env_fn: Callable[[], Any] | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    changes: Sequence[str] = (),
    trust: bool = False,
) -> dict[str, Any]:
    """Returns what `rlbuf eval --json` prints."""
    return scoring.score(Path(checkpoint), changes, episodes, seed, trust, _Warner(), env_fn)


class Policy:
    """One raw observation in, the deterministic action out."""

    def __init__(self, agent: Agent | Team, observation_space: Any, frames: int | None) -> None:
        self.agent, self.observation_space = agent, observation_space
        self._fields, self._frames = fields_of(observation_space, "the observation"), frames
        self._sight: Sight | None = None

    def reset(self) -> None:
        """Call this as an episode starts, if the policy was trained with a frame stack."""
        self._sight = None

    def __call__(self, obs: Nested) -> Nested:
        batch = allocate(self._fields, 1)
        write_row(self._fields, batch, 0, obs)
        if self._sight is None:
            self._sight = Sight(batch, self._frames)
        else:
            self._sight.advance(batch)
        action = row_of(self.agent.act(self._sight.shown), 0)
        return map_leaves(lambda x: x.item() if isinstance(x, np.integer) else x, action)


@called_from_python()
def load_policy(checkpoint: PathLike, *, trust: bool = False, device: str | None = None) -> Policy:
    """Needs no env. `trust` imports the run's own code, which only an agent of your own needs.

    It runs where it was trained, unless `device` says otherwise.
    """
    found = Checkpoint(Path(checkpoint))
    weights = found.weights()
    spec, draft = reopen(
        found, [f"train.device={device}"] if device else (), trust, needs_env=False
    )
    if spec.on_log:
        raise InputError(f"{found.folder} is a recommender: use `rlbuf recommend`.")
    agent, (observation_space, _) = scoring.trained_agent(found, weights, spec, draft)
    return Policy(agent, observation_space, spec.frames)
