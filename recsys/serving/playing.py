"""Any recommender in the simulator: its true return, and a log of what it showed."""

import contextlib
import inspect
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlbuf.core.data import Array, Nested, map_leaves
from rlbuf.core.errors import EnvError, InputError, bad_setting, blaming, did_you_mean, flag
from rlbuf.core.progress import report
from rlbuf.training.export.csv_files import write_csv
from rlbuf.training.run.loader import reopened
from rlbuf.training.saved import outputs
from rlbuf.training.saved.checkpoints import Checkpoint
from rlbuf.training.spec.source import SpecSource, changes_option
from rlbuf.training.tasks.base import Score
from rlbuf.training.tasks.estimates.intervals import mean_of

from ..recommender import Pasts, Recommender
from ..simulator.fair_session import FairSession
from ..simulator.slate_session import SlateSession
from ..simulator.taste_session import TasteSession
from .servers import is_slate_policy, server_of
from .slates import SlateServer

HEADER = ("user", "time", "request", "position", "item", "propensity", "reward")
_SESSIONS_AT_ONCE = 256
_VERSIONS: dict[str, Callable[..., SlateSession]]
_VERSIONS = {"rlbuf/SlateSession-v1": FairSession, "rlbuf/SlateSession-v2": TasteSession}

Show = Callable[[Nested, Array, Array], Array]
"""Slates, from observations and all that their sessions have shown and had clicked so far."""


def _of_recommender(recommender: Recommender, env: SlateSession) -> Show:
    theirs = recommender.items.rows_of(env.item_ids)
    if not theirs.any():
        raise InputError("the policy knows none of the simulator's items. Set env.kwargs.log.")
    ours = np.zeros(len(recommender.items.ids), np.int32)
    ours[theirs] = np.arange(len(theirs)) * (theirs > 0)
    is_told = recommender.rating_scale is None and env.model.names[0] == "click"

    def show(obs: Nested, shown: Array, clicks: Array) -> Array:
        ratings = clicks if is_told else np.full(shown.shape, recommender.scaled(None))
        pasts, size = Pasts.of_rows(theirs[shown], ratings), env.slate_size
        best = np.concatenate([own for own, _ in recommender.recommend(pasts, size, ours > 0)])
        return np.pad(ours[best], ((0, 0), (0, size - best.shape[1]))).clip(1)

    return show


def _simulator(changes: Sequence[str]) -> SlateSession:
    source = SpecSource(
        {"env": {"id": [*_VERSIONS][-1], "kwargs": {}}}, changes_option(), Path.cwd()
    )
    known = inspect.signature(FairSession).parameters
    with source.locating():
        for key in (key for key in source.override(changes) if key != ("env", "id")):
            if key[:2] != ("env", "kwargs") or len(key) < 3:
                raise bad_setting(key, " does not apply here. Only env.id and env.kwargs.NAME do.")
            if key[2] not in known:
                raise bad_setting(key, f" is not the simulator's. {did_you_mean(key[2], known)}")
        if (name := str(source.get("env", "id"))) not in _VERSIONS:
            raise bad_setting(("env", "id"), f" must be one of {', '.join(_VERSIONS)}.")
        with blaming("env.kwargs", EnvError):
            return _VERSIONS[name](**source.get("env", "kwargs"))


@contextlib.contextmanager
def _opened(
    policy: str, changes: Sequence[str], trust: bool, rng: np.random.Generator
) -> Iterator[tuple[SlateSession, Show]]:
    if not os.path.exists(policy):
        if policy not in (baselines := (env := _simulator(changes)).baselines()):
            raise InputError(f"{policy} is no run, nor a baseline: {', '.join(baselines)}.")
        yield env, lambda obs, *_: baselines[policy](obs, rng=rng)
        return
    is_slates = is_slate_policy(Checkpoint.best_of(Path(policy)))
    with reopened(Path(policy), changes if is_slates else [], trust) as trained:
        if (own := server_of(trained)) is None:
            raise InputError(f"{policy} is no recommender, so it cannot show slates.")
        if isinstance(own, SlateServer):
            yield own.env, lambda obs, *_: own.ranked(obs, own.usual_k)[0].clip(1)
        else:
            if (env := _simulator(changes)).is_synthetic and own.index.keys().isdisjoint(
                env.item_ids
            ):
                env = _simulator(["env.id=rlbuf/SlateSession-v1", *changes])  # the ratings' items
            yield env, _of_recommender(own.recommender, env)


def _blocks(
    env: SlateSession, show: Show, users: range, explore: float, seed: int, rng: np.random.Generator
) -> Iterator[dict[str, Array]]:
    """Each step's columns. A place in a slate is drawn at random with the chance `explore`."""
    count, size, catalog = len(users), env.slate_size, len(env.item_ids) - 1
    table, playing = env.table(count), np.arange(count)
    obs = table.reset(playing.tolist(), [np.random.default_rng([seed, 1, n]) for n in users])
    shown: Array = np.zeros((count, 0), np.int32)
    clicks: Array = np.zeros((count, 0), bool)
    while len(playing):
        wanted, step = show(obs, shown, clicks), shown.shape[1] // size
        others = rng.integers(1, catalog + 1, wanted.shape)
        slates = np.where(rng.random(wanted.shape) < explore, others, wanted).astype(np.int32)
        turn = table.step(playing.tolist(), slates)
        responses: Nested = turn.details["responses"]
        user = (users.start + playing)[:, None]
        columns: tuple[Any, ...] = (
            user, step, user * env.steps + step, np.arange(1, size + 1), slates,
            (1 - explore) * (slates == wanted) + explore / catalog,
            np.stack(list(responses.values()), 2) @ env.weights,
        )  # fmt: skip
        named = dict(zip(HEADER, columns, strict=True)) | {n: 1 * r for n, r in responses.items()}
        yield {n: np.broadcast_to(own, slates.shape).ravel() for n, own in named.items()}
        shown = np.hstack([shown, slates])
        clicks = np.hstack([clicks, responses[env.model.names[0]]])
        going_on = operator.itemgetter(~(turn.terminated | turn.truncated))
        obs, shown, clicks, playing = map_leaves(going_on, (turn.obs, shown, clicks, playing))


def simulate(
    policy: str, sessions: int, explore: float, out: Path | None, seed: int,
    changes: Sequence[str], trust: bool,
) -> Score:  # fmt: skip
    if not 0 <= explore <= 1:
        raise InputError(f"{flag('explore')} must be from 0 to 1, not {explore:g}.")
    if out is not None:
        if out.suffix.lower() != ".csv":
            raise InputError(f"{flag('out')} must be a .csv file, not {out}.")
        if policy == "random" and explore < 1:
            raise InputError(f"a log of random needs {flag('explore')} 1, for its propensities.")
        outputs.claim(out, "a simulated log", outputs.table(HEADER))
    rng = np.random.default_rng(seed)
    blocks: list[dict[str, Array]] = []
    with _opened(policy, changes, trust, rng) as (env, show):
        for start in range(0, sessions, _SESSIONS_AT_ONCE):
            report("simulating", start / sessions)
            some = range(start, min(start + _SESSIONS_AT_ONCE, sessions))
            blocks.extend(_blocks(env, show, some, explore, seed, rng))
    log = map_leaves(lambda *parts: np.concatenate(parts), *blocks)
    if out is not None:
        order, log["item"] = np.argsort(log["request"], kind="stable"), env.item_ids[log["item"]]
        write_csv(out, list(log), zip(*(own[order].tolist() for own in log.values()), strict=True))
    return {
        "sessions": sessions,
        "rows": len(log["user"]),
        "return": mean_of(np.bincount(log["user"], log["reward"])),
        "reward_a_row": mean_of(log["reward"], None, log["user"]),
        "synthetic": env.is_synthetic,
    } | ({"out": str(out)} if out else {})
