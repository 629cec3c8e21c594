"""For an item with no rows: the trained items that its features are most like."""

import numpy as np
import polars as pl
from scipy import sparse

from rlbuf.core.data import Array
from rlbuf.core.errors import FormatError
from rlbuf.core.findings import Finding, finding
from rlbuf.core.progress import report
from rlbuf.readers.tables.numbers import to_numbers

LOOK_ALIKES = 10
MOST_CANDIDATES = 20_000
"""Only the items with the most rows can be look-alikes."""
_FEWEST_AMOUNTS, _ITEMS_AT_ONCE = 16, 512
_KEY = ("item_features",)


def rows_for(table: pl.DataFrame, ids: Array, name: object) -> Array:
    """The row of each id in a table whose first column holds them, or -1."""
    names = table.to_series(0)
    if len(repeated := names.filter(names.is_duplicated())):
        raise FormatError(f"{name} has more than one row for {repeated[0]!r}", _KEY)
    row_of = {name: row for row, name in enumerate(names) if name}
    rows = np.array([row_of.get(name, -1) for name in ids.tolist()])
    if (rows < 0).all():
        example = str(ids[ids != ""][0])
        problem = f"the first column of {name} has none of the log's ids, such as {example!r}"
        raise FormatError(problem, _KEY)
    return rows


def _amounts(cells: pl.Series) -> Array | None:
    """In deviations, with 0 for an empty cell. A few whole numbers are more likely categories."""
    filled = (cells != "").to_numpy()
    try:
        numbers = to_numbers(cells.filter(filled)).astype(float)
    except FormatError:
        return None
    if len(np.unique(numbers)) < _FEWEST_AMOUNTS and (numbers == numbers.round()).all():
        return None
    amounts = np.zeros(len(cells), np.float32)
    amounts[filled] = ((numbers - numbers.mean()) / (numbers.std() or 1)).clip(-3, 3)
    return amounts


def _words(cells: pl.Series) -> sparse.csr_array:
    """Rows of length 1, in which a rare word counts for more."""
    lists = cells.str.normalize("NFKC").str.to_lowercase().str.extract_all(r"\w+(?:[-']\w+)*")
    pairs = pl.DataFrame({"word": lists.list.unique()}).with_row_index()
    pairs = pairs.filter(pl.col("word").list.len() > 0).explode("word")
    rows, words = pairs["index"].to_numpy(), pairs["word"].rank("dense").to_numpy().astype(int)
    weights = np.log1p(len(cells) / np.bincount(words)[words])
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    shape = len(cells), words.max(initial=0) + 1
    return sparse.csr_array((weights.astype(np.float32), (rows, words)), shape)


def look_alikes(
    table: pl.DataFrame, trained: Array, counts: Array, findings: list[Finding]
) -> tuple[list[str], Array]:
    """The table's other ids, and for each some numbers of `trained` ones."""
    if table.width < 2:
        raise FormatError("it needs a column of ids, and then the columns of their features", _KEY)
    rows = rows_for(table, trained, "it")
    known = np.flatnonzero(rows >= 0)
    known = known[np.argsort(-counts[known], kind="stable")[:MOST_CANDIDATES]]
    new = np.setdiff1d(np.flatnonzero(table.to_series(0) != ""), rows)
    columns = [(cells, _amounts(cells)) for cells in table.get_columns()[1:]]
    none = np.zeros((len(table), 0), np.float32)
    words = sparse.hstack(
        [sparse.csr_array(none), *(_words(cells) for cells, own in columns if own is None)], "csr"
    )
    amounts = np.column_stack([none, *(own for _, own in columns if own is not None)])
    amounts /= 2 * max(amounts.shape[1], 1) ** 0.25
    their_words, theirs = words[rows[known]].T.tocsr(), amounts[rows[known]]
    # Of equally like items, those with more rows have the surer vectors.
    handicap = np.square(theirs).sum(1) + np.linspace(0, 1e-3, len(known), dtype=np.float32)
    found = np.zeros((len(new), min(LOOK_ALIKES, -(-len(known) // 10))), np.int32)
    for start in range(0, len(new), _ITEMS_AT_ONCE):
        report("placing new items", start / len(new))
        own = new[start : start + _ITEMS_AT_ONCE]
        gaps = handicap - (words[own] @ their_words).toarray() - 2 * amounts[own] @ theirs.T
        nearest = np.argpartition(gaps, found.shape[1] - 1)[:, : found.shape[1]]
        found[start : start + len(own)] = np.sort(known[nearest])
    text = f"{len(new):,} items with no training row get their vectors from data.item_features."
    if lacking := np.count_nonzero(rows[1:] < 0):
        text += f" It lacks {lacking:,} of the log's items."
    findings.append(finding("item_features", text, "info"))
    return table.to_series(0).gather(new).to_list(), found
