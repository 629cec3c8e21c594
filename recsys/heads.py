"""What a recommender's outputs mean: a query, which scores each item by a dot product."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.agents import Head
from rlbuf.core.data import Batch
from rlbuf.core.data.extras import LOGGED


@dataclass(frozen=True, eq=False)
class ItemHead(Head):
    """Outputs are (rows, width); or (rows, steps, width), of which the last step acts."""

    table: Callable[[], Tensor]
    """The vectors of the items that have training rows, after that of the padding."""
    negatives: int
    rng: np.random.Generator

    def action(self, outputs: Tensor) -> Tensor:
        """For a critic, which has only seen embeddings: the query at their usual length."""
        return nn.functional.normalize(self.codes(outputs))

    def codes(self, outputs: Tensor) -> Tensor:
        return outputs[:, -1] if outputs.ndim == 3 else outputs

    def surprise(self, outputs: Tensor, batch: Batch) -> Tensor:
        """(rows, steps) of each logged item's -log chance, under a softmax over the catalogue.

        A large one is estimated from a sample.
        """
        steps, table = batch.extras[LOGGED], self.table()
        if outputs.ndim == 3:
            outputs = outputs.gather(1, steps["source"].long()[..., None].expand_as(outputs))
        queries, rivals, items = outputs.flatten(0, -2), table[1:], steps["item"].long().flatten()
        if len(rivals) <= self.negatives:
            errors = nn.functional.cross_entropy(queries @ rivals.T, items - 1, reduction="none")
        else:
            picks = torch.from_numpy(self.rng.integers(len(rivals), size=self.negatives))
            own = (queries * nn.functional.embedding(items, table)).sum(1)
            others = (queries @ rivals[picks.to(rivals.device)].T).logsumexp(1)
            errors = nn.functional.softplus(others + np.log(len(rivals) / self.negatives) - own)
        return errors.view(steps["item"].shape)

    def cloning_errors(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Only positives count."""
        steps = batch.extras[LOGGED]
        errors: Tensor = self.surprise(outputs, batch) * steps["positive"] * steps["counts"]
        return errors.mean(1)
