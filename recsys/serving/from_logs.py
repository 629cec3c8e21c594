"""A policy that was trained on a log, as a recommender for any history."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.agents import Agent
from rlbuf.core.data import Array
from rlbuf.core.errors import InputError
from rlbuf.core.notes import note
from rlbuf.training.export.graph import traceable
from rlbuf.training.export.trials import CHECKED_ROWS

from ..logs import prepared_log
from ..reading.events import ANY, UNKNOWN, usual_reward
from ..recommender import Pasts, Ranked, Recommender, index_of, users_among
from .bundle import forbidden, write_folder

_RATINGS = """\
- Input `ratings`, float32, the same shape: as in the log, or NaN for none. If the log had no
  ratings: the event's reward, from `events` in `items.json`; or else 1 for a click, 0 for a skip,
  and -1 for a dislike."""
_CALL = """\
ratings = np.full(history.shape, np.nan, np.float32)
print(model.run(None, {"history": history, "ratings": ratings})[0])"""


class LogServer:
    usual_k = 10

    def __init__(self, recommender: Recommender, agent: Agent) -> None:
        self.recommender, self.agent = recommender, agent
        self.ids, self.index = recommender.items.ids, index_of(recommender.items.ids)
        events = (recommender.data.events or {}).items()
        self._events = {kind: own for kind, own in events if not isinstance(own, str)}

    def for_users(
        self, user: str | None, k: int, allowed: Array | None
    ) -> tuple[list[str], Iterator[Ranked]]:
        """One of the log's, or else all of them."""
        own, log = self.recommender, prepared_log.read(self.recommender.data, is_learned=False)
        users = users_among(log.user_ids, user, " For someone new, use --history.")
        pasts = own.pasts_in(log, None if user is None else users[0])
        return log.user_ids[users].tolist(), own.recommend(pasts, k, allowed)

    def for_history(
        self, entries: Iterable[str], k: int, allowed: Array | None
    ) -> Iterator[Ranked]:
        """Each entry is an id, perhaps with a rating or an event."""
        own, items, ratings, unknown = self.recommender, [], [], []
        events = {name.lower(): reward for name, reward in self._events.items()}
        for entry in filter(None, map(str.strip, entries)):
            name, rating = entry, None
            parts = re.fullmatch(r'"?(.+?)"?\s*[:,;\t]\s*"?([^:;\t"]*)"?', entry)
            if entry not in self.index and parts and parts[1] in self.index:
                name, event = parts[1], parts[2].lower()
                if ANY in (own.data.events or ()) and usual_reward(parts[2]) != UNKNOWN:
                    events.setdefault(event, usual_reward(parts[2]))
                rating = events[event] if event in events else _rating(parts[2], entry)
                if event in events and rating is None:  # left out, as in the log
                    continue
            if name in self.index:
                items.append(self.index[name])
                ratings.append(own.scaled(rating))
            else:
                unknown.append(entry)
        if unknown:
            note(f"Skipped, as training never saw them: {', '.join(unknown)}")
        if not items:
            note("With no history to go by, these are the most popular items.")
        return own.recommend(Pasts.of_rows(np.array([items]), np.array([ratings])), k, allowed)

    def export(self, k: int, has_scores: bool, out: Path) -> None:
        own, ids, rng = self.recommender, self.ids[1:].tolist(), np.random.default_rng(0)
        length, scale = own.span, own.rating_scale and own.rating_scale[2:]
        shape = CHECKED_ROWS, length + 2
        real = np.arange(shape[1]) >= rng.integers(shape[1], size=(shape[0], 1))
        indices = np.where(real, rng.integers(1, len(ids) + 1, size=shape), -1)
        ratings = rng.choice(scale or [0, 1], shape).astype(np.float32)
        pasts = Pasts.of_rows(indices, np.vectorize(own.scaled)(ratings))
        pasts.firsts += (~real).sum(1)
        guide = {
            "also": ", and the rating scale", "inputs": _RATINGS, "call": _CALL,
            "which": "items" if own.data.repeats else "unseen items",
            "rest": f"\nA user with no known item in their latest {length} gets the popular ones.",
        }  # fmt: skip
        inputs = {"history_numbers": indices, "ratings": ratings}
        about = {"ids": ids, "rating_scale": scale} | (
            {"events": self._events} if self._events else {}
        )
        ranker = _Ranker(own, self.agent, k)
        write_folder(out, ranker, inputs, own.recommend(pasts, k), has_scores, about, guide)


def _rating(text: str, entry: str) -> float | None:
    try:
        rating = float(text.replace(",", ".")) if text else None
    except ValueError:
        rating = math.nan
    if rating is not None and not abs(rating) < 1e30:
        raise InputError(f"the rating in {entry!r} is not a number. Write ID or ID:RATING.")
    return rating


class _Ranker(nn.Module):
    """`Recommender.recommend` in torch. Index -1 is padding, and 0 an unknown item."""

    def __init__(self, recommender: Recommender, agent: Agent, k: int) -> None:
        super().__init__()
        self.recommender, self.agent, self.k = recommender, agent, k
        self.networks, table = traceable(agent), recommender.table
        self.fitted = torch.tensor(recommender.items.embeddings)
        self.table = self.fitted if np.array_equal(table, self.fitted) else torch.tensor(table)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        (history, ratings, allow, exclude), own = inputs, self.recommender
        length, (mean, deviation, *_) = own.span, own.rating_scale or (0, 1)
        ratings = torch.where(ratings.isnan(), own.scaled(None), (ratings - mean) / deviation)
        latest = nn.functional.pad(history, (length, 0), value=-1)[:, -length:]
        mask, items = latest >= 0, latest.clamp(min=0)
        ratings = nn.functional.pad(ratings, (length, 0))[:, -length:] * mask
        seen = {"items": items, "ratings": ratings, "mask": mask}
        seen = {name: part[:, -own.view.length :] for name, part in seen.items()}
        seen["embeddings"] = self.fitted[seen["items"]] * seen["mask"][..., None]
        queries = self.agent.greedy(self.agent.observations.encode(seen))
        scores = own.blended(queries @ self.table.T, items, ratings)
        scores = scores.masked_fill(forbidden(allow, exclude, len(self.table)), -torch.inf)
        barred = nn.functional.pad(history.clamp(min=0) * (not own.data.repeats), (1, 0))
        values, best = scores.scatter(1, barred, -torch.inf).topk(self.k)
        return best * (values > -torch.inf), values
