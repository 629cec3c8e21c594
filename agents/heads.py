"""What a deterministic actor's outputs mean, and how far they are from a logged action."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Array, Batch


@dataclass(frozen=True)
class BoxHead:
    """Outputs are squashed into the action's bounds."""

    def action(self, outputs: Tensor) -> Tensor:
        return outputs.tanh()

    def codes(self, outputs: Array) -> Array:
        codes: Array = np.tanh(outputs)
        return codes

    def cloning_errors(self, outputs: Tensor, batch: Batch) -> Tensor:
        errors: Tensor = (outputs.tanh() - batch.action).square().mean(1)
        return errors


@dataclass(frozen=True, eq=False)
class ItemHead:
    """Outputs are a query, which scores each item by the dot product with its embedding."""

    embeddings: Tensor
    negatives: int
    rng: np.random.Generator

    def action(self, outputs: Tensor) -> Tensor:
        """For a critic, which has only seen embeddings: the query at their usual length."""
        return nn.functional.normalize(outputs)

    def codes(self, outputs: Array) -> Array:
        return outputs

    def cloning_errors(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Cross-entropy of a softmax over the catalogue, or a sample of it; 0 for unwanted rows."""
        rivals, items = self.embeddings[1:], batch.extras["item"].long()
        if len(rivals) <= self.negatives:
            errors = nn.functional.cross_entropy(outputs @ rivals.T, items - 1, reduction="none")
        else:
            picks = torch.from_numpy(self.rng.integers(len(rivals), size=self.negatives))
            own = (outputs * batch.action).sum(1)
            others = (outputs @ rivals[picks.to(rivals.device)].T).logsumexp(1)
            errors = nn.functional.softplus(others + np.log(len(rivals) / self.negatives) - own)
        wanted: Tensor = errors * batch.extras["positive"]
        return wanted
