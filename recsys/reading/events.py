"""A column of events, such as view and purchase, as their rewards."""

import re
from collections.abc import Mapping

import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed
from rlbuf.readers.tables.account import Findings

MOST_KINDS = 100
UNKNOWN = 0.1

# The first that fits counts, so remove_from_cart is no cart. A blank is the edge of a word.
_USUAL = {
    -1.0: r"dislik|unlik|thumbs? ?down|down ?vot| down $|refund| return(?!ing| to | visit)| hid[ed]"
    r"| hate|(not|n t|dont) ?(interest|relevant|like)| block| report|spam|negative|swipe ?left",
    -0.5: r"remov|delet|cancel|dismiss|reject| un ?(fav|follow|subscri|sav|star|wish|cart|install)",
    0.0: r"impress|skip|ignor|expos| shown| displayed| imp | (no[nt]?|un) ?(click|watch|view|buy)",
    1.0: r"purchas| buy|bought|transact| order|checkout| pay| paid|conver| sale|subscri|booking",
    0.5: r"cart|basket| bag|wish| fav| lik| love| sav|bookmark|collect| shar|follow|comment| review"
    r"| rat[ei]|thumbs? ?up|up ?vot| up $|download|complet|finish|positive|swipe ?right",
    0.2: r"view|click| i?pv | play|watch|listen|stream| read| open|visit|detail| tap |brows",
}
_SEEN = r"(page|wall) ?view| view (?!more|all)\w+ $"
_UNDONE = r" (no[nt]?|never|undo|didn ?t) | incomplet| un(paid|finish|read)|fail|abandon|declin"
_TAKEN_BACK = r" (undo|remove|cancel) (dislik|thumbs? ?down|down ?vot|hid|block)"
ANY = "*"
"""With the reward `auto`, the key that gives any other kind its usual reward."""


def usual_reward(kind: str) -> float:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", f" {kind} ").lower()
    reward = next((reward for reward, own in _USUAL.items() if re.search(own, words)), UNKNOWN)
    if re.search(_SEEN, words):
        return 0.2
    is_undone = re.search(_UNDONE, words) if reward > 0 else re.match(_TAKEN_BACK, words)
    return 0.0 if is_undone and reward != UNKNOWN else reward


def _plain(cells: pl.Series) -> pl.Series:
    return cells.str.normalize("NFC").str.to_lowercase().str.replace(r"^(\d+)\.0+$", "$1")


class Events:
    """With none `given`, each kind gets its usual reward as it appears."""

    def __init__(self, given: Mapping[str, float | str | None] | None, findings: Findings) -> None:
        self.rewards = {
            kind: own for kind, own in (given or {}).items() if not isinstance(own, str)
        }
        self.is_given, self.findings = bool(given), findings
        self._is_open = len(self.rewards) < len(given or ()) or not given

    def _names(self) -> pl.Series:
        return _plain(pl.Series(list(self.rewards), dtype=pl.String))

    def known(self, cells: pl.Series) -> float:
        """The share of the cells, or if more, of the kinds, that have a reward by their name."""
        cells = cells.filter(cells != "")
        kinds = [kind for kind in cells.unique() if usual_reward(kind) != UNKNOWN]
        known = _plain(cells).is_in([*self._names()]) if self.is_given else cells.is_in(kinds)
        shares = int(known.sum()) / max(len(cells), 1), len(kinds) / max(cells.n_unique(), 1)
        return shares[0] if self.is_given else max(shares)

    def read(self, cells: pl.Series, lines: pl.Series) -> pl.Series:
        """Null for an event that is to be left out, and for an empty cell that has no reward."""
        kinds = cells.unique(maintain_order=True)
        others = kinds.filter(~_plain(kinds).is_in([*self._names(), *[""] * (not self._is_open)]))
        if self._is_open:
            self.rewards |= {k: usual_reward(k) for k in others[: MOST_KINDS + 1]}
        elif len(others):
            raise FormatError(
                f"it has the events {listed(others.to_list(), 8)}, which {self.findings.section}"
                ".events lacks. Give each a reward, or null to leave its rows out.",
                ("events",),
            )
        table = dict(zip(self._names(), self.rewards.values(), strict=True))
        own = [table.get(kind, UNKNOWN if self._is_open else None) for kind in _plain(kinds)]
        rewards = cells.replace_strict(kinds, pl.Series(own, dtype=pl.Float32), default=None)
        left_out = lines.filter(rewards.is_null() & (cells != ""))
        self.findings.tally("events", "whose event has the reward null", left_out, severity="info")
        return rewards

    def tell(self, rewards: Array, name: str) -> bool:
        """Whether the usual rewards tell the rows apart, with enough kinds known to trust them."""
        usual, key = list(self.rewards.values()), f"{self.findings.section}.events"
        is_known = usual.count(UNKNOWN) <= 0.75 * len(usual) or (rewards == UNKNOWN).mean() < 0.5
        if len(usual) <= MOST_KINDS and is_known and rewards.max() > max(rewards.min(), 0):
            shown = ", ".join(f"{kind or 'none'}: {own:g}" for kind, own in self.rewards.items())
            message = f"Gave the events in {name} the rewards {{{shown}}}. {key} changes them."
            self.findings.note("event_rewards", message)
            return True
        self.findings.note("columns", f"All events in {name} count alike. {key} gives rewards.")
        return False
