"""A 16-way sum tree, and the kernels that write to and descend it.

`nodes` holds the levels one after another, leaves first, each padded with zeros to a multiple of
16; `starts` says where each begins, and the last is the root. A parent is always recomputed from
its children, so rounding never accumulates and the tree is a function of its leaves alone.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlbuf.core.data import Array, kernel
from rlbuf.core.data.schema import as_array

from .. import checks
from ..intrinsics import prefetch
from ..storage.memory import aligned_zeros

WAYS = 16
MAX_MASS = 1e290  # so that no sum of masses overflows


@kernel
def _sum_four(nodes: Array, first: int) -> Any:
    at, one = np.uint64(first), np.uint64(1)  # unsigned, which spares the test for a negative index
    return (nodes[at] + nodes[at + one]) + (nodes[at + one + one] + nodes[at + one + one + one])


@kernel
def _sum_children(nodes: Array, first: int) -> float:
    a = b = c = d = 0.0
    for k in range(0, WAYS, 4):
        at = np.uint64(first + k)
        a += nodes[at]
        b += nodes[at + np.uint64(1)]
        c += nodes[at + np.uint64(2)]
        d += nodes[at + np.uint64(3)]
    return (a + b) + (c + d)


@kernel
def _refresh(nodes: Array, starts: Array, leaves: Array) -> None:
    """Recompute the ancestors of these leaves; negative ones are skipped."""
    changed, count = leaves.copy(), len(leaves)
    for level in range(1, len(starts)):
        kept, last = 0, -1
        for i in range(count):  # their parents, without those that repeat the one before
            parent = changed[i] >> 4
            changed[kept] = parent
            kept += (parent >= 0) & (parent != last)
            last = parent
        count, below, here = kept, starts[level - 1], starts[level]
        if (here - below) // WAYS < count:
            count = (here - below) // WAYS
            for i in range(count):
                changed[i] = i
        for i in range(count):
            nodes[here + changed[i]] = _sum_children(nodes, below + WAYS * changed[i])


@kernel
def decay_back(
    nodes: Array,
    starts: Array,
    chains: Array,
    masses: Array,
    rho: float,
    eta: float,
    adds: bool,
    largest: float,
) -> None:
    """PSER's update. chains[i] is an updated leaf and then its predecessors, padded with -1."""
    for i in range(len(chains)):
        masses[i] = max(masses[i], eta * nodes[chains[i, 0]])
        nodes[chains[i, 0]] = masses[i]
    for i in range(len(chains)):
        share = masses[i]
        for k in range(1, chains.shape[1]):
            leaf = chains[i, k]
            if leaf < 0:
                break
            share *= rho
            nodes[leaf] = min(nodes[leaf] + share, largest) if adds else max(nodes[leaf], share)
    _refresh(nodes, starts, chains.reshape(chains.size))


@kernel
def _halve(points: Array, places: Array, i: int, at: int, half: int, left: float) -> None:
    # As unsigned bits, a negative number is the larger. A choice of floats would be a branch.
    point = np.float64(points[i]).view(np.uint64)
    rest = np.float64(points[i] - left).view(np.uint64)
    places[i], points[i] = at + half * (rest <= point), np.uint64(min(point, rest)).view(np.float64)


@kernel
def descend(nodes: Array, starts: Array, points: Array, leaves: Array) -> None:
    """Find the leaf under each point, using the points up. The root must have mass.

    The whole batch goes down one level at a time, so that its cache misses overlap.
    """
    for i in range(len(points)):
        leaves[i] = 0
    for level in range(len(starts) - 2, -1, -1):
        # Halve the 16 children four times, with no branch, which the processor could not predict.
        for i in range(len(points)):
            at = starts[level] + WAYS * leaves[i]
            _halve(points, leaves, i, at, 8, _sum_four(nodes, at) + _sum_four(nodes, at + 4))
        for i in range(len(points)):
            _halve(points, leaves, i, leaves[i], 4, _sum_four(nodes, leaves[i]))
        for i in range(len(points)):
            at = leaves[i]
            _halve(points, leaves, i, at, 2, nodes[np.uint64(at)] + nodes[np.uint64(at + 1)])
        for i in range(len(points)):
            _halve(points, leaves, i, leaves[i], 1, nodes[np.uint64(leaves[i])])
        for i in range(len(points)):
            at = leaves[i]
            while nodes[np.uint64(at)] == 0.0 and at % WAYS:  # past the end: the last with mass
                at, points[i] = at - 1, np.inf
            leaves[i] = at - starts[level]
            if level:
                children = nodes.ctypes.data + 8 * (starts[level - 1] + WAYS * leaves[i])
                prefetch(children)
                prefetch(children + 64)


@kernel
def _power(value: float, exponent: float) -> float:
    """Twice as quick as `**`, and within 1e-13 of it."""
    if value == 0 or exponent == 1 or exponent == 0.5:
        return math.sqrt(value) if exponent == 0.5 else value if exponent else 1.0
    return math.exp(exponent * math.log(value))


@kernel
def powers(errors: Array, eps: float, least: float, alpha: float, masses: Array) -> float:
    """Writes max(error + eps, least)^alpha, and returns the largest."""
    largest = 0.0
    for i in range(len(errors)):
        masses[i] = _power(max(errors[i] + eps, least), alpha)
        largest = max(largest, masses[i])
    return largest


@kernel
def stratified(
    nodes: Array, starts: Array, size: int, even: float, uniforms: Array, beta: float
) -> Array:
    """One leaf from each equal slice of the chances. `uniforms` become the importance weights.

    The share `even` of the chances is spread over the first `size` leaves, and the rest goes by
    mass. With no such share the weights have no bound, and are divided by their largest.
    """
    count, total = len(uniforms), nodes[starts[-1]]
    edge, leaves = count * (1 - even), np.empty(count, np.int64)
    width, by_mass = total / edge, 0
    for i in range(count):
        point = i + uniforms[i]
        if point < edge or not even:
            uniforms[i], by_mass = point * width, i + 1
        else:
            leaves[i] = min(int((point - edge) / (count - edge) * size), size - 1)
    descend(nodes, starts, uniforms[:by_mass], leaves[:by_mass])
    least = np.inf
    for i in range(count):
        mass = nodes[leaves[i]]
        uniforms[i] = even + (1 - even) * size * (mass / total) if even else mass
        least = min(least, uniforms[i])
    for i in range(count if beta else 0):
        uniforms[i] = _power((1.0 if even else least) / uniforms[i], beta)
    return leaves


@kernel
def draw(
    nodes: Array, starts: Array, size: int, even: float, uniforms: Array, beta: float, slots: Array
) -> None:
    """`stratified`, or evenly if there is no mass. The weights are 1 where none are wanted."""
    leaves = stratified(nodes, starts, size, even, uniforms, beta) if nodes[-1] else slots
    for i in range(len(slots)):
        slots[i] = leaves[i] if nodes[-1] else int(uniforms[i] * size)
        uniforms[i] = uniforms[i] if nodes[-1] and beta else 1.0


@kernel
def put_one_mass(nodes: Array, starts: Array, leaves: Array, mass: float) -> None:
    for leaf in leaves:
        nodes[leaf] = mass
    _refresh(nodes, starts, leaves)


@kernel
def put_errors(
    nodes: Array, starts: Array, leaves: Array, errors: Array, count: int, eps: float, alpha: float,
    largest: float,
) -> float:  # fmt: skip
    """The first so many. Returns the largest mass so far."""
    largest = max(largest, powers(errors[:count], eps, 0.0, alpha, errors))
    if count < 0 or largest > MAX_MASS:
        raise ValueError("an error is too large to be a priority")
    for i in range(count):
        nodes[leaves[i]] = errors[i]
    _refresh(nodes, starts, leaves[:count])
    return largest


class SumTree:
    """Non-negative masses at `capacity` indices, with logarithmic updates and look-ups."""

    def __init__(self, capacity: int) -> None:
        self.capacity = checks.whole_number("capacity", capacity, 1)
        starts, count = [0], self.capacity
        while count > 1 or len(starts) == 1:
            count = -(-count // WAYS)
            starts.append(starts[-1] + count * WAYS)
        # Aligned, so that 16 siblings fill two cache lines, and not three.
        self.nodes: Array = aligned_zeros(1, 8 * starts[-1] + 8)[0].view(np.float64)
        self.starts = np.array(starts, np.int64)

    def __len__(self) -> int:
        return self.capacity

    @property
    def total(self) -> float:
        return float(self.nodes[-1])

    def get(self, indices: ArrayLike) -> Array:
        """The masses at these indices."""
        return self.nodes[self._checked(indices)]

    def set(self, indices: ArrayLike, masses: ArrayLike) -> None:
        """Give these indices these masses. Of a repeated index, the last stands."""
        leaves = self._checked(indices).ravel()
        values = np.full(len(leaves), checks.reals("masses", masses, len(leaves)), np.float64)
        if not ((values >= 0) & (values <= MAX_MASS)).all():
            raise ValueError(f"masses must be finite numbers between 0 and {MAX_MASS:g}")
        self.put(leaves, values)

    def put(self, leaves: Array, masses: Array | float) -> None:
        """`set`, for values that have been checked."""
        self.nodes[leaves] = masses
        _refresh(self.nodes, self.starts, leaves)

    def locate(self, points: ArrayLike) -> Array:
        """The index whose stretch of [0, total] holds each point. It always has mass."""
        array = as_array(points, "points")
        values = array.astype(np.float64).ravel() + 0.0  # and not minus zero
        if not (values >= 0).all():
            raise ValueError("points must be numbers between 0 and the total")
        if self.total == 0:
            raise ValueError("the tree has no mass to locate points in")
        leaves = np.empty(len(values), np.int64)
        descend(self.nodes, self.starts, values, leaves)
        return leaves.reshape(array.shape)

    def _checked(self, indices: ArrayLike) -> Array:
        leaves = checks.integers("indices", indices).copy()
        if leaves.size and not 0 <= leaves.min() <= leaves.max() < self.capacity:
            raise ValueError(f"indices must be between 0 and {self.capacity - 1}")
        return leaves
