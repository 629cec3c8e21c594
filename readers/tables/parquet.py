"""Parquet as blocks of text cells, so that one set of rules reads every file form."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from rlbuf.core.errors import FormatError

from .records import trimmed

BLOCK_ROWS = 500_000


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise FormatError(f"it is not a readable Parquet file ({cause}). Write it again.") from None


def _as_text(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():  # pandas makes floats of whole ids when one is missing
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype.is_nested():
        return pl.struct(cells.alias("value")).struct.json_encode()
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        cells = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif isinstance(dtype, pl.Duration):
        cells = cells.dt.total_seconds(fractional=True)
    elif dtype == pl.Binary:
        cells = cells.bin.encode("hex")
    elif dtype == pl.Boolean:
        cells = cells.cast(pl.Int8)
    return trimmed(cells.cast(pl.String))


def parquet_blocks(
    path: Path, spreads: bool
) -> tuple[list[str], Iterator[pl.DataFrame], Callable[[], float]]:
    """The names, the blocks, and the share read. If it `spreads`, a vector is many columns."""
    columns: list[tuple[str, pl.Expr]] = []
    with _refusing_damage():
        scan = pl.scan_parquet(path.absolute(), glob=False)
        rows = scan.select(pl.len()).collect().item()
        for index, (name, dtype) in enumerate(scan.collect_schema().items()):
            cells = pl.nth(index)
            if isinstance(dtype, pl.BaseExtension):  # such as a tensor
                cells, dtype = cells.ext.storage(), pl.Series(dtype=dtype.ext_storage()).dtype
            if spreads and isinstance(dtype, pl.List | pl.Array):
                inner = pl.Series(dtype=dtype.inner).dtype
                cells = cells.cast(pl.List(inner))
                sizes = scan.select(cells.list.len().unique()).collect().to_series().drop_nulls()
                if not inner.is_numeric() or len(sizes) != 1:
                    texts = cells.list.eval(_as_text(pl.element(), inner))
                    columns.append((name, texts.list.join("|")))
                    continue
                for i in range(sizes[0]):
                    columns.append((f"{name}_{i}", _as_text(cells.list.get(i), inner)))
            else:
                columns.append((name.strip(), _as_text(cells, dtype)))
    done = 0

    def blocks() -> Iterator[pl.DataFrame]:
        nonlocal done
        texts = [text.fill_null("").alias(str(i)) for i, (_, text) in enumerate(columns)]
        while done < rows:
            with _refusing_damage():
                block = scan.slice(done, BLOCK_ROWS).collect().select(texts)
            first, done = done + 1, min(done + BLOCK_ROWS, rows)
            yield block.with_row_index("line", first).cast({"line": pl.Int64})

    return [name for name, _ in columns], blocks(), lambda: done / max(rows, 1)
