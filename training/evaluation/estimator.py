"""Estimating a saved policy's value from a file of steps."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.observations import Observations
from rlbuf.agents.spaces.tree import space_from_json
from rlbuf.buffers import Steps
from rlbuf.buffers.files.saver import STATE
from rlbuf.core.data import MASK, PROPENSITY, Nested
from rlbuf.core.errors import FormatError, InputError, SpaceError, flag, sentence
from rlbuf.core.notes import note
from rlbuf.envs.fields import fields_of
from rlbuf.readers.steps.dataset import Dataset, Record, conformed, opened
from rlbuf.readers.steps.spaces import amounts_of, spaces_of

from ..run.loader import Trained, reopened
from ..spec.data_options import file_with, is_about_data
from ..tasks.base import Score, Task
from ..tasks.estimates.candidates import Candidate, Learned
from ..tasks.estimates.logged import Logged
from ..tasks.estimates.report import Estimator, described
from ..tasks.held_out import held_rows, part_of, thinned

UNIFORM = "uniform"
MOST_MODEL_ROWS, MOST_MODEL_VALUES = 200_000, 3_000_000


def estimate(
    policy: str, path: Path, changes: Sequence[str], stochastic: bool, gamma: float, trust: bool
) -> Score:
    if not 0 <= gamma <= 1:
        raise InputError(f"{flag('gamma')} must be from 0 to 1, not {gamma:g}.")
    others = [text for text in changes if not is_about_data(text)]
    with contextlib.ExitStack() as stack:
        trained = None
        if policy != UNIFORM or os.path.exists(policy):
            trained = stack.enter_context(reopened(Path(policy), others, trust, needs_env=False))
            if type(trained.task).estimate is not Task.estimate:
                if stochastic or gamma != 1:
                    note(f"{flag('stochastic')} and {flag('gamma')} have no effect on this policy.")
                with reopened(Path(policy), changes, trust, needs_env=False) as own:
                    found = own.task.estimate(own.team, own.problem, path)
                return {"policy": policy, "data": str(path)} | found
            _check(trained)
        elif others:
            raise InputError(f"{others[0]} does not say how to read the data. Leave it out.")
        facts = trained.problem.facts.get("data", {}) if trained else {}
        file = file_with(path, changes)[0]
        data = stack.enter_context(opened(file, "", facts.get("table"), needs_obs=bool(trained)))
        stack.enter_context(_about(path))
        if not data.has_rewards:
            raise FormatError("it has no rewards. Name them in data.map")
        record, frames = _with_propensities(data), trained.task.spec.frames if trained else None
        if trained is None:
            candidate = _uniform(data, record.steps)
        else:
            candidate = Learned(trained.team.policies[0], stochastic or trained.team.samples)
            candidate.actions = _actions_of(record.steps.action, candidate.actions)
            obs, action = trained.problem.observation_space, candidate.actions.space
            steps = conformed(record.steps, fields_of(obs, ""), fields_of(action, ""), "the policy")
            record = replace(record, steps=steps)
            if stochastic and not candidate.is_stochastic:
                note(f"{flag('stochastic')} has no effect, as this policy is deterministic.")
        if record.is_series and gamma != 1:
            note(f"{flag('gamma')} has no effect on a series, whose values are rewards a step.")
        estimator = Estimator(logged := Logged.of(record, candidate.actions, frames))
        method, is_flattered = estimator.method, facts.get("fingerprint") == data.fingerprint
        _check_fit(logged, trained, method)
        most = min(MOST_MODEL_ROWS, MOST_MODEL_VALUES // logged.points.shape[1])
        if method == "model" and len(logged) > most:
            estimator = Estimator(Logged.of(thinned(record, most), candidate.actions, frames))
            note(f"The models take {len(estimator.logged):,} of the {len(record.steps):,} rows.")
        elif trained and is_flattered and method != "model":
            share = trained.task.spec.task.values().get("held_out")
            if (is_held := held_rows(record, share)).any():
                note(f"The policy learned from {path}, so only its held-out rows count.")
                held = part_of(record, is_held)
                estimator = Estimator(Logged.of(held, candidate.actions, frames))
                is_flattered = False
        estimated, basis = estimator(candidate, 1.0 if record.is_series else gamma)
    return {"policy": policy, "data": str(path)} | described(estimated, basis, is_flattered)


@contextlib.contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except (FormatError, SpaceError) as error:
        raise InputError(f"{path}: {sentence(error)}") from None


def _check(trained: Trained) -> None:
    if trained.task.used_through:
        raise InputError(f"{trained.checkpoint.folder} is {trained.task.used_through}.")
    if trained.problem.seats > 1 or trained.problem.lineup:
        raise InputError(
            f"{trained.checkpoint.folder} is a team, and a file holds one seat's rows."
        )


def _check_fit(logged: Logged, trained: Trained | None, method: str) -> None:
    if trained and trained.task.spec.memory and method == "table" and logged.lengths.max() > 1:
        raise FormatError(
            "its states recur, and a table of them cannot follow a policy with a memory. Score "
            "that in an env"
        )
    choices = logged.codes[:, logged.actions.continuous :]
    if ((choices < 0) | (choices >= logged.actions.choices)).any():
        raise FormatError(f"it has actions outside the policy's {logged.actions.space}")


def _actions_of(logged: Nested, own: Actions) -> Actions:
    """The policy's `own`, unless the log has amounts that it never gives."""
    if not isinstance(logged, np.ndarray) or not isinstance(own.space, Box | Discrete):
        return own
    if logged[0].size != own.size or (isinstance(own.space, Discrete) and not (logged % 1).any()):
        return own
    values = logged.reshape(-1, *(own.space.shape or ()))
    if np.allclose(own.decode(own.encode(values.astype(float))), values, 1e-5, 1e-6):
        return own
    low, high = (np.asarray(ends, np.float32) for ends in (values.min(0), values.max(0)))
    return Actions(Box(low, np.asarray(high + (low == high)), own.space.shape))


def _with_propensities(data: Dataset) -> Record:
    """A rollout has them as the log-probabilities of its codes, once it has been learned from."""
    record, name = data.record(), "extras/log_prob"
    if name in data.state.get("columns", ()) and "action_space" in data.notes:
        logs = data.rows.archive.state(STATE)["columns"][name].astype(float)
        if logs.any():
            volume = Actions(space_from_json(data.notes["action_space"])).volume
            order = np.argsort(data.steps().stream, kind="stable")
            record.steps.extras.setdefault(PROPENSITY, np.exp(logs[order]) / volume)
    return record


def _uniform(data: Dataset, steps: Steps) -> Candidate:
    """Over the file's action space; or else over the choices, or the ranges, that its rows show."""
    assert data.rows.schema is not None
    seen, taken = spaces_of(data.rows, data.notes)
    has_mask = isinstance(steps.obs, dict) and MASK in steps.obs
    if has_mask and isinstance(taken, Discrete):
        count = steps.obs[MASK].shape[-1]  # which may be numbered from 1
        taken = Discrete(count, start=int(taken.start) + int(taken.n == count + 1))
    elif "action_space" not in data.notes and isinstance(taken, Discrete):
        values, steps.action = np.unique(steps.action.ravel(), return_inverse=True)
        taken = Discrete(len(values))
    elif "action_space" not in data.notes:
        taken = amounts_of(data.rows, data.rows.schema.action)
    (actions := Actions(taken)).require_bounds(UNIFORM)
    return Candidate(Observations(seen, has_mask=has_mask), actions)
