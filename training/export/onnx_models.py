"""Policies as ONNX. A model is written only once onnxruntime has repeated the policy with it."""

import contextlib
import io
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rlbuf.core.data import MASK, Array
from rlbuf.core.errors import InputError, RunError
from rlbuf.core.extras import require

from ..saved import outputs
from .folders import staged
from .trials import DRAWS, Trials

OPSET = 18


def check_installed() -> None:
    if torch.__version__ < "2.10":  # torch compares it as a version, not as text
        raise InputError(f"exporting a policy needs torch 2.10 or newer, not {torch.__version__}.")
    for module in ("onnx", "onnxruntime", "onnxscript"):
        require(module, "onnx", "exporting a policy")


def trace(
    module: torch.nn.Module, inputs: Mapping[str, Array], names: Sequence[str], free_axes: int = 1
) -> Any:
    """The model, with this many leading axes of each input left free in size."""
    free = [torch.export.Dim.DYNAMIC] * free_axes
    shapes = tuple(dict(enumerate(free[: own.ndim])) for own in inputs.values())
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                module.eval(), tuple(map(torch.tensor, inputs.values())),
                input_names=list(inputs), output_names=list(names), opset_version=OPSET,
                dynamic_shapes=(shapes,), dynamo=True, verbose=False,
            )  # fmt: skip
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RunError(f"torch could not export this policy: {cause}") from error
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def run(model: Any, inputs: Mapping[str, Array]) -> list[Array]:
    import onnxruntime

    options, content = onnxruntime.SessionOptions(), model.SerializeToString()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return list(session.run(None, dict(inputs)))
    except Exception as error:
        raise RunError(f"onnxruntime cannot run the exported model: {error}") from error


def _is_policy(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        return False
    names = {value.name.partition("/")[0] for value in (*model.graph.input, *model.graph.output)}
    is_ours = names - {MASK, "memory", "next_memory", DRAWS} == {"obs", "action"}
    return is_ours and any(opset.version == OPSET for opset in model.opset_import)


def write_policy(trials: Trials, out: Path) -> dict[str, Any]:
    outputs.claim(out, "a policy that rlbuf exported", _is_policy)
    model = trace(trials.graph, {n: x[:5] for n, x in trials.inputs.items()}, list(trials.expected))
    trials.check(run(model, trials.inputs))
    if trials.wrappers:
        model.metadata_props.add(key="wrappers", value=", ".join(trials.wrappers))
    with staged(out) as partial:
        partial.write_bytes(model.SerializeToString())
    return trials.described()
