"""Kernels for max-heaps of slots whose keys can change.

`heap[:size]` holds slots, `keys[slot]` is an int64, and `places[slot]` is where the slot is in its
heap. The key of a slot in a min-heap is stored inverted.
"""

import numpy as np

from rlbuf.core.data import Array, kernel

ABSENT = -1


@kernel
def _settle(heap: Array, size: int, keys: Array, places: Array, slot: int, place: int) -> None:
    """Put `slot` in the hole at `place`, then move it up or down to where it belongs."""
    key = keys[slot]
    while place and keys[heap[(place - 1) // 2]] < key:
        heap[place] = heap[(place - 1) // 2]
        places[heap[place]] = place
        place = (place - 1) // 2
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and keys[heap[child + 1]] > keys[heap[child]]:
            child += 1
        if keys[heap[child]] <= key:
            break
        heap[place] = heap[child]
        places[heap[place]] = place
        place = child
    heap[place], places[slot] = slot, place


@kernel
def set_keys(
    heap: Array, size: int, keys: Array, places: Array, slots: Array, new_keys: Array
) -> int:
    """Insert or rekey slots in one heap. Returns its new size."""
    for i in range(len(slots)):
        slot = slots[i]
        place = np.int64(places[slot])
        if place == ABSENT:
            place = np.int64(size)
            size += 1
        keys[slot] = new_keys[i]
        _settle(heap, size, keys, places, slot, int(place))
    return size


@kernel
def _pop(heaps: Array, sizes: Array, side: int, keys: Array, places: Array, place: int) -> int:
    slot = np.int64(heaps[side, place])
    sizes[side] -= 1
    if place < sizes[side]:
        last = np.int64(heaps[side, sizes[side]])
        _settle(heaps[side], sizes[side], keys, places, int(last), place)
    return int(slot)


@kernel
def _push(heaps: Array, sizes: Array, side: int, keys: Array, places: Array, slot: int) -> None:
    sizes[side] += 1
    _settle(heaps[side], sizes[side], keys, places, slot, sizes[side] - 1)


@kernel
def split_insert(
    heaps: Array,
    sizes: Array,
    keys: Array,
    places: Array,
    slots: Array,
    scores: Array,
    tie_breaks: Array,
    best_count: int,
) -> None:
    """Insert or rekey slots, keeping the `best_count` best in heap 0 and the rest in heap 1.

    Heap 0 is a min-heap and heap 1 a max-heap, so their roots meet at the dividing line. Scores are
    float32, and tie-breaks are uniform in [0, 1).
    """
    best, rest, root = np.int64(0), np.int64(1), np.int64(0)
    for i in range(len(slots)):
        slot = slots[i]
        place = np.int64(places[slot])
        if place != ABSENT:
            side = best if place < sizes[best] and heaps[best, place] == slot else rest
            _pop(heaps, sizes, int(side), keys, places, int(place))
        # These integers order as the floats do, with -0.0 equal to 0.0.
        bits = np.int64(np.float32(scores[i]).view(np.int32))
        ordered = bits if bits >= 0 else -(bits & 0x7FFFFFFF)
        key = (ordered << 32) + np.int64(tie_breaks[i] * 2.0**32)
        side = best if sizes[best] and key > ~keys[heaps[best, 0]] else rest
        keys[slot] = ~key if side == best else key
        _push(heaps, sizes, int(side), keys, places, slot)
    while sizes[best] != best_count:
        side = best if sizes[best] > best_count else rest
        slot = _pop(heaps, sizes, int(side), keys, places, int(root))
        keys[slot] = ~keys[slot]
        _push(heaps, sizes, int(1 - side), keys, places, slot)
