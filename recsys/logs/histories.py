"""A prepared log: each user's interactions in order, split into parts, with item embeddings."""

import functools
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from rlbuf.core.data import Array, Steps
from rlbuf.core.findings import Finding

from .neighbours import Neighbours


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


@dataclass(eq=False)
class Histories:
    """Rows are sorted by user and then by time. Item 0 is any item that training never saw."""

    user: Array
    item: Array
    rating: Array
    """Centred and scaled; where the log has none, the click, or 1."""
    reward: Array
    positive: Array
    liked: Array | None
    part: Array
    item_ids: Array
    embeddings: Array
    rating_scale: list[float] | None
    """The mean, deviation, least and most of the training part's ratings."""
    frame_size: int
    findings: list[Finding]
    trained: int
    """Items from this one on have no training row."""
    look_alikes: Array
    """For the first of those: the trained items whose features are most like theirs."""
    propensity: Array | None = None
    slate_start: Array | None = None
    """The first of the rows that were shown together with each."""
    time: Array | None = None
    settled: dict[str, object] = field(default_factory=dict)
    """The `data` settings that the rows decided."""
    disliked: float | None = None
    """A `rating` below it is a dislike."""
    end: float | None = None
    """The latest time in the log, which `time` counts back from."""
    private: Array | None = None
    """Marks the items that one user alone had. Anything learned of those is that user's rows."""

    def rows_until(self, end: float) -> int:
        assert self.time is not None and self.end is not None
        return int(np.count_nonzero(self.time <= np.float32(end - self.end)))

    @functools.cached_property
    def starts(self) -> Array:
        """Each user's first row, and then the count of rows."""
        return np.flatnonzero(np.diff(self.user, prepend=-1, append=-1))

    def first_rows(self, rows: Array) -> Array:
        """The first row of the user that each of these rows belongs to."""
        return self.starts[self.starts.searchsorted(rows, side="right") - 1]

    @functools.cached_property
    def neighbours(self) -> Neighbours:
        positives = self.positive & (self.part == Part.TRAIN)
        return Neighbours(
            self.item[positives], self.user[positives], len(self.item_ids), self.frame_size
        )

    def worth(self, rows: Array, is_given: bool) -> Array:
        """Their rewards, where 0 is none. Unless given, they count up from the least rating."""
        if is_given or "events" in self.settled or not self.rating_scale:
            return self.reward[rows]
        mean, deviation, least, _ = self.rating_scale
        return self.reward[rows] + np.float32((mean - least) / deviation)

    def transitions(self, part: Part) -> Array:
        """The part's rows that have something before them."""
        chosen = self.part == part
        chosen[self.starts[:-1]] = False
        return np.flatnonzero(chosen)

    def steps(self, rows: Array) -> Steps:
        """A row observes the interaction before it. A user's last in its part ends the episode."""
        after = np.minimum(rows + 1, len(self.user) - 1)
        user, part = self.user[rows], self.part[rows]
        ends = (after == rows) | (self.user[after] != user) | (self.part[after] != part)
        before, now = ({"item": self.item[r], "rating": self.rating[r]} for r in (rows - 1, rows))
        extras, never = {"positive": self.positive[rows]}, np.zeros(len(rows), bool)
        return Steps(before, now["item"], self.reward[rows], now, ends, never, user, extras)

    def stops(self, rows: Array) -> Array:
        """Where the past ends that was known when each row's item was chosen."""
        return rows if self.slate_start is None else self.slate_start[rows]

    def lengths(self, rows: Array) -> Array:
        """Of that past."""
        return np.asarray(self.stops(rows) - self.first_rows(rows))

    def cases(self, part: Part, context: int = 1) -> Array:
        """The part's positives that follow so many rows."""
        rows = np.flatnonzero((self.part == part) & self.positive)
        return rows[self.lengths(rows) >= context]

    def before(self, rows: Array, length: int) -> Array:
        """(rows, length): the rows that led up to each, oldest first, with -1 as padding."""
        earlier = self.stops(rows)[:, None] + np.arange(-length, 0)
        return np.where(earlier >= self.first_rows(rows)[:, None], earlier, -1)
