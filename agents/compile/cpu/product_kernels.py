"""Matrix products, which also serve as convolutions and as sums.

A's rows, A's columns and C's rows are each found through a table of offsets. So A may be any view
of memory, such as every patch of a batch of images, and is never copied.

The product is a register tile rather than a BLAS call. At these sizes BLAS spends much of its time
packing, and a tile can add the bias and apply ReLU before the result leaves the registers. Each sum
runs from the first term to the last, whichever tile or thread it falls to.
"""

from typing import Any

import numpy as np

from ..native import floats, longs, routine, scratch, share
from . import tiles
from .tiles import COLUMNS, LANES, PLAIN, ROWS, RUN, SPAN, VECTORS

_DEPTH = min(256, 8192 // COLUMNS)  # of a panel of B, which stays in the first cache
_BLOCK = 86 * ROWS  # rows of A, which stay in the second
_panel, _sparse_panel = scratch(_DEPTH * COLUMNS), scratch(RUN * SPAN)
_marks = scratch(2 * _BLOCK)


@routine()
def product(
    low: int, high: int, c: int, a: int, b: int, start: int, other: int, finish: int, by_row: int,
    c_rows: int, a_rows: int, a_steps: int, b_row: int, rows: int, depth: int, width: int,
) -> int:  # fmt: skip
    """C = finish(start + A B, other). `start` is one row for all; or with `by_row`, is like C."""
    panel = _panel()
    top, bottom = share(rows, ROWS, low, high) if rows >= width else (0, rows)
    left, right = (0, width) if rows >= width else share(width, COLUMNS, low, high)
    # With few rows, B is read just once, and best in order.
    deepest = _DEPTH if rows > 2 * ROWS or depth * width < 1 << 16 else 16
    for first in range(top, bottom, _BLOCK):
        stop = min(first + _BLOCK, bottom)
        for k in range(0, depth, deepest):
            deep, column = min(deepest, depth - k), left
            while column < right:
                height, span = 8, LANES
                if rows == 1 and right - column >= 8 * LANES:
                    height, span = 1, 8 * LANES
                elif right - column >= 2 * LANES:
                    height, span = ROWS, COLUMNS if right - column >= COLUMNS else 2 * LANES
                at, own, own_row = 4 * column, b + 4 * (k * b_row + column), b_row
                if (
                    span == COLUMNS
                    and stop - first > 4 * ROWS
                    and deep * b_row > max(4096, deep * span)
                ):
                    for i in range(deep):
                        tiles.copy_panel_row(panel + 4 * COLUMNS * i, own + 4 * b_row * i)
                    own, own_row = panel, COLUMNS
                row = first
                while row < stop:
                    height = 2 if height == ROWS and span == COLUMNS and stop - row <= 4 else height
                    arguments = (
                        c + at, c_rows + 8 * row, a, a_rows + 8 * row, a_steps + 8 * k,
                        own, own_row, (c if k else start) + at, 1 if k else by_row, other + at,
                        finish if k + deep == depth else PLAIN, stop - row, deep, right - column,
                    )  # fmt: skip
                    if height == 1:
                        tiles.row_tile(arguments)
                    elif height == 2:
                        tiles.low_tile(arguments)
                    elif height == 8:
                        tiles.edge_tile(arguments)
                    elif VECTORS == 2 or span == COLUMNS:
                        tiles.wide_tile(arguments)
                    else:
                        tiles.half_tile(arguments)
                    row += height
                column += span
    return 0


@routine()
def sparse_product(
    low: int, high: int, c: int, a: int, b: int, start: int, other: int, finish: int, by_row: int,
    c_rows: int, a_rows: int, a_steps: int, b_row: int, rows: int, depth: int, width: int,
) -> int:  # fmt: skip
    """`product`, for an A that ReLU has left half zeros. Skipping them changes no sum."""
    panel = _sparse_panel()
    top, bottom = share(rows, ROWS, low, high) if rows >= width else (0, rows)
    left, right = (0, width) if rows >= width else share(width, SPAN, low, high)
    marks, offsets, steps = longs(_marks()), longs(a_rows), longs(a_steps)
    for first in range(top, bottom, _BLOCK):
        count = min(_BLOCK, bottom - first)
        for k in range(0, depth, RUN):
            if steps[1] == 1:
                for row in range(count):
                    marks[row] = tiles.nonzeros(a + 4 * (offsets[first + row] + steps[k]))
            else:  # A is a transpose
                for row in range(count):
                    marks[row] = 0
                for i in range(RUN):
                    values = floats(a + 4 * (first + steps[k + i]))
                    for row in range(count):
                        marks[row] |= (values[row] != 0) << i
            for at in range(4 * left, 4 * right, 4 * SPAN):
                own = b + 4 * k * b_row + at
                for i in range(RUN if b_row > SPAN else 0):
                    for piece in range(0, 4 * SPAN, 4 * COLUMNS):
                        source = own + 4 * i * b_row + piece
                        tiles.copy_panel_row(panel + 4 * SPAN * i + piece, source)
                for row in range(first, first + count):
                    tiles.sparse_tile((
                        c + at, c_rows + 8 * row, a, a_rows + 8 * row, a_steps + 8 * k,
                        panel if b_row > SPAN else own, SPAN, (c if k else start) + at,
                        1 if k else by_row, other + at, finish if k + RUN == depth else PLAIN,
                        1, marks[row - first], SPAN,
                    ))  # fmt: skip
    return 0


@routine()
def transpose(
    low: int, high: int, out: int, a: int, rows: int, width: int, out_row: int, a_row: int
) -> int:
    """`out` has `rows` of `width`, which are multiples of 8."""
    top, bottom = share(rows, 8, low, high)
    for row in range(top, bottom, 8):
        for at in range(0, width, 8):
            tiles.turn(out + 4 * (row * out_row + at), out_row, a + 4 * (at * a_row + row), a_row)
    return 0


@routine("reassoc", "contract")
def dots(
    low: int, high: int, c: int, a: int, b: int, start: int, a_rows: int,
    rows: int, depth: int, width: int,
) -> int:  # fmt: skip
    """C = start + A B, given B's transpose and A's rows whole: for when a tile would be empty."""
    top, bottom = share(rows, ROWS, low, high)
    for column in range(width):
        y = floats(b + 4 * column * depth)
        for row in range(top, bottom):
            x = floats(a + 4 * longs(a_rows)[row])
            total: Any = np.float32(0)
            for k in range(depth):
                total += x[k] * y[k]
            floats(c)[row * width + column] = floats(start)[column] + total
    return 0
