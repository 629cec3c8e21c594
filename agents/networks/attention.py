"""An encoder for observations of varying length: a padded set of entities."""

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlbuf.core.errors import SpaceError
from rlbuf.core.registry import enrol

from ..spaces.tree import Space, brief
from .encoders import Encoder


class SetAttention(Encoder):
    """Entities attend to each other, and are then pooled. Their order and padding do not matter.

    The observation is a Dict with a Box of (slots, features) under `entities`, a flag for each slot
    that is in use under `present`, and any other Boxes, which each entity also sees.
    """

    kind = "set_attention"

    def __init__(
        self,
        space: Space,
        entities: str = "entities",
        present: str = "present",
        size: int = 32,
        heads: int = 2,
    ) -> None:
        super().__init__()
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
        shape, flags = (
            list(getattr(parts.pop(key, None), "shape", None) or ()) for key in (entities, present)
        )
        if (
            len(shape) != 2
            or flags != shape[:1]
            or size % heads
            or not all(isinstance(p, spaces.Box) for p in parts.values())
        ):
            raise SpaceError(
                f"set_attention needs a Dict of Boxes with {entities} (slots, features) and "
                f"{present} (slots), and a size that its heads divide; the space is {brief(space)}",
                ("agent", "encoder"),
            )
        self.keys, self.others, self.heads = (entities, present), sorted(parts), heads
        beside = sum(spaces.flatdim(part) for part in parts.values())
        self.embed = nn.Sequential(
            nn.Linear(shape[-1] + beside, size), nn.ReLU(), nn.Linear(size, size)
        )
        self.project, self.score = nn.Linear(size, 3 * size), nn.Linear(size, 1)
        self.size = size + beside

    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        entities, present = obs[self.keys[0]], obs[self.keys[1]][..., None] > 0
        rest = torch.cat(
            [entities[:, 0, :0], *(obs[k][..., None].flatten(1) for k in self.others)], 1
        )
        beside = rest[:, None].expand(-1, entities.shape[1], -1)
        tokens = self.embed(torch.cat([entities * present, beside], 2))
        query, key, value = (
            self.project(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        logits = (query @ key.mT / query.shape[-1] ** 0.5).masked_fill(~present.mT[:, None], -1e9)
        tokens = (tokens + (logits.softmax(3) @ value).transpose(1, 2).flatten(2)).relu()
        shares = self.score(tokens).masked_fill(~present, -1e9).softmax(1) * present
        return torch.cat([(shares * tokens).sum(1), rest], 1)


enrol(SetAttention.role, SetAttention.kind, SetAttention)
