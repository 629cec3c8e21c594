"""A recommender as a folder that needs only onnxruntime: item ids in, item ids out."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.agents.graph import traceable
from rlbuf.training.export import onnx_models
from rlbuf.training.export.folders import creating

from .recommender import Pasts, Recommender

GUIDE = """\
# A recommender from rlbuf

`model.onnx` needs only onnxruntime. `items.json` lists the ids that it knows, and the rating scale.

- Input `history`, text, (users, steps): all of a user's ids, oldest first. Pad the front with "".
- Input `ratings`, float32, the same shape: as in the log, or NaN for none. If the log had no
  ratings, 1 is a click and 0 a skip.
- Output `items`, text, (users, {k}): unseen items, best first, and "" where they run out.

A user with no known item among their latest {length} gets the most popular ones.

```python
import numpy as np
import onnxruntime

model = onnxruntime.InferenceSession("model.onnx")
history = np.array([{example}], object)
ratings = np.full(history.shape, np.nan, np.float32)
print(model.run(None, {{"history": history, "ratings": ratings}})[0])
```
"""


class _Ranker(nn.Module):
    """`Recommender.recommend` in torch. Index -1 is padding, and 0 an unknown item."""

    def __init__(self, recommender: Recommender, k: int) -> None:
        super().__init__()
        self.recommender, self.k = recommender, k
        self.networks = traceable(recommender.agent)
        self.table = torch.tensor(recommender.view.table)
        self.popularity = torch.tensor(recommender.items.popularity)

    def forward(self, *inputs: Tensor) -> Tensor:
        (history, ratings), own = inputs, self.recommender
        length, (mean, deviation, *_) = own.view.length, own.rating_scale or (0, 1)
        ratings = torch.where(ratings.isnan(), own.scaled(None), (ratings - mean) / deviation)
        latest = nn.functional.pad(history, (length, 0), value=-1)[:, -length:]
        mask, items = latest >= 0, latest.clamp(min=0)
        ratings = nn.functional.pad(ratings, (length, 0))[:, -length:] * mask
        queries = own.agent.greedy((self.table[items] * mask[..., None], ratings, mask))
        scores = torch.where(
            items.sum(1, keepdim=True) > 0, queries @ self.table.T, self.popularity
        )
        seen = nn.functional.pad(history.clamp(min=0), (1, 0))
        values, best = scores.scatter(1, seen, -torch.inf).topk(self.k)
        return best * (values > -torch.inf)


def _with_text_ids(model: Any, ids: list[str], k: int) -> None:
    from onnx import TensorProto, helper, numpy_helper

    graph, text = model.graph, TensorProto.STRING
    lookup = helper.make_node(
        "LabelEncoder", ["history"], ["indices"], domain="ai.onnx.ml",
        keys_strings=ids, values_int64s=[-1, *range(1, len(ids))], default_int64=0,
    )  # fmt: skip
    graph.node.insert(0, lookup)
    graph.node.append(helper.make_node("Gather", ["ids", "best"], ["items"]))
    graph.initializer.append(numpy_helper.from_array(np.array(ids, object), "ids"))
    for place, name, kind in ((0, "history", text), (1, "ratings", TensorProto.FLOAT)):
        graph.input[place].CopyFrom(helper.make_tensor_value_info(name, kind, ["users", "steps"]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("items", text, ["users", k]))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))


def write(recommender: Recommender, k: int, out: Path) -> dict[str, Any]:
    ids = ["", *recommender.items.ids[1:].tolist()]
    k, length, rng = min(k, len(ids) - 1), recommender.view.length, np.random.default_rng(0)
    shape = (onnx_models.CHECKED_ROWS, length + 2)
    real = np.arange(shape[1]) >= rng.integers(shape[1], size=(shape[0], 1))
    indices = np.where(real, rng.integers(1, len(ids), size=shape), -1)
    ratings = rng.choice((recommender.rating_scale or [0, 1, 0, 1])[2:], shape).astype(np.float32)
    scaled = np.array([recommender.scaled(rating) for rating in ratings[real]], np.float32)
    pasts = Pasts(indices[real].astype(np.int32), scaled, np.append(0, real.sum(1).cumsum()))
    expected = list(recommender.recommend(pasts, k))

    with creating(out) as folder:
        example = {"indices": indices[:5], "ratings": ratings[:5]}
        model = onnx_models.trace(_Ranker(recommender, k), example, ["best"], free_axes=2)
        _with_text_ids(model, ids, k)
        history = np.array(ids, object)[indices.clip(0)]
        (found,) = onnx_models.run(model, {"history": history, "ratings": ratings})
        # In a long list, rounding swaps neighbours whose scores are all but equal.
        shared = [
            len(set(own) & set(row)) / max(len(own), 1)
            for own, row in zip(expected, found, strict=True)
            if own
        ]
        onnx_models.check_agreement(np.array(shared) < 0.9)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        scale = recommender.rating_scale and recommender.rating_scale[2:]
        (folder / "items.json").write_text(json.dumps({"ids": ids[1:], "rating_scale": scale}))
        guide = GUIDE.format(k=k, length=length, example=ascii(ids[1:3]))
        (folder / "README.md").write_text(guide)
    return {"items": len(ids) - 1, "k": k}
