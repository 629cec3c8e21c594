"""Episodes, followed across the pieces of a file in which streams are interleaved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.findings import Finding

from ..storage.kernels import NO_STREAM
from .advice import Tally, advised

MIN_EPISODES = 3
"""A heuristic needs at least this many cases before it speaks."""

_TAIL = np.dtype([
    ("total", "f8"), ("length", "i8"), ("whole", "?"),
    ("ended", "?"), ("row", "i8"), ("next", "u8"),
])  # fmt: skip


class Episodes:
    """Once rows are gone, a stream's first episode may lack its start, and is not whole."""

    def __init__(self, starts_are_known: bool) -> None:
        self._starts_are_known = starts_are_known
        self._tails: dict[int, Any] = {}  # each stream's latest row, and the episode up to it
        self._rows = self.joints = self.boundaries = self._unchanged = 0
        self._first_obs: dict[int, int] = {}
        self.endings = {"terminated": 0, "truncated": 0}
        self.broken, self.leaks = Tally(), Tally()
        self._pieces: list[tuple[Array, Array]] = []
        self._longest, self._at_longest, self._truncated_at_longest = 0, Tally(), 0

    def add(self, chunk: Mapping[str, Array], obs: Array, next_obs: Array) -> None:
        """`obs` and `next_obs` are hashes."""
        order = np.argsort(chunk["stream"], kind="stable")
        stream, terminated = chunk["stream"][order], chunk["terminated"][order]
        ended, rows = terminated | chunk["truncated"][order], self._rows + order
        self._rows += len(order)
        self.endings["terminated"] += int(terminated.sum())
        self.endings["truncated"] += int((ended & ~terminated).sum())

        firsts = np.flatnonzero(np.append(True, stream[1:] != stream[:-1]))
        keys = stream[firsts].tolist()
        self._first_obs = (
            dict(zip(keys, obs[order[firsts]].tolist(), strict=True)) | self._first_obs
        )
        self._unchanged += int((obs == next_obs).sum())
        none = (0.0, 0, self._starts_are_known, True, -1, 0)
        tails = np.array([self._tails.get(key, none) for key in keys], _TAIL)
        now = {"ended": ended, "row": rows, "next": next_obs[order]}
        before = {name: np.roll(column, 1) for name, column in now.items()}
        for name, column in before.items():
            column[firsts] = tails[name]
        self._check_joints(before, obs[order], stream)

        opens = before["ended"].copy()
        opens[firsts] = True
        starts = np.flatnonzero(opens)
        with np.errstate(invalid="ignore"):
            totals = np.add.reduceat(chunk["reward"][order].astype(np.float64), starts)
        lengths, whole = np.diff(starts, append=len(stream)), stream[starts] != NO_STREAM
        carried, lasts = starts.searchsorted(firsts), starts + lengths - 1
        totals[carried] += tails["total"]
        lengths[carried] += tails["length"]
        whole[carried] &= tails["whole"]
        done = ended[lasts] & whole
        self._pieces.append((totals[done].astype(np.float32), lengths[done].astype(np.int32)))
        self._note_longest(lengths, done, terminated[lasts], rows[lasts])

        for key, piece in zip(keys, np.append(carried[1:], len(starts)) - 1, strict=True):
            last = lasts[piece]
            so_far = (
                (0.0, 0, True) if ended[last] else (totals[piece], lengths[piece], whole[piece])
            )
            self._tails[key] = (*so_far, ended[last], rows[last], now["next"][last])

    def _check_joints(self, before: Mapping[str, Array], obs: Array, stream: Array) -> None:
        follows = (before["row"] >= 0) & (stream != NO_STREAM)
        inside, across, same = (
            follows & ~before["ended"],
            follows & before["ended"],
            before["next"] == obs,
        )
        self.joints += int(inside.sum())
        self.boundaries += int(across.sum())
        self.broken.add(before["row"][inside & ~same])
        self.leaks.add(before["row"][across & same])

    def _note_longest(self, lengths: Array, done: Array, terminated: Array, rows: Array) -> None:
        if (longest := int(lengths.max())) > self._longest:
            self._longest, self._at_longest, self._truncated_at_longest = longest, Tally(), 0
        at_longest = done & (lengths == self._longest)
        self._at_longest.add(rows[at_longest & terminated])
        self._truncated_at_longest += int((at_longest & ~terminated).sum())

    def whole(self) -> tuple[Array, Array]:
        """The returns and lengths of the whole episodes."""
        pieces = self._pieces or [(np.zeros(0, np.float32), np.zeros(0, np.int32))]
        self._pieces = [
            (np.concatenate([p[0] for p in pieces]), np.concatenate([p[1] for p in pieces]))
        ]
        return self._pieces[0]

    def counts(self) -> tuple[int, dict[str, int], int]:
        """Ended episodes, each kind of ending, and streams."""
        tails = [tail for key, tail in self._tails.items() if key != NO_STREAM]
        endings = self.endings | {"open": sum(not tail[3] for tail in tails)}
        return sum(self.endings.values()), endings, len(tails)

    def findings(self, in_order: bool, states_recur: bool) -> list[Finding]:
        """`in_order` is whether the file itself says which rows follow which."""
        found, broken, leaks = [], self.broken, self.leaks
        if broken.count:
            certain = in_order or 2 * broken.count < self.joints
            text = (
                f"In {broken.count:,} of {self.joints:,} steps, next_obs is not the following obs."
            )
            if self._unchanged == self._rows:
                certain, text = True, f"{text} It equals obs in every row: one array was reused."
            elif not in_order and self._is_ring():
                certain, text = False, f"{text} The last row leads to the first, so this is a ring."
                text += " Save its pos and full too, and it is read in order."
            elif not certain:
                text += " The rows may be shuffled, or come from several envs."
            found.append(advised("broken_chain", text, broken, certain))
        # Where states recur, or each step is an episode, a reset may rightly be the last state.
        can_tell = self.joints and not states_recur
        if can_tell and leaks.count and 2 * leaks.count >= self.boundaries:
            text = (
                f"{leaks.count:,} of {self.boundaries:,} episodes end on the next one's first obs."
            )
            found.append(advised("reset_leak", text, leaks))
        lengths, piled = self.whole()[1], self._at_longest
        neighbours = np.count_nonzero(
            (lengths < self._longest) & (lengths >= 0.9 * self._longest - 1)
        )
        stands_out = piled.count >= max(MIN_EPISODES, 2 * int(neighbours)) and self._longest > 1
        if stands_out and not self._truncated_at_longest and not self._is_small_chain(states_recur):
            text = f"{piled.count:,} of {len(lengths):,} episodes terminate at step "
            text += f"{self._longest:,}, and none is longer."
            found.append(advised("timeout_as_terminal", text, piled))
        return found

    def _is_ring(self) -> bool:
        """Each stream breaks once at most, and its end runs on into its start."""
        ends = [(tail[5], self._first_obs[key]) for key, tail in self._tails.items() if not tail[3]]
        joins = bool(ends) and all(last == first for last, first in ends)
        return joins and self.broken.count <= len(self._tails)

    def _is_small_chain(self, states_recur: bool) -> bool:
        """A short task with few states may simply have an end."""
        return states_recur and self._longest < 50
