"""Keeping optimisers and targets attached to networks that a subclass replaces."""

from collections.abc import Mapping, Sequence

from torch import nn

from rlbuf.core.errors import SpaceError

from ..attributes import modules_of, parameters_of
from .network import Network
from .optim import Adam, Target


def takes_over(
    new: nn.Module, old: nn.Module, others: Sequence[object], adams: Sequence[Adam]
) -> bool:
    """Whether an attribute's new network replaces its old one, and is not just swapped with it."""
    is_wired = any(new is part for adam in adams for part in adam.parts)
    if new is old or is_wired or (not adams and any(new is part for part in others)):
        return False
    return not any(old is part for part in others) or old in set(new.modules())


def targets_of(agent: object) -> list[Target]:
    return [m for n in modules_of(agent) for m in n.modules() if isinstance(m, Target)]


def join_memory(agent: object, memory: nn.Module, adams: Sequence[Adam]) -> Target | None:
    """The critics' optimiser trains it, or else the first with any network: an actor would bend
    its features to flatter a critic. Where that network has a target, returns one that keeps pace.
    """

    def rank(adam: Adam) -> tuple[bool, bool]:
        layers = [m for part in adam.parts if isinstance(part, nn.Module) for m in part.modules()]
        return any(isinstance(m, Network) and m.extra_inputs for m in layers), bool(layers)

    if not adams:
        problem = "a memory needs networks from self.network, and an optimiser from self.optimizer"
        raise SpaceError(problem, ("agent", "memory"))
    adam = max(adams, key=rank)
    trained = set(parameters_of(adam.parts))
    adam.parts.append(memory)
    for target in targets_of(agent):
        if trained.intersection(target.sources[0].parameters()):
            target.companions = (Target(memory),)
            return target.companions[0]
    return None


def reconnect(agent: object, adams: Sequence[Adam], replaced: Mapping[int, nn.Module]) -> None:
    """`replaced` has the new network for each old one's id. Layers inside may have changed too."""
    for adam in adams:
        adam.parts = [replaced.get(id(part), part) for part in adam.parts]
        if list(map(id, parameters_of(adam.parts))) != list(map(id, adam.parameters)):
            adam.start()
    for target in targets_of(agent):
        if not target.is_copy_of(source := replaced.get(id(target.sources[0]), *target.sources)):
            target.start(source)
