"""From text to records of cells, each with its line number.

polars' CSV reader takes one-byte separators only, gives no line numbers, and cannot set a ragged
row aside. The csv module and pyarrow let a stray quote swallow the rows below it, and drop the
quotes of `"Weird Al" Yankovic`. polars' string kernels have none of these faults.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl

LONGEST_QUOTE = 1 << 16  # characters that a quoted cell may span lines for

_MARK = "\x1f"  # stands in for a separator of several characters
_QUOTED = r'"(?:[^"]|"")*"'
_TEXT, _CELL = pl.col("text"), pl.element()


def trimmed(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().str.strip_chars("\u200b")


def _pieces(text: str, pattern: str | None = None) -> pl.DataFrame:
    whole = pl.Series("text", [text]).str
    pieces = whole.extract_all(pattern) if pattern else whole.split("\n")
    return pieces[0].alias("text").to_frame()  # type: ignore[no-any-return]


def _plain(text: str, separator: str) -> pl.DataFrame:
    lines = _pieces(text[:-1]).with_row_index("line")
    if separator == " ":
        return lines.select("line", cells=_TEXT.str.extract_all(r"\S+"))
    return lines.select("line", cells=_TEXT.str.split(separator))


def _with_quotes(text: str, separator: str, hold_back: int) -> tuple[pl.DataFrame, str]:
    mark = separator if len(separator) == 1 else _MARK
    one = rf"\x{{{ord(mark):x}}}"
    pad = "" if mark == " " else rf"[\s&&[^\n{one}]]*"
    # A quote that does not enclose a whole cell, as in 12" single, is an ordinary character.
    cell = rf"(?:{pad}{_QUOTED}{pad}|[^{one}\n]*)"
    records = _pieces(text.replace(separator, mark), rf"{cell}(?:{one}{cell})*\n")
    is_held = _TEXT.str.len_bytes().cum_sum(reverse=True) < hold_back
    rest = "".join(records.filter(is_held)["text"]).replace(mark, separator)
    spans = _TEXT.str.count_matches("\n", literal=True)
    cells = (_TEXT.str.head(-1) + mark).str.extract_all(cell + one)
    if mark == " ":
        cells = cells.list.filter(_CELL != " ")
    bare = _CELL.str.head(-1).str.strip_chars()
    inner = bare.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    value = pl.when(bare.str.contains(f"^{_QUOTED}$")).then(inner).otherwise(bare)
    if mark != separator:
        value = value.str.replace_all(mark, separator, literal=True)
    split = records.filter(~is_held).select(
        line=spans.cum_sum() - spans, cells=cells.list.eval(value), spans=spans
    )
    return split, rest


def records(texts: Iterable[str], separator: str) -> Iterator[pl.DataFrame]:
    """Frames of `line`, `cells` (untrimmed) and, where there are quotes, the lines each `spans`.

    Each text ends a line. A space as the separator means any run of blanks.
    """
    line, rest = 1, ""
    for block in chain(texts, [""]):
        text = rest + block
        if '"' in text:  # the last records wait for the next block, which may close their quote
            frame, rest = _with_quotes(text, separator, LONGEST_QUOTE if block else 0)
        elif text:
            frame, rest = _plain(text, separator), ""
        else:
            continue
        yield frame.with_columns(pl.col("line").cast(pl.Int64) + line)
        line += text.count("\n") - rest.count("\n")
