"""Keeping forbidden actions out of the targets of an update that says nothing of masks.

A batch's next features carry their mask. The networks whose outputs are those of `act`, column for
column, and their copies then lower what it forbids. No other network's outputs have a known
meaning, so an update that bootstraps from those without reading the mask is refused.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MethodType
from typing import Any, Self

import torch
from torch import Tensor, nn

from rlbuf.core.data import Batch, Nested
from rlbuf.core.data.extras import NEXT_ALLOWED
from rlbuf.core.errors import SpaceError

from ..attributes import modules_of
from ..networks.optim import FOR_TARGETS, Target
from .choices import Choice, EpsilonGreedy, allowed_combinations
from .masks import FORBIDDEN, masked

_HUGE = 1e20
"""What is left of `FORBIDDEN` after any scaling or averaging, and above any real value."""


def _networks(module: nn.Module) -> Iterator[nn.Module]:
    """Those that are called, out of the modules that only hold them."""
    if isinstance(module, Target) or type(module).forward is nn.Module.forward:
        for child in module.children():
            yield from _networks(child)
    else:
        yield module


def _are_alike(first: nn.Module, second: nn.Module) -> bool:
    ours, theirs = list(first.parameters()), list(second.parameters())
    return len(ours) == len(theirs) > 0 and all(map(torch.equal, ours, theirs))


def _notes(features: Nested) -> dict[str, Tensor]:
    """What has been written on the features' first tensor."""
    first = features[0] if type(features) is tuple and features else features
    return vars(first) if type(first) is Tensor else {}


class _Extras(dict[str, Nested]):
    """Tells its owner when the next mask is read."""

    owner: "NextMasks | None" = None

    def __getitem__(self, key: str) -> Nested:
        if self.owner and key == NEXT_ALLOWED:
            self.owner.is_read = True
        return super().__getitem__(key)

    def get(self, key: str, default: Nested = None) -> Nested:
        return self[key] if key in self else default  # noqa: SIM401


class NextMasks:
    """Tries the agent's `act`, which gave `choice` for `features`, to find what may be lowered."""

    def __init__(self, agent: Any, features: Nested, choice: Choice) -> None:
        self._choices, self._width = agent.actions.choices, choice.outputs.shape[1]
        self._has_values = isinstance(choice.chooser, EpsilonGreedy)
        self._called: set[nn.Module] = set()
        self._lowered: set[nn.Module] = set()
        self._suspects: set[nn.Module] = set()
        self.is_read = False

        networks = [own for module in modules_of(agent) for own in _networks(module)]
        networks = [own for own in networks if "forward" not in vars(own)]  # not patched already
        mask = torch.ones(1, sum(self._choices), device=agent.device)
        mask[0, 0] = 0
        _notes(features)[NEXT_ALLOWED] = mask
        wanted, acting = choice.allowing(mask).outputs, {}
        for network in networks:
            self._attach(network, lowers=True)
            outputs = agent.act(features).outputs
            if network in self._called:  # `act` may scale the outputs, by a temperature for one
                is_lowered = outputs < -_HUGE
                acting[network] = torch.equal(masked(outputs, ~is_lowered), wanted)
            del network.forward
        for network in networks:
            verdicts = [lowers for other, lowers in acting.items() if _are_alike(network, other)]
            self._attach(network, any(verdicts), bool(verdicts), network not in acting)
        self._lowered, self._suspects = set(), set()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # which the networks of a copy of the agent go on telling

    def _attach(
        self, network: nn.Module, lowers: bool, acts: bool = False, is_copy: bool = False
    ) -> None:
        """Not as a hook, which no tape can hold. `acts`: it, or its original, is used by `act`."""

        def forward(module: nn.Module, *inputs: Nested, **options: Nested) -> Nested:
            outputs = type(module).forward(module, *inputs, **options)
            mask = _notes(inputs[0]).get(NEXT_ALLOWED) if inputs else None
            self._called.add(module)
            if mask is None:  # a target's inputs are the next features, even if they were remade
                is_suspect = acts and is_copy and self._has_values
            elif lowers and getattr(outputs, "shape", None) == (len(mask), self._width):
                self._lowered.add(module)
                flags = allowed_combinations(mask, self._choices) if self._has_values else mask
                return masked(outputs, flags)
            else:
                width = math.prod(getattr(outputs, "shape", ())[mask.ndim - 1 :])
                is_duelling = width == self._width + 1
                is_suspect = width == self._width or (acts and (self._has_values or is_duelling))
            if is_suspect:
                self._suspects.add(module)
            return outputs

        network.forward = MethodType(forward, network)

    def hand_over(self, old: nn.Module, new: nn.Module) -> None:
        """To a network that takes another's place."""
        for before, after in zip(_networks(old), _networks(new), strict=False):
            if isinstance(forward := vars(before).get("forward"), MethodType):
                after.forward = MethodType(forward.__func__, after)

    def marked(self, batch: Batch) -> Batch:
        """Of a batch of tensors."""
        extras, notes = _Extras(batch.extras), _notes(batch.next_obs)
        notes[NEXT_ALLOWED] = _notes(notes.get(FOR_TARGETS))[NEXT_ALLOWED] = extras[NEXT_ALLOWED]
        extras.owner = self
        return replace(batch, extras=extras)

    def check(self, losses: Mapping[str, Tensor]) -> None:
        """After an update."""
        sizes = (abs(x.item()) for x in losses.values() if isinstance(x, Tensor) and x.numel() == 1)
        if self._lowered and max(sizes, default=0) > _HUGE:
            raise SpaceError(
                f"a loss is above {_HUGE:g}. On batch.next_obs a forbidden action's output is "
                f"{FORBIDDEN:g}, so if the update averages over actions, give the network a copy "
                f'of batch.next_obs, and apply batch.extras["{NEXT_ALLOWED}"] yourself'
            )
        if not self.is_read and self._suspects - self._lowered:
            raise SpaceError(
                "the agent's update values the next actions without their mask, and so would count "
                "forbidden ones. Choose them by self.act_after(batch), with its mode() or probs(), "
                f'or apply batch.extras["{NEXT_ALLOWED}"] yourself',
                ("env", "action_mask"),
            )
