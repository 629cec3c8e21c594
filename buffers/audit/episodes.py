"""Episodes, followed across the pieces of a file in which streams are interleaved."""

from collections.abc import Mapping

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.findings import Finding

from ..storage.kernels import NO_STREAM
from .advice import Tally, advised

MIN_EPISODES = 3
"""A heuristic needs at least this many cases before it speaks."""

_ROW = np.dtype([
    ("stream", "i8"), ("row", "i8"), ("obs", "u8"), ("next", "u8"), ("total", "f8"),
    ("length", "i8"), ("terminated", "?"), ("ended", "?"), ("whole", "?"),
], align=True)  # fmt: skip


class Episodes:
    """Once rows are gone, a stream's first episode may lack its start, and is not whole.

    Each piece is read after the `_tails`: every stream's latest row, which has the total and the
    length of its episode so far, and for its obs the stream's first.
    """

    def __init__(self, starts_are_known: bool) -> None:
        self._starts_are_known, self._tails = starts_are_known, np.zeros(0, _ROW)
        self._rows = self.joints = self.ends = self._unchanged = self._shifted = 0
        self.endings = {"terminated": 0, "truncated": 0}
        self.broken, self.leaks = Tally(), Tally()
        self._totals, self._lengths = [np.zeros(0, np.float32)], [np.zeros(0, np.int32)]
        self._longest, self._at_longest, self._truncated_at_longest = 0, Tally(), 0

    def add(self, chunk: Mapping[str, Array], obs: Array, next_obs: Array) -> None:
        """`obs` and `next_obs` are hashes."""
        terminated, ended = chunk["terminated"], chunk["terminated"] | chunk["truncated"]
        self.endings["terminated"] += int(terminated.sum())
        self.endings["truncated"] += int((ended & ~terminated).sum())
        self._unchanged += int((obs == next_obs).sum())
        self._shifted += int(np.any([next_obs == np.roll(obs, by) for by in (-2, 0, 1)], 0).sum())
        rows, held = np.empty(len(self._tails) + len(obs), _ROW), len(self._tails)
        rows[:held], numbers = self._tails, self._rows + np.arange(len(obs))
        ends = terminated, ended, chunk.get("is_whole", True)
        own = (chunk["stream"], numbers, obs, next_obs, chunk["reward"], 1, *ends)
        for name, column in zip(_ROW.names or (), own, strict=True):
            rows[name][held:] = column
        self._follow(rows.take(np.argsort(rows["stream"], kind="stable")))
        self._rows += len(obs)

    def _follow(self, rows: Array) -> None:
        """They are sorted by stream."""
        is_first = np.append(True, rows["stream"][1:] != rows["stream"][:-1])
        is_new, is_linked = rows["row"] >= self._rows, rows["stream"] != NO_STREAM
        rows["whole"] &= is_linked & (self._starts_are_known | ~(is_first & is_new))
        follows, before = (is_linked & ~is_first)[1:], rows[:-1]
        inside, across = follows & ~before["ended"], follows & before["ended"]
        same = before["next"] == rows["obs"][1:]
        self.joints += int(inside.sum())
        self.ends += int(across.sum())
        self.broken.add(before["row"][inside & ~same])
        self.leaks.add(before["row"][across & same])

        starts = np.flatnonzero(is_first | np.roll(rows["ended"], 1))
        episodes = rows.take(np.append(starts[1:], len(rows)) - 1)  # each as its last row
        with np.errstate(invalid="ignore"):
            for name in ("total", "length"):
                episodes[name] = np.add.reduceat(rows[name], starts)
        episodes["whole"] = rows["whole"][starts]
        done = episodes[episodes["ended"] & episodes["whole"] & (episodes["row"] >= self._rows)]
        self._totals.append(done["total"].astype(np.float32))
        self._lengths.append(done["length"].astype(np.int32))
        self._note_longest(int(episodes["length"].max()), done)
        self._tails = episodes[np.roll(is_first[starts], -1)]
        self._tails["obs"] = rows["obs"][is_first]

    def _note_longest(self, longest: int, done: Array) -> None:
        if longest > self._longest:
            self._longest, self._at_longest, self._truncated_at_longest = longest, Tally(), 0
        done = done[done["length"] == self._longest]
        self._at_longest.add(done["row"][done["terminated"]])
        self._truncated_at_longest += int((~done["terminated"]).sum())

    def whole(self) -> tuple[Array, Array]:
        """The returns and lengths of the whole episodes."""
        return np.concatenate(self._totals), np.concatenate(self._lengths)

    def counts(self) -> tuple[int, dict[str, int], int]:
        """Ended episodes, each kind of ending, and streams."""
        tails = self._tails[self._tails["stream"] != NO_STREAM]
        endings = self.endings | {"open": int((~tails["ended"]).sum())}
        return sum(self.endings.values()), endings, len(tails)

    def findings(self, in_order: bool, states_recur: bool, is_derived: bool) -> list[Finding]:
        """Whether the file says which rows follow which; and whether we made its next_obs."""
        found, broken, leaks, joints, ends = [], self.broken, self.leaks, self.joints, self.ends
        if broken.count:
            certain = in_order or 2 * broken.count < joints
            text = f"In {broken.count:,} of {joints:,} steps, next_obs is not the following obs."
            if self._unchanged == self._rows:
                certain, text = True, f"{text} It equals obs in every row: one array was reused."
            elif not (certain or states_recur) and 2 * self._shifted > broken.count:
                certain, text = True, f"{text} It is out of step by a row or two."
            elif not in_order and self._is_ring():
                certain, text = False, f"{text} The last row leads to the first, so this is a ring."
                text += " Save its pos and full too, and it is read in order."
            elif not certain:
                text += " The rows may be shuffled, or come from several envs."
            found.append(advised("broken_chain", text, broken, certain))
        # Where states recur, or each step is an episode, a reset may rightly be the last state.
        can_tell = joints and not states_recur and not is_derived
        if can_tell and leaks.count and 2 * leaks.count >= ends:
            text = f"{leaks.count:,} of {ends:,} episodes end on the next one's first obs."
            found.append(advised("reset_leak", text, leaks))
        lengths, piled, longest = np.concatenate(self._lengths), self._at_longest, self._longest
        neighbours = np.count_nonzero((lengths < longest) & (lengths >= 0.9 * longest - 1))
        stands_out = piled.count >= max(MIN_EPISODES, 2 * int(neighbours)) and longest > 1
        is_small_chain = states_recur and longest < 50  # which may simply have an end
        if stands_out and not self._truncated_at_longest and not is_small_chain:
            text = f"{piled.count:,} of {len(lengths):,} episodes terminate at step {longest:,}"
            found.append(advised("timeout_as_terminal", f"{text}, and none is longer.", piled))
        return found

    def _is_ring(self) -> bool:
        """Each stream breaks once at most, and its end runs on into its start."""
        going = self._tails[~self._tails["ended"]]
        joins = len(going) > 0 and np.array_equal(going["next"], going["obs"])
        return joins and self.broken.count <= len(self._tails)
