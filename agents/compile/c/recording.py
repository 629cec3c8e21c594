"""Recording a function with nothing left to torch: in float32, and with its weights constant."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from rlbuf.core.data import Array, Nested

from .. import trees
from ..operations import Function
from ..passes import drop_unused, write_in_place
from ..program import Program
from ..recording.builder import Builder, Unsupported, Value, require
from ..recording.layers import Grads, Layers, Pair
from ..recording.recorder import Recorder, unfused
from .interpreter import folded

_NARROWED = dict.fromkeys((torch.float64, torch.float16), torch.float32)
_NARROWED |= dict.fromkeys((torch.uint8, torch.int8, torch.int16, torch.int32), torch.int64)


def _of_c(name: str) -> Callable[..., Array]:
    return lambda self, *operands: self._each(cast(Function, name), *operands)


class _Builder(Builder):
    def product(self, a: Array, b: Array, bias: Array | None = None, axes: int = 1) -> Array:
        """Always by rows of B, which a C compiler vectorises. Its weights are turned only once."""
        return self.product_into(self.new((*a.shape[:axes], b.shape[1])), a, b, bias)


class _Layers(Layers):
    """Further operations, which training leaves to torch."""

    erf, sin, cos, atan2 = _of_c("erf"), _of_c("sin"), _of_c("cos"), _of_c("atan2")
    floor, round, log1p, pow = _of_c("floor"), _of_c("rint"), _of_c("log1p"), _of_c("pow")

    def hardtanh(self, a: Array, low: float = -1, high: float = 1) -> Array:
        return self.clamp(a, low, high)

    def gelu(self, a: Array, approximate: str = "none") -> Array:
        if approximate == "none":
            bend = self.erf(self.mul(a, math.sqrt(0.5)))
        else:
            bend = self.tanh(self.mul(self.add(a, self.pow(a, 3), 0.044715), (2 / math.pi) ** 0.5))
        return self.mul(self.mul(a, 0.5), self.add(bend, 1.0))

    def elu(self, a: Array, alpha: float = 1, scale: float = 1, inner: float = 1) -> Array:
        below = self.mul(self.sub(self.exp(self.mul(a, inner)), 1.0), alpha)
        return self.mul(self.where(self.gt(a, 0.0), a, below), scale)

    def prelu_kernel(self, a: Array, slopes: Array) -> Array:
        return self.where(self.gt(a, 0.0), a, self.mul(a, slopes))

    def mish(self, a: Array) -> Array:
        return self.mul(a, self.tanh(self.softplus(a)))

    def any(self, a: Array, dim: int, keepdim: bool = False) -> Array:
        return self.gt(self.sum(self.ne(a, 0.0), [dim]), 0.0)

    def cumsum(self, a: Array, dim: int) -> Array:
        rows = self._rows(a, dim)
        upper = np.triu(np.ones((rows.shape[-1],) * 2, np.float32))
        return np.moveaxis(self._builder.product(rows, upper, None, a.ndim - 1), -1, dim)

    def linalg_vector_norm(self, a: Array, order: float = 2, dim: Any = None, *_: bool) -> Array:
        return self.pow(self.sum(self.pow(self.abs(a), order), dim), 1 / order)

    def bmm(self, a: Array, b: Array) -> Array:
        return self.stack(list(map(self.mm, a, b)))

    def safe_softmax(self, a: Array, dim: int) -> Array:
        return self.softmax(a, dim, False)

    def index(self, a: Array, indices: Sequence[Array | None]) -> Array:
        require(all(own is None for own in indices[:-1]))
        axis, picks = len(indices) - 1, cast(Array, indices[-1])
        return self.index_select(a, axis, self.add(picks, self.lt(picks, 0.0), a.shape[axis]))

    def repeat(self, a: Array, counts: Sequence[int]) -> Array:
        a = a[(None,) * (len(counts) - a.ndim)]
        return reduce(lambda own, pair: self.cat([own] * pair[1], pair[0]), enumerate(counts), a)

    def constant_pad_nd(self, a: Array, pad: Sequence[int], value: float = 0) -> Array:
        require(min(pad) >= 0)
        ends = [(0, 0)] * (a.ndim - len(pad) // 2) + [*zip(pad[::2], pad[1::2], strict=True)][::-1]
        sides = list(zip(a.shape, ends, strict=True))
        self._builder.change(out := self._filled([n + sum(own) for n, own in sides], value))
        self._builder.copy(out[tuple(slice(first, first + n) for n, (first, _) in sides)], a)
        return out

    def convolution(self, images: Array, weight: Array, bias: Array | None, *form: Any) -> Array:
        stride, padding, (*gaps, gap), *rest = form
        if images.ndim == 3:  # as an image of one row
            images, weight = images[:, :, None], weight[:, :, None]
            stride, padding = [1, *stride], [0, *padding]
        if (down := gaps[0] if gaps else gap) * gap > 1:  # zeros fill a dilated kernel's gaps
            *channels, height, width = weight.shape
            wide = self._filled([*channels, (height - 1) * down + 1, (width - 1) * gap + 1])
            self._builder.change(wide)
            self._builder.copy(wide[:, :, ::down, ::gap], weight)
            weight = wide
        return super().convolution(images, weight, bias, stride, padding, [1], *rest)

    def _windows(self, a: Array, size: Pair, stride: Pair, padding: Pair, value: float) -> Array:
        size, stride, (top, left) = ([*own, *own][:2] for own in (size, stride or size, padding))
        padded = self.constant_pad_nd(a, [left, left, top, top], value)
        return sliding_window_view(padded, size, (2, 3))[:, :, :: stride[0], :: stride[1]]

    def max_pool2d_with_indices(
        self, a: Array, size: Pair, stride: Pair = (), padding: Pair = (0,)
    ) -> tuple[Array, None]:
        windows = self._windows(a, size, stride, padding, -math.inf)
        places = (windows[..., y, x] for y, x in np.ndindex(windows.shape[4:]))
        return reduce(self.maximum, places), None

    def avg_pool2d(self, a: Array, size: Pair, stride: Pair = (), padding: Pair = (0,)) -> Array:
        return self.mean(self._windows(a, size, stride, padding, 0), [4, 5])

    def adaptive_avg_pool2d(self, a: Array, shape: Pair) -> Array:
        for axis, count in zip((-2, -1), shape, strict=True):
            size, rows = a.shape[axis], np.moveaxis(a, axis, 0)
            spans = (rows[at * size // count : -(-(at + 1) * size // count)] for at in range(count))
            a = np.moveaxis(self.cat([self.mean(own, [0]) for own in spans]), 0, axis)
        return a

    def native_group_norm(self, a: Array, weight: Any, bias: Any, *form: Any) -> Grads:
        rows, channels, _, groups, eps = form
        grouped = self._builder.reshape(a, (rows, groups, -1))
        normal = cast(Array, self.native_layer_norm(grouped, grouped.shape[2:], None, None, eps)[0])
        out = self._builder.reshape(normal, (rows, channels, -1))
        out = out if weight is None else self.addcmul(bias[:, None], out, weight[:, None])
        return out, None, None

    def native_batch_norm(self, a: Array, *given: Any) -> tuple[Array, None, None]:
        *arrays, is_training, _, eps = given
        require(not is_training)
        shape = (-1, *[1] * (a.ndim - 2))
        weight, bias, mean, variance = cast(
            Any, [x if x is None else x.reshape(shape) for x in arrays]
        )
        scale: Value = self.mul(
            self.rsqrt(self.add(variance, eps)), 1 if weight is None else weight
        )
        return self.addcmul(0 if bias is None else bias, self.sub(a, mean), scale), None, None


def _storages(value: Nested) -> set[int]:
    return {own.untyped_storage().data_ptr() for own in trees.tensors(value) if own.numel()}


class _Recorder(Recorder):
    exact = Recorder.exact | {"any", "index", "repeat", "add", "sub", "mul", "clamp"}
    exact |= {"max_pool2d_with_indices"}

    def __init__(self) -> None:
        super().__init__()
        self.builder = _Builder()
        self._layers = _Layers(self.builder)
        self.varying: set[int] = set()
        """The storages that depend on an input."""

    def _record(self, func: Any, args: Sequence[Nested], kwargs: Mapping[str, Any]) -> object:
        args = trees.changed(
            args, torch.is_tensor, lambda x: x.float() if x.dtype is torch.float64 else x
        )
        if kwargs.get("dtype") in _NARROWED:
            kwargs = {**kwargs, "dtype": _NARROWED[kwargs["dtype"]]}
        given, varies = trees.tensors((args, kwargs)), self.varying & _storages((args, kwargs))
        if given and not (varies or func.is_view or func._schema.is_mutable):
            result = func(*args, **kwargs)
            for tensor in trees.tensors(result):
                self._bind_constant(tensor.zero_() if "empty" in func.__name__ else tensor)
            return result
        for tensor in given if varies else ():
            if not self.has_twin(tensor):
                self._bind_constant(tensor)
        result = super()._record(func, args, kwargs)
        self.varying |= _storages(result) if varies else set()
        return result


def record(function: Callable[..., Sequence[Tensor]], inputs: Mapping[str, Array]) -> Program:
    """Of `function(*inputs)`. Raises `Unsupported` where that needs torch."""
    recorder, given, views = _Recorder(), list[Tensor](), []
    builder = recorder.builder
    for name, example in inputs.items():
        twin = builder.declare(np.zeros(example.size, np.float32), "input", name)
        given.append(recorder.own(torch.tensor(example, dtype=torch.float32), twin))
        views.append(builder.view(twin))
    recorder.varying = _storages(given)
    plain = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    # Attention takes its fused path only where nothing overrides torch's functions.
    with plain, torch.no_grad(), unfused(), torch.overrides.BaseTorchFunctionMode(), recorder:
        results = function(*given)
    if recorder.in_torch:
        raise Unsupported(f"it uses {', '.join(sorted(recorder.in_torch))}")
    outputs = []
    for result in results:
        own = builder.declare(np.zeros(result.numel(), np.float32), "output")
        builder.copy(own.reshape(result.shape), recorder.value(result))
        outputs.append(builder.view(own))
    operations = folded(drop_unused(builder.operations))
    return Program(views, write_in_place(drop_unused(operations)), outputs)
