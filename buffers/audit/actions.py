"""Actions against their bounds."""

from collections.abc import Iterable, Iterator

import numpy as np

from rlbuf.core.data import Array, Field, State
from rlbuf.core.data.nest import child_name
from rlbuf.core.findings import Finding

from .advice import Tally, advised
from .histograms import Range

MIN_ROWS = 100
SATURATED_SHARE = 0.9
_EDGE = 0.005  # of the range


def bounds_in(space: State, name: str = "action") -> Iterator[tuple[str, Array, Array]]:
    """Each field's least and most values, from an action space as a run notes it."""
    ((kind, body),) = space.items()
    if kind in ("dict", "tuple"):
        for key, part in body if kind == "dict" else enumerate(body):
            yield from bounds_in(part, child_name(name, key))
    elif kind == "box":
        yield name, np.array(body["low"], float), np.array(body["high"], float)
    elif "counts" in body:
        yield name, np.array(body["starts"]), np.add(body["starts"], body["counts"]) - 1


def check(
    field: Field, chunks: Iterable[Array], span: Range, bounds: tuple[Array, Array] | None
) -> list[Finding]:
    """Without known bounds, the values' own range stands in for them, for saturation alone."""
    low, high = bounds or (np.array(span.low), np.array(span.high))
    with np.errstate(invalid="ignore"):
        width = np.where(np.isfinite(high - low), high - low, 0)
    outside, saturated, edges = Tally(), Tally(), 0
    for chunk in chunks:
        values = chunk.reshape(len(chunk), -1).astype(np.float64)
        slack = 1e-6 * np.maximum(np.abs(values), 1)
        outside.mark((values < low - slack) | (values > high + slack))
        at_edge = ((values <= low + _EDGE * width) | (values >= high - _EDGE * width)) & (width > 0)
        saturated.mark(at_edge)
        edges += at_edge.mean() * len(chunk)
    found, rows = [], outside.seen
    if outside.count:
        text = f"{outside.count:,} rows of {field.name} are outside its bounds."
        found.append(advised("action_out_of_bounds", text, outside, certain=True))
    is_continuous = field.dtype.kind == "f" and not (span.whole and bounds is None)
    if is_continuous and rows >= MIN_ROWS and edges >= SATURATED_SHARE * rows:
        text = f"{edges / rows:.0%} of the values of {field.name} are at its bounds."
        found.append(advised("saturated_actions", text, saturated))
    return found


def check_masks(
    actions: Iterable[Array], masks: Iterable[Array], space: State | None
) -> list[Finding]:
    """Without a noted space, only a single choice from 0 can be placed in its mask."""
    body = next(iter(space.values())) if space else {"counts": [0], "starts": [0]}
    if "counts" not in body:
        return []
    offsets, forbidden = np.cumsum([0, *body["counts"][:-1]]) - body["starts"], Tally()
    for action, mask in zip(actions, masks, strict=True):
        places, mask = action.reshape(len(action), -1), mask.reshape(len(mask), -1)
        if places.shape[1] != len(offsets) or action.dtype.kind not in "iu":
            return []
        if not space and (places.min() < 0 or places.max() >= mask.shape[1]):
            return []
        if not space and not 0 <= places.min() <= places.max() < mask.shape[1]:
            return []
        columns = (places.astype(np.int64) + offsets).clip(0, mask.shape[1] - 1)
        forbidden.mark(np.take_along_axis(mask, columns, 1) == 0)
    text = f"{forbidden.count:,} rows hold an action that their action_mask forbids."
    return [advised("forbidden_action", text, forbidden, certain=True)] if forbidden.count else []
