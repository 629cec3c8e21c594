"""A recommender as a folder that needs only onnxruntime: item ids in, item ids out."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.core.data import Array
from rlbuf.training.export import onnx_models, trials
from rlbuf.training.export.folders import creating

from ..recommender import Ranked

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
_EVERY = "*any item*"
"""What `allow` holds unless it is given."""


def forbidden(allow: Tensor, exclude: Tensor, count: int) -> Tensor:
    """For each item. An id is -1 if it stands for all, and 0 if it is unknown."""
    marks = [
        torch.zeros(count).scatter(0, own.flatten().clamp(min=0), 1) for own in (allow, exclude)
    ]
    return (marks[1] > 0) | ((marks[0] == 0) & ((allow < 0).sum() == 0))


def _with_text_ids(model: Any, ids: list[str], has_scores: bool) -> None:
    from onnx import TensorProto, helper, numpy_helper

    graph, text = model.graph, TensorProto.STRING
    numbers = list(range(1, len(ids)))
    lookups: dict[str, tuple[list[str], list[int], int, list[str]]] = {
        "history": (ids, [-1, *numbers], 0, ["users", "steps"]),
        "allow": ([_EVERY, *ids[1:]], [-1, *numbers], 0, ["allowed"]),
        "exclude": (ids[1:], numbers, 0, ["excluded"]),
    }
    for given in graph.input:
        if (name := given.name.removesuffix("_numbers")) not in lookups:
            shape = ["users", "values" if name == "user_profile" else "steps"]
            given.CopyFrom(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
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
    out: Path, ranker: nn.Module, inputs: Mapping[str, Array], expected: Iterable[Ranked],
    has_scores: bool, about: Mapping[str, Any], guide: Mapping[str, str],
) -> None:  # fmt: skip
    """`inputs` that end in _numbers stand for text. `about` has the `ids`."""
    ids = ["", *about["ids"]]
    best, scores = map(np.concatenate, zip(*expected, strict=True))
    lists = dict.fromkeys(("allow_numbers", "exclude_numbers"), np.ones(3, np.int64))
    with creating(out) as folder:
        example = {name: own[:5] for name, own in inputs.items()} | lists
        model = onnx_models.trace(ranker, example, ["best", "scores"], free_axes=2)
        _with_text_ids(model, ids, has_scores)
        texts = np.array(ids, object)
        given = {name.removesuffix("_numbers"): own for name, own in inputs.items()}
        given["history"] = texts[given["history"].clip(0)]
        found = onnx_models.run(model, given)
        # In a long list, rounding swaps neighbours whose scores are all but equal.
        differs = np.array([
            len(set(texts[own]) - set(row)) > 0.1 * np.count_nonzero(own)
            for own, row in zip(best, found[0], strict=True)
        ])  # fmt: skip
        if has_scores:
            differs |= ~np.isclose(found[1], scores, 1e-3, 1e-3).all(1, where=best > 0)
        trials.check_agreement(differs)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        (folder / "items.json").write_text(json.dumps(about))
        rest = "- Output `scores`, float32, the same shape.\n" * has_scores + guide["rest"]
        words = {**guide, "rest": rest, "k": best.shape[1], "example": ascii(ids[1:3])}
        (folder / "README.md").write_text(GUIDE.format(**words))
