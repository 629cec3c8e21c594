"""A simulated user, who is shown slates of items until their patience runs out."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlbuf.core.data import Array, Nested
from rlbuf.core.errors import EnvError
from rlbuf.envs.builtin import settings
from rlbuf.envs.builtin.array_env import ArrayEnv, ArrayVectorEnv, Baseline, Table, Turn

from ..logs import ranking, synthetic
from ..reading.names import RESPONSES
from .features import CODES
from .taste import profile_of
from .user_model import load_user_model

WEIGHTS = dict(zip(RESPONSES, (1.0, 0.5, 1.0, 1.0, 1.0, 1.0, -1.0), strict=True))
REPEAT_APPEAL = 0.25
"""What is left of the chance of a good response to an item that was just shown."""
ALIKE_FROM = 0.9
"""The cosine between two items' topics from which they start to bore."""
MISS_COST, BOREDOM_COST = 0.5, 1.0
"""Patience lost to a slate with no positives, and to one of nothing but repeats."""
SHORTLIST = 60
USERS = "user_profile/user_id"


class SlateSession(ArrayEnv):
    """See docs/simulator.md. Items are numbered from 1; `item_ids` has the log's own ids."""

    summary = "Show slates to simulated users, whose responses are fitted on a log."
    file_arguments = ("log", "user_features", "item_features")
    action_modes: tuple[str, ...] = ("vector", "slate")
    bars_history, has_taste, usual_aversion = False, False, 0
    usual_reading: Mapping[str, object] = {"as_is": True, "duplicates": "drop"}

    def __init__(
        self,
        log: str | os.PathLike[str] = synthetic.NAME,
        user_features: str | os.PathLike[str] | None = None,
        item_features: str | os.PathLike[str] | None = None,
        reading: Mapping[str, object] | None = None,
        held_out: float = 0.2,
        slate_size: int = 6,
        history: int = 12,
        steps: int = 30,
        patience: float = 4.0,
        action_mode: str = "vector",
        weights: Mapping[str, float] | None = None,
        render_mode: None = None,
    ) -> None:
        self.slate_size = settings.whole("slate_size", slate_size, 1, 100)
        self.history = settings.whole("history", history, 1, 1000)
        self.steps = settings.whole("steps", steps, 1, 10_000)
        self.patience = settings.number("patience", patience, 1e-9, 1e9)
        self.action_mode = settings.one_of("action_mode", action_mode, self.action_modes)
        given = {"log": log, "user_features": user_features, "item_features": item_features}
        files = {name: None if path is None else str(path) for name, path in given.items()}
        self.is_synthetic = files["log"] == synthetic.NAME
        if not isinstance(reading := reading or {}, Mapping):
            raise EnvError("reading must be a mapping, such as {separator: tab}", ("reading",))
        share, reading = (
            settings.number("held_out", held_out, 0, 0.9),
            {**self.usual_reading, **reading},
        )
        self.user_model = user_model = load_user_model(files, share, reading, self.has_taste)
        self.model = model = user_model.model
        self.notes, self.fingerprint = user_model.notes, user_model.fingerprint
        self.item_ids, catalog = user_model.item_ids, len(user_model.item_ids) - 1
        if catalog < self.slate_size:
            raise EnvError(
                f"slate_size is {slate_size}, but the log has only {catalog} items", ("slate_size",)
            )

        if not isinstance(weights, Mapping | None):
            raise EnvError("weights must be a mapping, such as {click: 1, like: 2}", ("weights",))
        weights = {str(name).removeprefix("is_"): w for name, w in (weights or {}).items()}
        for name, weight in weights.items():
            settings.one_of("weights' keys", name, model.names)
            settings.number(f"weights.{name}", weight, -1e6, 1e6)
        self.weights = np.array([(weights or WEIGHTS).get(name, 0.0) for name in model.names])
        self.is_good = np.array(model.names) != "hate"

        # An item's vector is its topics, and how far it is above the average in the main response.
        appeal = model.item_logits[:, 0] - model.item_logits[1:, 0].mean()
        self.embeddings = np.column_stack([model.vectors, appeal]).astype(np.float32)
        self.embeddings[0] = 0
        users = np.column_stack([model.tastes, model.user_logits])
        self.lookups = {} if self.has_taste else {USERS: users}
        self.lookups |= {"user_history/history": self.embeddings} | {
            f"user_history/history_if_{name}": np.eye(CODES, dtype=np.float32)
            for name in user_model.item_features
        }
        self.details_like = {
            "slate": np.zeros((1, self.slate_size), np.int32),
            "responses": {name: np.zeros((1, self.slate_size), bool) for name in model.names},
        }
        self.observation_space = spaces.Dict(list(self._groups.items()))
        width = self.embeddings.shape[1] + (self.action_mode == "item_by_item")
        self.action_space = spaces.Box(-1, 1, (width,), np.float32)
        if self.action_mode == "slate":
            self.action_space = spaces.MultiDiscrete(
                [catalog] * self.slate_size, start=[1] * self.slate_size
            )

    def use_lookups(self, lookups: Mapping[str, Array]) -> None:
        if all(np.shape(lookups.get(name, ())) == own.shape for name, own in self.lookups.items()):
            self.lookups, self.embeddings = lookups, lookups["user_history/history"]

    @functools.cached_property
    def profiles(self) -> dict[str, Array]:
        """Each part of `user_profile`, for all users."""
        codes = {f"uf_{name}": own for name, own in self.user_model.user_features.items()}
        return {"user_id": np.arange(len(self.user_model.user_ids))} | codes

    def profile_after(
        self, items: Any, liked: Any, table: Callable[[Array], Any] = np.asarray
    ) -> dict[str, Any]:
        """With taste: `user_profile`, from whole histories and their main responses."""
        terms = table(self.model.surprises.terms(self.embeddings[:, :-1]))
        return profile_of(terms[2 * items + (liked > 0)].sum(1))

    def _profile_spaces(self) -> dict[str, spaces.Space[Any]]:
        count = len(self.user_model.user_ids)
        return {n: spaces.Discrete(count if n == "user_id" else CODES) for n in self.profiles}

    @functools.cached_property
    def _groups(self) -> dict[str, spaces.Dict]:
        """The observation's spaces."""
        own, shape, profile = self.user_model, (self.history,), self._profile_spaces()
        past: dict[str, Any] = {f"history_{n}": spaces.MultiBinary(shape) for n in self.model.names}
        for name in own.item_features:
            past[f"history_if_{name}"] = spaces.Box(0, CODES - 1, shape, np.int8)
        past["history"] = spaces.Box(0, len(own.item_ids) - 1, shape, np.int32)
        past["history_length"] = spaces.Discrete(self.history + 1)
        return {"user_profile": spaces.Dict(profile), "user_history": spaces.Dict(past)}

    def leaves(
        self, items: Any, responses: Any, table: Callable[[Array], Any] = np.asarray
    ) -> dict[str, Any]:
        """The history's, by name: arrays, or tensors if `table` makes those."""
        of_items = self.user_model.item_features
        seen = {"history": items, "history_length": (items > 0).sum(1)}
        seen |= {f"history_if_{name}": table(codes)[items] for name, codes in of_items.items()}
        return seen | {f"history_{n}": responses[..., k] for k, n in enumerate(self.model.names)}

    def observe(self, users: Array | dict[str, Array], items: Array, responses: Array) -> Nested:
        """`users` are numbers, or else profiles."""
        if not isinstance(users, dict):
            users = {name: own[users] for name, own in self.profiles.items()}
        seen = users | self.leaves(items, responses)
        return {
            group: {name: seen[name].astype(leaf.dtype) for name, leaf in space.items()}
            for group, space in self._groups.items()
        }

    def slates(self, actions: Array, past: Array) -> Array:
        """Whole numbers are the items themselves; a vector scores the catalogue."""
        if actions.dtype.kind == "i":
            return actions.astype(np.int32)
        return np.maximum(self.ranked(actions, past, self.slate_size)[0], 1)

    def ranked(
        self, actions: Array, past: Array, count: int, allowed: Array | None = None
    ) -> tuple[Array, Array]:
        """Items, with 0 where they run out, and their scores."""
        vectors, aversion = np.split(actions.astype(np.float32), [self.embeddings.shape[1]], 1)
        # A product for each row, so that a slate does not depend on which envs step together.
        scores = (vectors[:, None] @ self.embeddings.T)[:, 0]
        if allowed is not None:
            scores[:, ~allowed] = -np.inf
        if aversion.size:
            return self._item_by_item(scores, past, count, lambda _: aversion + self.usual_aversion)
        best = _unseen(scores, past if self.bars_history else past[:, :0], count)
        return best, np.take_along_axis(scores, best, 1)

    def _item_by_item(
        self, scores: Array, past: Array, count: int, aversion: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """Each pick has the best score, less `aversion` times how it bores after the others."""
        shortlist = _unseen(scores.astype(np.float32), past, max(SHORTLIST, count))
        worth, rows = np.take_along_axis(scores, shortlist, 1), np.arange(len(past))
        worth = np.where(shortlist > 0, worth, 0)
        costs, boredom = aversion(worth), self.likeness(shortlist, past)[1].max(2)
        slates, merits = np.zeros((len(past), count), np.int32), np.zeros((len(past), count))
        for place in range(count):
            merit = np.where(shortlist > 0, worth - costs * boredom, -np.inf)
            chosen = rows, merit.argmax(1)
            slates[:, place], merits[:, place] = shortlist[chosen], merit[chosen]
            shortlist[chosen] = 0
            after_it = self.likeness(shortlist, slates[:, place, None])[1][..., 0]
            boredom = np.maximum(boredom, after_it)
        return slates, merits

    def likeness(self, items: Array, others: Array) -> tuple[Array, Array]:
        """For each pair: whether they are the same item, and how boring one is after the other."""
        topics = self.model.topics
        same = items[:, :, None] == others[:, None]
        alike = (topics[items] @ topics[others].swapaxes(1, 2) - ALIKE_FROM) / (1 - ALIKE_FROM)
        return same, np.where(same, 1, alike.clip(0, 1))

    def reactions(self, users: Array, past: Array, slates: Array) -> tuple[Array, Array]:
        """Each response's chance for each item of the slates, and how boring each item is."""
        same, boring = self.likeness(slates, np.concatenate([past, slates], 1))
        earlier = np.tri(self.slate_size, past.shape[1] + self.slate_size, past.shape[1] - 1, bool)
        repeats = (same & earlier).any(2)[..., None] & self.is_good
        chances = self.model.chances(users, slates) * np.where(repeats, REPEAT_APPEAL, 1)
        return chances, (boring * earlier).max(2)

    def table(self, count: int) -> Table:
        return _Sessions(self, count)

    def facts(self) -> dict[str, object]:
        return {
            "simulated": True,
            "synthetic": self.is_synthetic,
            "response_model": self.model.scores,
        } | ({"taste": self.model.taste, "split": self.model.split} if self.has_taste else {})

    def baselines(self) -> dict[str, Baseline]:
        """None repeats an item of the history. The last two know the response model."""
        counts = self.model.counts.astype(np.float32)
        return {
            "random": self._best_by(lambda rows, rng: rng.random((rows, len(counts)), np.float32)),
            "popular": self._best_by(lambda rows, rng: np.tile(counts, (rows, 1))),
            "greedy": functools.partial(self._plan, caution=0.0),
            "far_sighted": functools.partial(self._plan, caution=1.0),
        }

    def _best_by(self, scores: Callable[[int, np.random.Generator], Array]) -> Baseline:
        """In a tiny catalogue, the first item fills the rest."""

        def policy(obs: Nested, rng: np.random.Generator) -> Array:
            past = obs["user_history"]["history"]
            return _unseen(scores(len(past), rng), past, self.slate_size).clip(1)

        return policy

    def _plan(self, obs: Nested, rng: np.random.Generator, caution: float) -> Array:
        """The slate with the most expected reward now, less `caution` times what it bores."""
        worth, past = self._worth_to(obs["user_profile"]), obs["user_history"]["history"]
        slates, _ = self._item_by_item(worth, past, self.slate_size, lambda w: caution * abs(w))
        return np.maximum(slates, 1)

    def _worth_to(self, profile: Nested) -> Array:
        return self._worth(profile["user_id"])

    def _worth(self, users: Array) -> Array:
        """(users, items) of expected rewards."""
        catalog = np.arange(len(self.item_ids))[None]
        return np.concatenate([self.model.chances(u[None], catalog) @ self.weights for u in users])


def _unseen(scores: Array, past: Array, count: int) -> Array:
    firsts = np.arange(len(past)) * past.shape[1]
    items = np.ascontiguousarray(past, np.int32).ravel()
    return ranking.top_unseen(scores, items, firsts, firsts + past.shape[1], count)


class _Sessions(Table):
    def __init__(self, env: SlateSession, count: int) -> None:
        self.env = env
        self._users, self._step = np.zeros((2, count), np.int64)
        self._patience = np.zeros(count)
        self._items = np.zeros((count, env.history), np.int32)
        self._responses = np.zeros((count, env.history, len(env.model.names)), bool)
        self._luck = np.zeros((count, env.steps, env.slate_size))
        self._shown = np.zeros(len(env.item_ids), bool)
        self._slates, self._diversity = 0, 0.0

    def _observe(self, envs: Sequence[int]) -> Nested:
        return self.env.observe(self._users[envs], self._items[envs], self._responses[envs])

    def reset(self, envs: Sequence[int], generators: Sequence[np.random.Generator]) -> Nested:
        env, visitors = self.env, self.env.user_model.visitors
        for index, rng in zip(envs, generators, strict=True):
            self._users[index] = visitors[rng.integers(len(visitors))]
            self._luck[index] = rng.random(self._luck.shape[1:])
        past = env.user_model.past(self._users[envs], env.history)
        self._items[envs], self._responses[envs] = past
        self._step[envs], self._patience[envs] = 0, env.patience
        return self._observe(envs)

    def step(self, envs: Sequence[int], actions: Nested) -> Turn:
        env, step = self.env, self._step[envs]
        if step.max() >= env.steps or self._patience[envs].min() <= 0:
            raise gym.error.ResetNeeded("the session is over: call reset before step")
        slates = env.slates(actions, self._items[envs])
        chances, boredom = env.reactions(self._users[envs], self._items[envs], slates)
        # One draw for each item, so that a rare good response comes with the commoner ones.
        luck = self._luck[envs, step][..., None]
        responses = np.where(env.is_good, luck, 1 - luck) < chances

        missed = 1 - responses[..., 0].mean(1)
        self._patience[envs] -= MISS_COST * missed + BOREDOM_COST * boredom.mean(1)
        self._step[envs] = step + 1
        for memory, new in ((self._items, slates), (self._responses, responses)):
            memory[envs] = np.concatenate([memory[envs], new], 1)[:, -env.history :]
        self._shown[slates] = True
        self._slates += len(slates)
        self._diversity += len(slates) * ranking.diversity(slates, env.model.topics)

        left = self._patience[envs] <= 0
        by_name = {name: responses[..., k] for k, name in enumerate(env.model.names)}
        details: dict[str, object] = {"slate": slates, "responses": by_name}
        rewards = (responses @ env.weights).sum(1, keepdims=True)
        return Turn(self._observe(envs), rewards, left, ~left & (step + 1 == env.steps), details)

    def report(self) -> dict[str, object]:
        return {
            "coverage": float(self._shown[1:].mean()),
            "diversity": self._diversity / self._slates,
        }


class VectorSlateSession(ArrayVectorEnv):
    single = SlateSession
