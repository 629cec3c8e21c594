"""Where batches come from: a buffer, and the sources that wrap it and each other."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import ClassVar

from torch import Tensor

from rlbuf.agents import Agent
from rlbuf.buffers import Batch, Buffer, Steps
from rlbuf.buffers.views import Sequence, View
from rlbuf.core.data import Array

from ..spec.model import Spec


class Source:
    """This one passes everything on. `Schedule.wrap` gives it what it wraps."""

    name: ClassVar[str]
    """That under which a checkpoint holds its `state()`, to `restore` it."""
    inner: "Source | Buffer"
    clones = False
    """Whether it marks actions to copy."""
    has_policy = False
    """Whether the agent starts with a policy, and so needs no random warm-up."""
    step = 0
    """The rows that have passed through it."""

    def faded(self, weight: float | None, steps: int | None) -> float:
        """What is left by now of a weight that falls to 0 over these steps."""
        return (weight or 0) * max(0.0, 1 - self.step / (steps or 1)) ** 2

    def extend(self, steps: Steps) -> None:
        self.step += len(steps)
        self.inner.extend(steps)

    def cut(self, streams: list[int]) -> None:
        """These streams' open episodes are about to be cut in the buffer."""

    def sample(self, size: int, beta: float | None) -> Batch:
        return self.inner.sample(size, beta)

    def update(self, ids: Array, errors: Array | Tensor) -> None:
        self.inner.update(ids, errors)

    def beside(self, epochs: Iterable[Batch], size: int) -> Iterable[Batch]:
        """The batches of a rollout's epochs, and any of its own."""
        return epochs


def can_clone(spec: Spec) -> bool:
    """Whether it can copy actions as it learns from replay: by its own term, or through `act`."""
    able = spec.agent.part.abilities
    return not able.on_policy and (able.cloning or able.clones_by_act)


def fading_steps(spec: Spec) -> int:
    """Half of the run; or more, where the warm-up would leave cloning few updates or none."""
    warmup = 0 if "train.warmup_steps" in spec.unused else spec.train.warmup_steps
    return max(1, spec.span // 2, min(2 * warmup, spec.length))


@contextlib.contextmanager
def single_rows(buffer: Buffer, n_step: int) -> Iterator[Buffer]:
    """Meanwhile it gives transitions of up to so many steps, and no sequences."""
    usual = buffer.view, buffer.n_step
    buffer.view, buffer.n_step = View() if isinstance(usual[0], Sequence) else usual[0], n_step
    try:
        yield buffer
    finally:
        buffer.view, buffer.n_step = usual


def acquaint(agent: Agent, buffer: Buffer) -> None:
    """Show an agent rows that it did not collect, for the statistics that it keeps."""
    with single_rows(buffer, buffer.n_step):
        for start in range(0, len(buffer), 4096):
            agent.acquaint(buffer.get(buffer.ids[start : start + 4096]))
