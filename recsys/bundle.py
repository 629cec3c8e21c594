"""A recommender as a folder that needs only onnxruntime: item ids in, item ids out."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.agents import Agent
from rlbuf.core.data import Array
from rlbuf.training.export import onnx_models
from rlbuf.training.export.folders import creating
from rlbuf.training.export.graph import traceable
from rlbuf.training.run.loader import Trained

from .recommender import Pasts, Ranked, Recommender
from .task import LogTask

GUIDE = """\
# A recommender from rlbuf

`model.onnx` needs only onnxruntime. `items.json` lists the ids that it knows{also}.

- Input `history`, text, (users, steps): all of a user's ids, oldest first. Pad the front with "".
{inputs}
- Inputs `allow` and `exclude`, text, one axis, both optional: give only these ids, and never those.
- Output `items`, text, (users, {k}): {which}, best first, and "" where they run out.
{rest}

```python
import numpy as np
import onnxruntime

model = onnxruntime.InferenceSession("model.onnx")
history = np.array([{example}], object)
{call}
```
"""
_RATINGS = """\
- Input `ratings`, float32, the same shape: as in the log, or NaN for none. If the log had no
  ratings: the event's reward where `data.events` was set, or else 1 for a click, 0 for a skip."""
_CALL = """\
ratings = np.full(history.shape, np.nan, np.float32)
print(model.run(None, {"history": history, "ratings": ratings})[0])"""
_EVERY = "*any item*"
"""What `allow` holds unless it is given."""


def forbidden(allow: Tensor, exclude: Tensor, count: int) -> Tensor:
    """For each item. An id is -1 if it stands for all, and 0 if it is unknown."""
    marks = [
        torch.zeros(count).scatter(0, own.flatten().clamp(min=0), 1) for own in (allow, exclude)
    ]
    return (marks[1] > 0) | ((marks[0] == 0) & ((allow < 0).sum() == 0))


class _Ranker(nn.Module):
    """`Recommender.recommend` in torch. Index -1 is padding, and 0 an unknown item."""

    def __init__(self, recommender: Recommender, task: LogTask, agent: Agent, k: int) -> None:
        super().__init__()
        self.recommender, self.agent, self.k = recommender, agent, k
        self.networks, self.blend, table = traceable(agent), task.blend, task.networks.table()
        self.fitted = torch.tensor(recommender.items.embeddings)
        self.table = self.fitted if np.array_equal(table, self.fitted) else torch.tensor(table)
        self.popularity = torch.tensor(recommender.items.popularity)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        (history, ratings, allow, exclude), own = inputs, self.recommender
        length, (mean, deviation, *_) = own.length, own.rating_scale or (0, 1)
        ratings = torch.where(ratings.isnan(), own.scaled(None), (ratings - mean) / deviation)
        latest = nn.functional.pad(history, (length, 0), value=-1)[:, -length:]
        mask, items = latest >= 0, latest.clamp(min=0)
        ratings = nn.functional.pad(ratings, (length, 0))[:, -length:] * mask
        seen = {"items": items, "ratings": ratings, "mask": mask}
        seen["embeddings"] = self.fitted[items] * mask[..., None]
        queries = self.agent.greedy(self.agent.observations.encode(seen))
        scores = self.blend(queries @ self.table.T, items, ratings)
        scores = torch.where(items.sum(1, keepdim=True) > 0, scores, self.popularity)
        scores = scores.masked_fill(forbidden(allow, exclude, len(self.table)), -torch.inf)
        barred = nn.functional.pad(history.clamp(min=0) * (not own.data.repeats), (1, 0))
        values, best = scores.scatter(1, barred, -torch.inf).topk(self.k)
        return best * (values > -torch.inf), values


def _with_text_ids(model: Any, ids: list[str], users: list[str], has_scores: bool) -> None:
    from onnx import TensorProto, helper, numpy_helper

    graph, text = model.graph, TensorProto.STRING
    numbers = list(range(1, len(ids)))
    lookups: dict[str, tuple[list[str], list[int], int, list[str]]] = {
        "history": (ids, [-1, *numbers], 0, ["users", "steps"]),
        "user": (users, list(range(len(users))), -1 - len(users), ["users"]),
        "allow": ([_EVERY, *ids[1:]], [-1, *numbers], 0, ["allowed"]),
        "exclude": (ids[1:], numbers, 0, ["excluded"]),
    }
    for given in graph.input:
        if (name := given.name.removesuffix("_numbers")) not in lookups:
            given.CopyFrom(
                helper.make_tensor_value_info(name, TensorProto.FLOAT, ["users", "steps"])
            )
            continue
        keys, codes, default, shape = lookups[name]
        graph.node.insert(0, helper.make_node(
            "LabelEncoder", [name], [given.name], domain="ai.onnx.ml",
            keys_strings=keys, values_int64s=codes, default_int64=default,
        ))  # fmt: skip
        given.CopyFrom(helper.make_tensor_value_info(name, text, shape))
    graph.node.append(helper.make_node("Gather", ["ids", "best"], ["items"]))
    for name, values in {"ids": ids, "allow": [_EVERY], "exclude": [""]}.items():
        graph.initializer.append(numpy_helper.from_array(np.array(values, object), name))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("items", text, ["users", "k"]))
    del graph.output[1 + has_scores :]
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))


def write_folder(
    out: Path, ranker: nn.Module, inputs: Mapping[str, Array], expected: Ranked, has_scores: bool,
    about: Mapping[str, Any], guide: Mapping[str, str],
) -> dict[str, Any]:  # fmt: skip
    """`inputs` that end in _numbers stand for text. `about` has the `ids`, and any `users`."""
    ids, users, (best, scores) = ["", *about["ids"]], about.get("users", []), expected
    lists = dict.fromkeys(("allow_numbers", "exclude_numbers"), np.ones(3, np.int64))
    with creating(out) as folder:
        example = {name: own[:5] for name, own in inputs.items()} | lists
        model = onnx_models.trace(ranker, example, ["best", "scores"], free_axes=2)
        _with_text_ids(model, ids, users, has_scores)
        texts = {"history": np.array(ids, object), "user": np.array(users, object)}
        given = {name.removesuffix("_numbers"): own for name, own in inputs.items()}
        given |= {name: own[given[name].clip(0)] for name, own in texts.items() if name in given}
        found = onnx_models.run(model, given)
        # In a long list, rounding swaps neighbours whose scores are all but equal.
        differs = np.array([
            len(set(texts["history"][own]) - set(row)) > 0.1 * np.count_nonzero(own)
            for own, row in zip(best, found[0], strict=True)
        ])  # fmt: skip
        if has_scores:
            differs |= ~np.isclose(found[1], scores, 1e-3, 1e-3).all(1, where=best > 0)
        onnx_models.check_agreement(differs)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        (folder / "items.json").write_text(json.dumps(about))
        rest = "- Output `scores`, float32, the same shape.\n" * has_scores + guide["rest"]
        words = {**guide, "rest": rest, "k": best.shape[1], "example": ascii(ids[1:3])}
        (folder / "README.md").write_text(GUIDE.format(**words))
    return {"items": len(ids) - 1, "k": best.shape[1]}


def write(trained: Trained, k: int, has_scores: bool, out: Path) -> dict[str, Any]:
    task = trained.task
    assert isinstance(task, LogTask)
    recommender = task.recommender(trained.team, trained.problem)
    ids, length, rng = recommender.ids[1:].tolist(), recommender.length, np.random.default_rng(0)
    k, scale = min(k, len(ids)), recommender.rating_scale
    shape = onnx_models.CHECKED_ROWS, length + 2
    real = np.arange(shape[1]) >= rng.integers(shape[1], size=(shape[0], 1))
    indices = np.where(real, rng.integers(1, len(ids) + 1, size=shape), -1)
    ratings = rng.choice((scale or [0, 1, 0, 1])[2:], shape).astype(np.float32)
    scaled = np.array([recommender.scaled(rating) for rating in ratings[real]], np.float32)
    stops = real.sum(1).cumsum()
    pasts = Pasts(indices[real].astype(np.int32), scaled, stops - real.sum(1), stops)
    best, scores = map(np.concatenate, zip(*recommender.recommend(pasts, k), strict=True))
    guide = {
        "also": ", and the rating scale", "inputs": _RATINGS, "call": _CALL,
        "which": "items" if recommender.data.repeats else "unseen items",
        "rest": f"\nA user with no known item among their latest {length} gets the popular ones.",
    }  # fmt: skip
    inputs = {"history_numbers": indices, "ratings": ratings}
    about = {"ids": ids, "rating_scale": scale and scale[2:]}
    ranker = _Ranker(recommender, task, trained.team.members[0], k)
    return write_folder(out, ranker, inputs, (best, scores), has_scores, about, guide)
