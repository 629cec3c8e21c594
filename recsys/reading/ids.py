"""A column of ids, held as one integer a row."""

import numpy as np
import polars as pl

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import listed, quoted
from rlbuf.readers.tables.account import Findings
from rlbuf.readers.tables.numbers import is_missing

MAX_BYTES = 1 << 30  # numpy pads every id to the longest


class Ids:
    def __init__(self, role: str, findings: Findings) -> None:
        self.role, self.findings = role, findings
        self._dtype = pl.Categorical(pl.Categories.random())
        self._blocks: list[pl.Series] = []

    def keep(self, cells: pl.Series) -> None:
        self._blocks.append(cells.cast(self._dtype))

    def gather(self) -> tuple[Array, pl.Series]:
        """Each row's index into the distinct ids, and those, sorted."""
        column = pl.concat(self._blocks)
        self._blocks.clear()
        distinct = column.unique()
        ids = distinct.cast(pl.String)
        order = ids.arg_sort()
        codes = distinct.to_physical().gather(order).to_numpy()
        index = np.zeros(codes.max() + 1, np.int32)
        index[codes] = np.arange(len(codes))
        return index[column.to_physical().to_numpy()], ids.gather(order)

    def placeholders(self, ids: pl.Series) -> Array:
        """Among numbers, NULL or NA means that there is no id. Among names, it may be one."""
        odd = is_missing(ids)
        if odd.any() and not ids.filter(~odd).str.contains(r"\d").all():
            message = f"Kept {listed(ids.filter(odd).to_list())} among the {self.role} ids. "
            self.findings.note("odd_ids", message + "Empty the cells that mean none.", "warning")
            return np.zeros(len(ids), bool)
        return odd.to_numpy()

    def finish(self, index: Array, ids: pl.Series) -> tuple[Array, Array]:
        """The same, without the ids whose rows were all dropped."""
        is_used = np.zeros(len(ids), bool)
        is_used[index] = True
        if not is_used.all():
            index, ids = (np.cumsum(is_used, dtype=np.int32) - 1)[index], ids.filter(is_used)
        self._warn(ids)
        longest = ids[ids.str.len_chars().arg_max() or 0]
        if 4 * len(longest) * len(ids) > MAX_BYTES:
            raise FormatError(
                f"the {self.role} id {quoted(longest)} has {len(longest):,} characters. Check "
                f"{self.findings.section}.columns.{self.role}, or shorten the ids.",
                ("columns",),
            )
        return index, np.array(ids.to_list(), f"U{len(longest)}")

    def _warn(self, ids: pl.Series) -> None:
        plain = ids.str.normalize("NFKC").str.to_lowercase()
        alike = plain.str.replace(r"^0*(\d+?)(?:\.0+)?$", "$1")
        if (twins := alike.is_duplicated()).any():
            pair = ids.filter(alike == alike.filter(twins)[0]).head(2)
            spell = ascii if pair.str.normalize("NFC").n_unique() == 1 else quoted  # looks the same
            message = (
                f"{twins.sum():,} {self.role} ids differ from another only in letter case, zeros "
                f"or Unicode form, such as {spell(pair[0])} and {spell(pair[1])}. They were kept "
                "apart."
            )
            self.findings.note("similar_ids", message, "warning")
        if ids.str.contains(r"^\d+\.0$").all():
            message = (
                f"The {self.role} ids are written like {quoted(ids[0])} and were kept so. Other "
                "files must spell them the same way."
            )
            self.findings.note("float_ids", message, "warning")
        if len(rounded := ids.filter(ids.str.contains(r"^\d[.,]\d+[eE]\+\d+$"))):
            message = (
                f"Some {self.role} ids look rounded by a spreadsheet, such as "
                f"{quoted(rounded[0])}, so several may have merged. Export them as text."
            )
            self.findings.note("rounded_ids", message, "warning")
