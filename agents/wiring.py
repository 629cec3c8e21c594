"""Keeping optimisers and targets attached to networks that a subclass replaces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from .attributes import modules_of, parameters_of
from .nn.optim import Adam, Target


@dataclass
class Wire:
    adam: Adam
    first_lr: float
    parts: list[nn.Module | Tensor]


def reconnect(agent: object, wires: Sequence[Wire], replaced: Mapping[int, nn.Module]) -> None:
    """`replaced` has the new network for each old one's id. Layers inside may have changed too."""
    for wire in wires:
        wire.parts = [replaced.get(id(part), part) for part in wire.parts]
        if list(map(id, own := parameters_of(wire.parts))) != list(map(id, wire.adam.parameters)):
            wire.adam.start(own)
    for target in [m for n in modules_of(agent) for m in n.modules() if isinstance(m, Target)]:
        if not target.is_copy_of(source := replaced.get(id(target.sources[0]), *target.sources)):
            target.start(source)
