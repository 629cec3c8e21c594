"""Keeping optimisers and targets attached to networks that a subclass replaces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import Optimizer

from rlbuf.core.errors import SpaceError

from ..attributes import modules_of, parameters_of, weight_holders
from .network import Network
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


def targets_of(agent: object) -> list[Target]:
    return [m for n in modules_of(agent) for m in n.modules() if isinstance(m, Target)]


def join_memory(agent: object, memory: nn.Module, wires: Sequence[Wire]) -> Target | None:
    """The critics' optimiser trains it, or else the first with any network: an actor would bend
    its features to flatter a critic. Where that network has a target, returns one that keeps pace.
    """

    def rank(wire: Wire) -> tuple[bool, bool]:
        layers = [m for part in wire.parts if isinstance(part, nn.Module) for m in part.modules()]
        return any(isinstance(m, Network) and m.extra_inputs for m in layers), bool(layers)

    if not wires:
        problem = "a memory needs networks from self.network, and an optimiser from self.optimizer"
        raise SpaceError(problem, ("agent", "memory"))
    wire = max(wires, key=rank)
    trained = set(parameters_of(wire.parts))
    wire.parts.append(memory)
    for target in targets_of(agent):
        if trained.intersection(target.sources[0].parameters()):
            target.companions = (Target(memory),)
            return target.companions[0]
    return None


def reconnect(agent: object, wires: Sequence[Wire], replaced: Mapping[int, nn.Module]) -> None:
    """`replaced` has the new network for each old one's id. Layers inside may have changed too."""
    for wire in wires:
        wire.parts = [replaced.get(id(part), part) for part in wire.parts]
        if list(map(id, own := parameters_of(wire.parts))) != list(map(id, wire.adam.parameters)):
            wire.adam.start(own)
    for target in targets_of(agent):
        if not target.is_copy_of(source := replaced.get(id(target.sources[0]), *target.sources)):
            target.start(source)
