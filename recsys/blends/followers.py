"""What a baseline expects after each item, as tables that a policy can keep.

Vectors of a few dozen values generalise, and these counts remember the exact pairs.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from rlbuf.core.data import Array
from rlbuf.core.progress import report

from ..logs import ranking
from ..logs.baselines import Baselines
from ..logs.items import PREFIX

_MOST_SCORES = 2e9
"""Of a large catalogue, only the commonest items have followers."""
PREFIXES = {"recency_knn": PREFIX, "ease": f"{PREFIX}ease.", "next": f"{PREFIX}next."}
_PARTS = ("voters", "followers", "votes", "recency")
_OF_HISTORIES = ("recency", "again", "passed")
NEXT = {"recency": 0.0, "distance": 0.0, "backward": 0.0, "damping": 0.0, "evenness": 0.0}
"""With these, `recency_knn` counts what came straight after the last item."""


def _counted(
    name: str, voters: Array, is_open: Array, kept: int, votes_of: Callable[[Array, Array], Array]
) -> tuple[Array, Array, Array]:
    lists, votes, size = [], [], len(is_open)
    for part in ranking.in_chunks(len(voters), size):
        report(f"counting followers for {name}", part.start / len(voters))
        scores = votes_of(own := voters[part, None], (own > 0).astype(np.float32))
        scores *= is_open
        lists.append(ranking.top_of(scores, kept, least=1e-8))  # which is above a mere tie-break
        votes.append(np.take_along_axis(scores, lists[-1], 1) * (lists[-1] > 0))
    rows = np.zeros(size, np.int32)
    rows[voters] = np.arange(len(voters))
    return rows, np.concatenate(lists), np.concatenate(votes)


def tables_of(
    baselines: Baselines, settings: Mapping[str, Mapping[str, float]]
) -> dict[str, Array]:
    """For each of those that `settings` name. A private item neither has followers nor is one."""
    size = len(counts := baselines.counts)
    tables: dict[str, Array] = {}
    common = np.argsort(-counts, kind="stable")[: int(_MOST_SCORES / size)]
    is_open = (counts > 0) & ~baselines.private
    voters = np.append(0, common[is_open[common]]).astype(np.int32)
    for name, given in settings.items():
        own = {key: value for key, value in given.items() if key not in _OF_HISTORIES}
        votes_of = baselines.voting("ease" if name == "ease" else "recency_knn", own)
        found = _counted(name, voters, is_open, 50 if name == "next" else 200, votes_of)
        parts = zip(_PARTS, (*found, np.array([given["recency"]], np.float32)), strict=True)
        tables |= {PREFIXES[name] + part: table for part, table in parts}
    return tables


class Followers:
    def __init__(self, tables: Mapping[str, Array], name: str) -> None:
        parts = (torch.from_numpy(np.array(tables[PREFIXES[name] + part])) for part in _PARTS)
        self._rows, followers, self._votes, recency = parts
        self._followers, self._recency = followers.long(), float(recency)

    @classmethod
    def among(cls, tables: Mapping[str, Array]) -> dict[str, "Followers"]:
        return {n: cls(tables, n) for n, own in PREFIXES.items() if own + _PARTS[0] in tables}

    def shares(self, items: Tensor, counts: Tensor, zeros: Tensor) -> Tensor:
        """Each item's share of the votes of those in the histories that count, added to `zeros`."""
        if not self._recency:
            items, counts = items[:, -1:], counts[:, -1:]
        weights = counts * self._recency ** (counts.sum(1, keepdim=True) - counts.cumsum(1))
        own = self._rows[items].long()
        votes = torch.nn.functional.embedding(own, self._votes)
        given = votes.mul_((weights * (weights > 1e-8))[..., None]).flatten(1)
        given = given.div_(given.sum(1, keepdim=True).clamp(min=1e-12))
        followers = torch.nn.functional.embedding(own, self._followers).flatten(1)
        return zeros.scatter_add_(1, followers, given)
