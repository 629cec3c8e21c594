"""Compiled writes to and reads from the ring of packed rows.

A row is int32 words: the header below, then (if observations are pooled) its references into the
pool, then its fields. A link is the distance in ids to a neighbour in the same episode, or 0. A
link forward always leads to a live row; a link back may lead to one that has been overwritten.
A row is linked to its stream's last only if it starts from the observation on which that ended.
Links back are in an array of their own, `back`, where a walk along them costs one cache miss.

`cursor` is the slot that the next row takes, `next_id` its id, and `size` the count of live rows.
"""

import functools

import numpy as np

from rlbuf.core.data import Array, kernel
from rlbuf.core.data.calls import copy_bytes, floats_at, words_at

from ..intrinsics import prefetch, same_bytes

# Words 0 and 1 are the stream. FLAGS holds `terminated` and `truncated` in its low two bytes.
REWARD, FLAGS, NEXT, REFERENCES = 2, 3, 4, 5

NO_STREAM = -1

# The columns of a copy plan, which has a line for each field of a batch.
FROM_LAST, SOURCE, BYTES, TARGET, REFERENCE, FRAMES = range(6)

BAD_ID, BAD_ERROR = -1, -2
_AHEAD = 16

Pooled = tuple[Array, Array, Array, Array, int]
"""A `Pool`'s entries, `holders`, `free` and `free_count`, and the frames in a stack."""


@kernel
def entry_of(tails: Array, stream: int) -> int:
    """Where `stream` is, or belongs, in the hash table of (stream, id of its open tail or -1)."""
    mask = len(tails) - 1
    index = ((stream * 0x2545F4914F6CDD1D) >> 32) & mask
    while tails[index, 0] != stream and tails[index, 0] != NO_STREAM:
        index = (index + 1) & mask
    return index


@kernel
def refill(tails: Array, entries: Array) -> None:
    for i in range(len(entries)):
        index = entry_of(tails, entries[i, 0])
        tails[index, 0], tails[index, 1] = entries[i, 0], entries[i, 1]


@kernel
def _keep(address: int, pool: Pooled) -> int:
    """Copy an observation into a free entry, and return that."""
    entries, _, free, free_count, _ = pool
    free_count[0] -= 1
    entry: int = free[free_count[0]]
    copy_bytes(entries.ctypes.data + entries.shape[1] * entry, address, entries.shape[1])
    return entry


@kernel
def _refer(row: Array, obs: int, before: Array, gap: int, has_stream: bool, pool: Pooled) -> None:
    """Give a staged row its references: to the earlier frames, its obs and its next_obs.

    The last two lie at the address `obs`. Unless `gap` is 0, it may share with the row `before`.
    """
    entries, holders, _, _, frames = pool
    nbytes, own = entries.shape[1], REFERENCES + frames - 1
    follows = gap > 0 and same_bytes(entries.ctypes.data + nbytes * before[own + 1], obs, nbytes)
    row[own] = before[own + 1] if follows else _keep(obs, pool)
    row[own + 1] = _keep(obs + nbytes, pool)
    for word in range(REFERENCES, own):
        row[word] = before[word + 1] if follows and has_stream else row[own]
    for word in range(REFERENCES, own + 2):
        holders[row[word]] += 1


@kernel
def _release(row: Array, pool: Pooled) -> None:
    _, holders, free, free_count, frames = pool
    for entry in row[REFERENCES : REFERENCES + frames + 1]:
        holders[entry] -= 1
        if holders[entry] == 0:
            free[free_count[0]] = entry
            free_count[0] += 1


@kernel
def append(
    rows: Array,
    back: Array,
    stage: Array,
    joint: tuple[int, int, int],
    count: int,
    cursor: int,
    next_id: int,
    size: int,
    tails: Array,
    slots: Array,
    pool: Pooled | None,
) -> int:
    """Link staged rows into the ring and note their slots. Returns how many streams were new."""
    capacity, width = rows.shape
    new_streams = 0
    for i in range(count):
        row, since = stage.ctypes.data + stage.strides[0] * i, 0
        stream = words_at(row)[0]
        if stream != NO_STREAM:
            index = entry_of(tails, stream)
            new_streams += tails[index, 0] == NO_STREAM
            if tails[index, 1] >= next_id - size:
                since = next_id - tails[index, 1]
            tails[index, 0], tails[index, 1] = stream, -1 if stage[i, FLAGS] else next_id
        if pool is not None:
            # Rows without a stream have no links, but the latest row may still hold their obs.
            gap = min(size, 1) if stream == NO_STREAM else since
            _refer(stage[i], row + 4 * width, rows[cursor - gap], gap, stream != NO_STREAM, pool)
            if size == capacity:
                _release(rows[cursor], pool)
        before = cursor - since + (capacity if cursor < since else 0)
        stage[i, NEXT] = back[cursor] = 0
        ended_on = rows.ctypes.data + 4 * width * before + joint[1]
        if since and same_bytes(row + joint[0], ended_on, joint[2]):
            rows[before, NEXT] = back[cursor] = since
        copy_bytes(rows.ctypes.data + 4 * width * cursor, row, 4 * width)
        slots[i] = cursor
        cursor = cursor + 1 if cursor + 1 < capacity else 0
        next_id += 1
        size = min(size + 1, capacity)
    return new_streams


@functools.partial(kernel, forceinline=True)
def _copy_pieces(target: int, source: int, rows: Array, nbytes: int, piece: int) -> None:
    for i in range(len(rows)):
        to, of = target + nbytes * i, source + rows[i]
        copy_bytes(to, of, piece)
        copy_bytes(to + nbytes - piece, of + nbytes - piece, piece)


@kernel
def _copy_column(target: int, source: int, rows: Array, nbytes: int) -> None:
    """Usual sizes go as two pieces of a fixed size, which need no call, and may overlap."""
    if 64 <= nbytes <= 128:
        _copy_pieces(target, source, rows, nbytes, 64)
    elif 32 <= nbytes <= 64:
        _copy_pieces(target, source, rows, nbytes, 32)
    elif 16 <= nbytes <= 32:
        _copy_pieces(target, source, rows, nbytes, 16)
    elif 8 <= nbytes <= 16:
        _copy_pieces(target, source, rows, nbytes, 8)
    elif 4 <= nbytes <= 8:
        _copy_pieces(target, source, rows, nbytes, 4)
    else:
        for i in range(len(rows)):
            copy_bytes(target + nbytes * i, source + rows[i], nbytes)


@kernel
def gather(
    rows: Array,
    pool: Array,
    slots: Array,
    plan: Array,
    block: Array,
    cursor: int,
    next_id: int,
    size: int,
    n_step: int,
    gamma: float,
) -> bool:
    """Fill a batch's block of memory. Returns False, with nothing read, if a slot is not live.

    The block starts with ids, rewards, discounts, weights, terminated and truncated.
    """
    count = len(slots)
    capacity, stride = len(rows), rows.strides[0]
    start = rows.ctypes.data
    for i in range(count):
        if slots[i] < 0 or slots[i] >= size:
            return False
    out, entries, lines = block.ctypes.data, pool.ctypes.data, min(stride, 512)
    ids, floats = words_at(out), floats_at(out + 8 * count)
    places = np.empty((2, count), np.int64)  # in bytes, of each window's first row and its last
    for i in range(-_AHEAD, count):
        if i + _AHEAD < count:  # its cache misses pass while the rows before it are read
            for line in range(0, lines, 64):
                prefetch(start + stride * slots[i + _AHEAD] + line)
        if i < 0:
            continue
        first = slot = slots[i]
        ids[i] = next_id - cursor + slot - (capacity if slot >= cursor else 0)
        reward, discount = np.float64(np.int32(rows[slot, REWARD]).view(np.float32)), gamma
        for _ in range(n_step - 1):
            gap = rows[slot, NEXT]
            if gap == 0:
                break
            slot = slot + gap if slot + gap < capacity else slot + gap - capacity
            reward += discount * np.int32(rows[slot, REWARD]).view(np.float32)
            discount *= gamma
        terminated = rows[slot, FLAGS] & 1
        floats[i], floats[count + i] = reward, 0.0 if terminated else discount
        floats[2 * count + i] = 1.0
        block[20 * count + i], block[21 * count + i] = terminated, rows[slot, FLAGS] >> 8
        places[0, i], places[1, i] = stride * first, stride * slot

    for line in range(len(plan)):
        source, nbytes, frames = plan[line, SOURCE], plan[line, BYTES], plan[line, FRAMES]
        chosen, target = places[plan[line, FROM_LAST]], out + plan[line, TARGET]
        if frames == 0:
            _copy_column(target, start + source, chosen, nbytes)
        for i in range(count * frames):
            entry = rows[chosen[i // frames] // stride, plan[line, REFERENCE] + i % frames]
            copy_bytes(target + nbytes * i, entries + pool.shape[1] * entry + source, nbytes)
    return True


@kernel
def walk(
    rows: Array, back: Array, slots: Array, length: int, forward: bool, cursor: int, size: int
) -> Array:
    """out[i, k] is the slot k links from slots[i], or -1 past its episode or the live rows."""
    capacity, out = len(rows), np.empty((len(slots), length), np.int64)
    for i in range(len(slots)):
        out[i, 0] = slots[i]
        prefetch(back.ctypes.data + 4 * slots[i])
    for k in range(1, length):
        for i in range(len(slots)):
            slot, out[i, k] = out[i, k - 1], -1
            gap = 0 if slot < 0 else rows[slot, NEXT] if forward else back[slot]
            age = cursor - 1 - slot + (capacity if slot >= cursor else 0)
            if gap and forward:
                out[i, k] = slot + gap - (capacity if slot + gap >= capacity else 0)
            elif gap and age + gap < size:
                out[i, k] = slot - gap + (capacity if slot < gap else 0)
    return out


@kernel
def pick_later(rows: Array, slots: Array, shares: Array) -> Array:
    """From each row to its episode's newest, pick the one `shares[i]` (0 to 1) of the way along."""
    capacity, out = len(rows), np.empty(len(slots), np.int64)
    for i in range(len(slots)):
        slot, length = slots[i], 1
        while rows[slot, NEXT]:
            slot = (slot + rows[slot, NEXT]) % capacity
            length += 1
        steps = int(shares[i] * length)
        if steps < length - 1:
            slot = slots[i]
            for _ in range(steps):
                slot = (slot + rows[slot, NEXT]) % capacity
        out[i] = slot
    return out


@kernel
def resolve_feedback(
    ids: Array, errors: Array, capacity: int, cursor: int, next_id: int, size: int
) -> tuple[int, int]:
    """In place, turn (id, error) pairs into distinct live slots, each with its largest magnitude.

    Returns the counts of slots and of overwritten ids, or a BAD_ code and where it was met.
    """
    slots, magnitudes = ids, errors  # written no further than they have been read
    mask = 15
    while mask < 4 * len(ids):
        mask = 2 * mask + 1
    seen = np.zeros(mask + 1, np.int32)  # a hash table of 1 + a position in `slots`
    count = stale = 0
    for i in range(len(ids)):
        if ids[i] < 0 or ids[i] >= next_id:
            return BAD_ID, i
        magnitude = abs(np.float64(errors[i]))
        if not magnitude < np.inf:
            return BAD_ERROR, i
        if ids[i] < next_id - size:
            stale += 1
            continue
        slot = cursor - (next_id - ids[i])
        slot += capacity if slot < 0 else 0
        index = ((slot * 0x2545F4914F6CDD1D) >> 32) & mask
        while seen[index] and slots[seen[index] - 1] != slot:
            index = (index + 1) & mask
        if seen[index]:
            magnitudes[seen[index] - 1] = max(magnitudes[seen[index] - 1], magnitude)
        else:
            slots[count], magnitudes[count] = slot, magnitude
            count += 1
            seen[index] = count
    return count, stale
