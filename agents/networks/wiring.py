"""Keeping optimisers and targets attached to networks that a subclass replaces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import Optimizer

from ..attributes import modules_of, parameters_of, weight_holders
from .optim import Adam, Target


@dataclass
class Wire:
    adam: Adam
    first_lr: float
    parts: list[nn.Module | Tensor]


def takes_over(
    new: nn.Module, old: nn.Module, others: Sequence[object], wires: Sequence[Wire]
) -> bool:
    """Whether an attribute's new network replaces its old one, and is not just swapped with it."""
    is_wired = any(new is part for wire in wires for part in wire.parts)
    if new is old or is_wired or (not wires and any(new is part for part in others)):
        return False
    return not any(old is part for part in others) or old in set(new.modules())


def untrained(agent: object, wires: Sequence[Wire]) -> list[str]:
    """Its networks that could learn, and have no weight in any optimiser that it holds."""
    trained = {id(weights) for wire in wires for weights in wire.adam.parameters}
    if not wires or any(isinstance(part, Optimizer) for part in vars(agent).values()):
        return []
    return [
        name
        for name, part in weight_holders(agent).items()
        if (own := {id(w) for w in parameters_of([part]) if w.requires_grad}) and not own & trained
    ]


def reconnect(agent: object, wires: Sequence[Wire], replaced: Mapping[int, nn.Module]) -> None:
    """`replaced` has the new network for each old one's id. Layers inside may have changed too."""
    for wire in wires:
        wire.parts = [replaced.get(id(part), part) for part in wire.parts]
        if list(map(id, own := parameters_of(wire.parts))) != list(map(id, wire.adam.parameters)):
            wire.adam.start(own)
    for target in [m for n in modules_of(agent) for m in n.modules() if isinstance(m, Target)]:
        if not target.is_copy_of(source := replaced.get(id(target.sources[0]), *target.sources)):
            target.start(source)
