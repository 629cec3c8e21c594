"""Rewrites of a list of operations, for any back end. None changes a bit of any result."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from .operations import Call, Copy, Elementwise, MatMul, Operation, Storage, View, merged_axes

_FUSED = ("add", "relu", "relu_grad", "tanh_grad")
_STAGGER = 80  # floats between temporaries, so that like places in them fall in other cache sets


def optimised(operations: list[Operation]) -> list[Operation]:
    return write_in_place(mark_sparse(fuse(drop_unused(operations))))


def _storages(op: Operation) -> list[Storage]:
    parts = (*op.inputs, *op.outputs) if isinstance(op, Call) else vars(op).values()
    return list({part.storage: None for part in parts if type(part) is View})


def _is_settled(storage: Storage) -> bool:
    return storage.role == "temporary" and not storage.is_changed


def _fills(view: View, like: View) -> bool:
    """Whether it is all of a temporary that is written once, and lies as the other does."""
    return _is_settled(view.storage) and merged_axes(like, view) == [(view.storage.size, 1, 1)]


def drop_unused(operations: list[Operation]) -> list[Operation]:
    needed: set[Storage] = set()
    kept = []
    for op in reversed(operations):
        if isinstance(op, Call) or op.out.storage.role != "temporary" or op.out.storage in needed:
            needed.update(_storages(op))
            kept.append(op)
    return kept[::-1]


def fuse(operations: list[Operation]) -> list[Operation]:
    """A product also applies the activation, or its gradient, that alone reads its result."""
    users: dict[Storage, list[int]] = defaultdict(list)
    for place, op in enumerate(operations):
        for storage in _storages(op):
            users[storage].append(place)

    def is_ready(storage: Storage, place: int) -> bool:
        later = (operations[own] for own in users[storage] if own >= place)
        return not any(isinstance(op, Call) or op.out.storage is storage for op in later)

    kept = dict(enumerate(operations))
    for place, op in enumerate(operations):
        if not isinstance(op, Elementwise) or op.function not in _FUSED:
            continue
        given = [view.storage for view in (op.a, op.b) if view]
        if not all(_fills(view, op.out) for view in (op.a, op.b) if view):
            continue
        for own, *others in [given, given[::-1]] if op.function == "add" else [given]:
            first, *later = users[own]
            is_free = later == [place] and all(is_ready(other, first) for other in others)
            if is_free and isinstance(product := operations[first], MatMul) and product.is_ordered:
                out, *rest = (product.out._replace(storage=x) for x in (op.out.storage, *others))
                other = rest[0] if rest else None
                kept[first] = replace(product, out=out, function=op.function, other=other)
                del kept[place]
                break
    return list(kept.values())


def mark_sparse(operations: list[Operation]) -> list[Operation]:
    """The products whose first operand is ReLU's result, or its gradient."""
    bent = (op for op in operations if isinstance(op, MatMul | Elementwise))
    sparse = {op.out.storage for op in bent if op.function in ("relu", "relu_grad")}
    return [
        replace(op, is_sparse=True) if isinstance(op, MatMul) and op.a.storage in sparse else op
        for op in operations
    ]


def write_in_place(operations: list[Operation]) -> list[Operation]:
    """What would be copied whole into part of another, as a gradient is, is made there."""
    homes: dict[Storage, View] = {}

    def moved(part: Any) -> Any:
        while type(part) is View and (home := homes.get(part.storage)):
            part = part._replace(storage=home.storage, offset=home.offset + part.offset)
        return list(map(moved, part)) if type(part) is list else part

    kept = []
    for op in operations:
        if isinstance(op, Copy) and _is_settled((out := moved(op.out)).storage):
            source = moved(op.source)
            if source.storage is not out.storage and _fills(source, out):
                homes[source.storage] = out
                continue
        kept.append(op)
    return [type(op)(*map(moved, vars(op).values())) for op in kept]


def place_temporaries(
    operations: list[Operation], stagger: int = _STAGGER
) -> tuple[dict[Storage, int], int]:
    """Their offsets in one block, and its size. Each takes what was freed last, and is in cache."""
    uses = [[own for own in _storages(op) if own.role == "temporary"] for op in operations]
    last = {storage: place for place, own in enumerate(uses) for storage in own}
    offsets: dict[Storage, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    total = 0
    for place, own in enumerate(uses):
        sizes = {storage: -(-storage.size // 16) * 16 for storage in own}
        for storage, size in sizes.items():
            if storage not in offsets:
                offsets[storage] = free[size].pop() if free[size] else total
                total += size + stagger if offsets[storage] == total else 0
        for storage, size in sizes.items():
            if last[storage] == place:
                free[size].append(offsets[storage])
    return offsets, total
