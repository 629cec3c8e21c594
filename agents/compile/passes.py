"""From a program's steps to calls: dropping some, fusing others, and giving them memory."""

import bisect
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from rlbuf.core.data import Array, Nested

from .cpu import array_kernels, product_kernels, tiles
from .cpu.threads import Table
from .native import Routine
from .recording.builder import Program, Step, address, aligned, as_number

_STAGGER = 80  # floats between temporaries, so that like places in them fall in other cache sets


class _Linker:
    """A temporary goes by its place in the order of addresses. Other memory stays where it is."""

    def __init__(self, program: Program) -> None:
        self._temporaries = sorted(program.temporaries, key=address)
        self._starts = [address(memory) for memory in self._temporaries]
        self._moved: dict[int, int] = {}  # to an address inside another temporary
        self._changed = {self._find(array)[0] for array in program.changed}
        self.steps = program.steps

    def _find(self, array: Array) -> tuple[int | None, int]:
        """Its temporary, if it is in one, and its offset there in bytes."""
        at = address(array)
        while True:
            index = bisect.bisect(self._starts, at) - 1
            if index < 0 or at >= self._starts[index] + self._temporaries[index].nbytes:
                return None, 0
            if index not in self._moved:
                return index, at - self._starts[index]
            at += self._moved[index] - self._starts[index]

    def _uses(self, step: Step) -> list[int]:
        found = (self._find(x)[0] for x in step.arguments if isinstance(x, np.ndarray))
        return [index for index in found if index is not None]

    def _whole(self, array: Array) -> int | None:
        """The temporary that it is all of, unless that is ever changed."""
        index = self._find(array)[0]
        is_whole = index is not None and self._temporaries[index].size == array.size
        return index if is_whole and index not in self._changed else None

    def drop_unused(self) -> None:
        needed: set[int | None] = {None}
        kept = []
        for step in reversed(self.steps):
            if not isinstance(step.does, Routine) or self._find(step.arguments[0])[0] in needed:
                needed.update(self._uses(step))
                kept.append(step)
        self.steps = kept[::-1]

    def fuse(self) -> None:
        """A product also applies the activation, or its slope, that alone reads its result."""
        users: dict[int | None, list[int]] = defaultdict(list)
        for place, step in enumerate(self.steps):
            for index in set(self._uses(step)):
                users[index].append(place)
        fused = set()
        for place, step in enumerate(self.steps):
            if step.does is not array_kernels.each:
                continue
            out, code, rows, _, a, _, a_step, b, _, b_step = step.arguments[:10]
            if code not in tiles.FINISHES or (rows, a_step, b_step) != (1, 1, 1):
                continue
            for own, other in [(a, b), (b, a)][: 1 + (code == array_kernels.ADD)]:
                first, *later = users.get(self._whole(own), [place])
                product = self.steps[first]
                is_ready = other is out or self._is_written_before(other, users, first)
                if (
                    later == [place] and is_ready and product.does is product_kernels.product
                    and product.arguments[product_kernels.FINISH] == tiles.PLAIN
                ):  # fmt: skip
                    product.arguments[0] = out
                    product.arguments[product_kernels.OTHER] = other
                    product.arguments[product_kernels.FINISH] = code
                    fused.add(step)
                    break
        self.steps = [step for step in self.steps if step not in fused]

    def _is_written_before(
        self, array: Array, users: dict[int | None, list[int]], place: int
    ) -> bool:
        index = self._whole(array)
        later = (self.steps[own] for own in users.get(index, ()) if own >= place)
        return index is not None and not any(
            not isinstance(step.does, Routine) or self._find(step.arguments[0])[0] == index
            for step in later
        )

    def skip_zeros(self) -> None:
        """In products whose first operand is ReLU's result, or its gradient."""
        kernels = product_kernels
        sparse: set[int | None] = set()
        for step in self.steps:
            if step.does is kernels.product:
                a, offsets, steps, b_row, rows, depth, width = (
                    step.arguments[1],
                    *step.arguments[8:],
                )
                fits = rows >= 16 and b_row >= width and not depth % tiles.RUN + width % tiles.SPAN
                lines = steps.reshape(-1, tiles.RUN) if fits and steps[1] == 1 else offsets
                fits = fits and tiles.LANES >= 8 and (np.diff(lines) == 1).all()
                if fits and self._find(a)[0] in sparse - {None}:
                    step.does = kernels.sparse_product
                code = step.arguments[kernels.FINISH]
            else:
                code = step.arguments[1] if step.does is array_kernels.each else None
            if code in (array_kernels.RELU, array_kernels.RELU_SLOPE):
                sparse.add(self._find(step.arguments[0])[0])

    def write_in_place(self) -> None:
        """What would be copied whole into part of another, as a gradient is, is made there."""
        kept = []
        for step in self.steps:
            if step.does is array_kernels.copy and step.arguments[4:6] == [1, 1]:
                target, source, *_, target_step, source_step = step.arguments
                (home, offset), own = self._find(target), self._whole(source)
                is_plain = (target_step, source_step) == (1, 1)
                if (
                    is_plain
                    and own is not None
                    and home is not None
                    and home not in {own, *self._changed}
                ):
                    self._moved[own] = self._starts[home] + offset
                    continue
            kept.append(step)
        self.steps = kept

    def place(self, rooms: list[Array]) -> Callable[[Nested], Nested]:
        """Gives each temporary the memory that was freed last, which is still in the cache."""
        uses = [set(self._uses(step)) for step in self.steps]
        last = {index: place for place, own in enumerate(uses) for index in own}
        homes: dict[int, int] = {}
        free: dict[int, list[int]] = defaultdict(list)
        total = 0
        for place, own in enumerate(uses):
            sizes = {index: -(-self._temporaries[index].size // 16) * 16 for index in own}
            for index in sorted(own - homes.keys()):
                if not free[sizes[index]]:
                    free[sizes[index]].append(total)
                    total += sizes[index] + _STAGGER
                homes[index] = free[sizes[index]].pop()
            for index in own:
                if last[index] == place:
                    free[sizes[index]].append(homes[index])
        if not rooms or len(rooms[0]) < total:
            rooms[:] = [aligned(2 * total)]  # whose second half costs nothing until a tape uses it
        memory = rooms[0]

        def placed(argument: object) -> object:
            if not isinstance(argument, np.ndarray) or (found := self._find(argument))[0] is None:
                return argument
            start = 4 * homes[found[0]] + found[1]
            return np.ndarray(argument.shape, np.float32, memory, start, argument.strides)

        return placed


def link(program: Program, rooms: list[Array]) -> tuple[list[Callable[[], object]], list[object]]:
    """The calls that carry it out, and what owns the memory that they use.

    Programs that never run at once may share `rooms`, which holds the memory for temporaries.
    """
    linker = _Linker(program)
    linker.drop_unused()
    linker.fuse()
    linker.skip_zeros()
    linker.write_in_place()
    placed = linker.place(rooms)
    calls: list[Callable[[], object]] = []
    lines: list[list[int]] = []
    kept: list[object] = []
    for step in linker.steps:
        kept.append(arguments := [placed(argument) for argument in step.arguments])
        if isinstance(step.does, Routine):
            lines.append([step.does.address, step.is_shared, *map(as_number, arguments)])
        else:
            calls += [Table(lines).execute] if lines else []
            calls.append(step.does(*arguments))
            lines = []
    return calls + ([Table(lines).execute] if lines else []), kept
