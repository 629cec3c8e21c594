"""What a recommender's outputs mean: a query, which scores each item by a dot product."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.agents import Head
from rlbuf.core.data import Batch
from rlbuf.core.data.extras import LOGGED


class _LogSumExp(torch.autograd.Function):
    """Of `queries @ rivals.T`, by rows. That matrix is large, so it is worked on in place."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, rivals: Tensor) -> Tensor:
        scores = queries @ rivals.T
        most = scores.amax(1, keepdim=True)
        sums = scores.sub_(most).clamp_(min=-60).exp_().sum(1, keepdim=True)  # tiny floats are slow
        ctx.save_for_backward(queries, rivals, scores, sums)
        return (most + sums.log())[:, 0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor | None]:
        queries, rivals, odds, sums = ctx.saved_tensors
        scales = grads[0][:, None] / sums
        of_rivals = odds.T @ (queries * scales) if ctx.needs_input_grad[1] else None
        return odds @ rivals * scales, of_rivals


_log_sum_exp: Callable[[Tensor, Tensor], Tensor] = _LogSumExp.apply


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
        queries, items = outputs.flatten(0, -2), steps["item"].long().flatten()
        count = len(table) - 1
        picks = np.arange(min(count, self.negatives))
        if is_sample := count > self.negatives:
            picks = self.rng.integers(count, size=self.negatives)
        wanted = torch.cat([items, torch.from_numpy(picks + 1).to(items.device)])
        own, rivals = nn.functional.embedding(wanted, table).split([len(items), len(picks)])
        errors: Tensor = _log_sum_exp(queries, rivals) - (queries * own).sum(1)
        if is_sample:
            errors = nn.functional.softplus(errors + np.log(count / self.negatives))
        return errors.view(steps["item"].shape)

    def cloning_errors(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Only positives count."""
        steps = batch.extras[LOGGED]
        errors: Tensor = self.surprise(outputs, batch) * steps["positive"] * steps["counts"]
        return errors.mean(1)
