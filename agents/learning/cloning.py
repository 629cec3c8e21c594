"""Copying the actions that a batch marks, whether from a file, demonstrations or a teacher."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from rlbuf.core.data import Batch
from rlbuf.core.data.extras import CLONED

from .. import attributes
from ..base import Agent
from ..networks.optim import Adam
from ..policy.choices import allowed_combinations
from ..policy.masks import masked
from ..spaces.actions import Actions
from .losses import weighted_mean

MARGIN = 0.8
"""By which a cloned action should lead the others in value (Hester et al. 2018)."""


def kind_for_cloning(actions: Actions) -> str:
    """The continuous distribution whose mode a clone's outputs are."""
    return "gaussian" if actions.choices or actions.unbounded else "tanh"


def with_cloning(
    loss: Tensor,
    batch: Batch,
    losses: dict[str, Tensor],
    gaps: Callable[[Tensor], Tensor],
    always: float = 0.0,
    weighs: bool = True,
) -> Tensor:
    """Adds the cloning term, if there is one. `gaps` says how far the policy is from codes.

    Each row is copied with at least the weight `always`, and if it `weighs`, times the sampler's.
    """
    if not always and CLONED not in batch.extras:
        return loss
    codes, weight = batch.extras.get(CLONED) or (batch.action, torch.zeros_like(batch.weight))
    weight = (weight + always) * (batch.weight if weighs else 1)
    losses["cloning"] = weighted_mean(gaps(codes), weight)
    return loss + losses["cloning"]


def shortfall(
    values: Tensor, codes: Tensor, choices: Sequence[int], mask: Tensor | None = None
) -> Tensor:
    """How far each row's choices are from leading all allowed combinations by the margin."""
    strides = [[float(np.prod(choices[k + 1 :]))] for k in range(len(choices))]
    own = (codes @ torch.tensor(strides, device=values.device)).long()
    is_own = torch.arange(values.shape[1], device=values.device) == own
    rivals = torch.where(is_own, values, values + MARGIN)
    rival = masked(rivals.detach(), allowed_combinations(mask, choices)).argmax(1, keepdim=True)
    return (rivals.gather(1, rival) - values.gather(1, own)).view(-1)


class Cloner(Adam):
    """Clones through an agent's `act`, in steps of its own, so the update rule need not know."""

    def __init__(self, agent: Agent) -> None:
        weights = attributes.parameters_of(attributes.weight_holders(agent).values())
        learning = {own: None for own in weights if own.requires_grad}
        super().__init__(learning, agent.settings.lr, fast=agent.context.fast)
        self._agent = agent

    def clone(self, batch: Batch, lr: float) -> None:
        """One step. Adam ignores a loss's scale, so the rows' weight, up to 1, scales the rate."""
        agent, self.lr = self._agent, lr * min(float(batch.extras[CLONED][1].max()), 1.0)
        batch, choices = agent.tensors(batch), agent.actions.choices
        choice, (codes, weight) = agent.act_on(batch), batch.extras[CLONED]
        if not choices:
            gaps = (choice.mode() - codes).square().mean(1)
        elif choice.chooser.is_stochastic:
            gaps = -choice.log_prob(codes)
        else:
            gaps = shortfall(choice.outputs, codes, choices)
        self.minimize(weighted_mean(gaps, weight * batch.weight))
