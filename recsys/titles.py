"""Items' titles, from a side table."""

from pathlib import Path

from rlbuf.core.errors import FormatError
from rlbuf.core.notes import note

from .reading import read_table

_TITLE_COLUMNS = ("title", "name", "movie_title", "item_name", "product_name")


def read_titles(path: Path) -> dict[str, str]:
    """The ids are the first column, and the titles are the second unless another is named so."""
    table = read_table(path)
    if table.width < 2:
        raise FormatError(f"{path} needs a column of ids and one of titles.")
    ids = table.to_series(0)
    if len(repeated := ids.filter(~ids.is_first_distinct())):
        note(
            f"{path} has more than one row for {repeated.n_unique():,} of its ids, such as "
            f"{repeated[0]!r}. The last title of each is used."
        )
    named = [name for name in table.columns[1:] if name.lower() in _TITLE_COLUMNS]
    return dict(zip(ids, table[named[0] if named else table.columns[1]], strict=True))
