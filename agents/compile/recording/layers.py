"""The operations of networks' layers and of losses, each beside its gradient.

GRU and LSTM cells need none of their own: torch makes them of products, sigmoids and tanhs.
"""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from rlbuf.core.data import Array

from .arithmetic import Arithmetic, elementwise
from .builder import Value, require

Pair: TypeAlias = Sequence[int]
Grads: TypeAlias = tuple[Array | None, ...]


class Layers(Arithmetic):
    # Linear layers and embeddings

    def mm(self, a: Array, b: Array) -> Array:
        return self._builder.product(a, b)

    def addmm(self, bias: Array, a: Array, b: Array) -> Array:
        is_row = bias.shape == b.shape[1:]
        return self._builder.product(a, b, bias) if is_row else self.add(self.mm(a, b), bias)

    def embedding(self, weight: Array, index: Array, *_: object) -> Array:
        return self.index_select(weight, 0, index)

    def embedding_dense_backward(
        self, grad: Array, index: Array, count: int, padding: int, by_frequency: bool
    ) -> Array:
        require(not by_frequency)
        zeros = np.broadcast_to(self._builder.constant(0.0), (count, grad.shape[-1]))
        out = self.index_add(zeros, 0, index, grad)
        if padding >= 0:
            self._builder.copy(out[padding], 0.0)
        return out

    # Convolutions

    def _padded(self, images: Array, padding: Pair) -> tuple[Array, Array]:
        """New channels-last images of zeros, and their middle, which is shaped as these are."""
        (rows, channels, height, width), (top, left) = images.shape, padding
        pixels = self._filled((rows, height + 2 * top, width + 2 * left, channels))
        self._builder.change(out := pixels.transpose(0, 3, 1, 2))
        return out, out[:, :, top : top + height, left : left + width]

    def _patches(
        self, images: Array, weight: Array, stride: Pair, padding: Pair, *others: Pair | int
    ) -> tuple[Array, list[int]]:
        """A view as (rows, height, width, a patch), and the weight's axes in the patch's order."""
        dilation, is_transposed, _, groups = others
        require(images.ndim == len(stride) + len(padding) == 4)
        require(not is_transposed and groups == np.max(dilation) == 1)

        def pad() -> Array:
            padded, middle = self._padded(images, padding)
            self._builder.copy(middle, images)
            return padded

        images = self._builder.once(tuple(padding), images, pad) if any(padding) else images
        windows = sliding_window_view(images, weight.shape[2:], (2, 3))
        patches = windows[:, :, :: stride[0], :: stride[1]].transpose(0, 2, 3, 1, 4, 5)
        order = sorted((1, 2, 3), key=lambda axis: -images.strides[axis])
        return patches.transpose(0, 1, 2, *(2 + axis for axis in order)), order

    def convolution(self, images: Array, weight: Array, bias: Array | None, *form: Pair) -> Array:
        patches, order = self._patches(images, weight, *form)
        matrix = self._builder.dense(weight.transpose(*order, 0)).reshape(-1, len(weight))
        return self._builder.product(patches, matrix, bias, 3).transpose(0, 3, 1, 2)

    def convolution_backward(
        self, grad: Array, images: Array, weight: Array, bias_size: object, *form: Pair
    ) -> Grads:
        """Only the gradients that are wanted survive the passes: a first layer's input has none."""
        builder, (stride, padding, *_, wanted) = self._builder, form
        patches, order = self._patches(images, weight, *form[:-1])
        pixels = builder.dense(grad.transpose(0, 2, 3, 1))
        flat = pixels.reshape(-1, len(weight))
        for_weight = builder.product(patches.transpose(3, 4, 5, 0, 1, 2), flat, None, 3)
        for_images = None
        if wanted[0]:  # each place in the kernel adds to its own grid of pixels
            padded, for_images = self._padded(images, padding)
            matrices, (height, width) = builder.dense(weight.transpose(2, 3, 0, 1)), grad.shape[2:]
            for y, x in itertools.product(*map(range, weight.shape[2:])):
                grid = padded.transpose(0, 2, 3, 1)[:, y :: stride[0], x :: stride[1]]
                grid = grid[:, :height, :width]
                builder.product_into(grid, pixels, matrices[y, x], grid)
        return for_images, for_weight.transpose(np.argsort([*order, 0])), self.sum(flat, [0])

    # Normalisation

    def native_layer_norm(
        self, a: Array, shape: Pair, weight: Array | None, bias: Array | None, eps: float
    ) -> Grads:
        axes = range(-len(shape), 0)
        centred = self.sub(a, mean := self.mean(a, axes))
        scale = self.rsqrt(self.add(self.mean(self.mul(centred, centred), axes), eps))
        out = self.mul(centred, scale)
        out = out if weight is None else self.mul(out, weight)
        return out if bias is None else self.add(out, bias), mean, scale

    def native_layer_norm_backward(self, grad: Array, a: Array, shape: Pair, *saved: Any) -> Grads:
        mean, scale, weight, *_ = saved
        axes, rows = range(-len(shape), 0), range(a.ndim - len(shape))
        require(rows)
        normal = self.mul(self.sub(a, mean), scale)
        own = grad if weight is None else self.mul(grad, weight)
        along = self.mul(normal, self.mean(self.mul(own, normal), axes))
        for_input = self.mul(self.sub(self.sub(own, self.mean(own, axes)), along), scale)
        return for_input, self.sum(self.mul(grad, normal), rows), self.sum(grad, rows)

    # Activations

    relu, tanh, tanh_backward = elementwise("relu"), elementwise("tanh"), elementwise("tanh_grad")

    def threshold_backward(self, grad: Array, a: Array, threshold: float) -> Array:
        return self._each("relu_grad", grad, self.sub(a, threshold) if threshold else a)

    def leaky_relu(self, a: Array, slope: float = 0.01) -> Array:
        return self.leaky_relu_backward(a, a, slope, False)

    def leaky_relu_backward(self, grad: Array, a: Array, slope: float, is_result: bool) -> Array:
        return self.where(self.gt(a, 0.0), grad, self.mul(grad, slope))

    def elu(self, a: Array, alpha: float = 1) -> Array:
        require(alpha == 1)
        return self._each("elu", a, self.exp(a))

    def elu_backward(
        self, grad: Array, alpha: float, scale: float, input_scale: float, is_result: bool, a: Array
    ) -> Array:
        require(alpha == scale == input_scale == 1)
        return self._each("elu_grad", grad, a if is_result else self.elu(a))

    def sigmoid(self, a: Array) -> Array:
        return self.reciprocal(self.add(self.exp(self.neg(a)), 1.0))

    def sigmoid_backward(self, grad: Array, out: Array) -> Array:
        return self.mul(grad, self.mul(out, self.sub(1.0, out)))

    def silu(self, a: Array) -> Array:
        return self.mul(a, self.sigmoid(a))

    def silu_backward(self, grad: Array, a: Array) -> Array:
        gate = self.sigmoid(a)
        return self.mul(self.mul(grad, gate), self.addcmul(1.0, a, self.sub(1.0, gate)))

    def softplus(self, a: Array, beta: float = 1, threshold: float = 20) -> Array:
        scaled = self.mul(a, beta)
        small = self.exp(scaled)  # to which 1 cannot be added once it is tiny
        soft = self.where(self.lt(scaled, -8.0), small, self.log(self.add(small, 1.0)))
        return self.where(self.gt(scaled, threshold), a, self.div(soft, beta))

    def softplus_backward(self, grad: Array, a: Array, beta: float, threshold: float) -> Array:
        scaled = self.mul(a, beta)
        return self.where(self.gt(scaled, threshold), grad, self.mul(grad, self.sigmoid(scaled)))

    def softmax(self, a: Array, dim: int, half_to_float: bool) -> Array:
        shares = self.exp(self.sub(a, self.amax(a, [dim])))
        return self.div(shares, self.sum(shares, [dim]))

    def softmax_backward_data(self, grad: Array, out: Array, dim: int, _: torch.dtype) -> Array:
        return self.mul(out, self.sub(grad, self.sum(self.mul(grad, out), [dim])))

    def log_softmax(self, a: Array, dim: int, half_to_float: bool) -> Array:
        shifted = self.sub(a, self.amax(a, [dim]))
        return self.sub(shifted, self.log(self.sum(self.exp(shifted), [dim])))

    def log_softmax_backward_data(self, grad: Array, out: Array, dim: int, _: torch.dtype) -> Array:
        return self.sub(grad, self.mul(self.exp(out), self.sum(grad, [dim])))

    # Losses. A reduction is 0 for none, 1 for the mean and 2 for the sum

    def _reduced(self, losses: Array, reduction: int) -> Array:
        return losses if not reduction else (self.mean if reduction == 1 else self.sum)(losses)

    def _spread(self, grad: Array, slopes: Array, reduction: int) -> Array:
        return self.mul(slopes, self._scaled(grad, 1 / slopes.size if reduction == 1 else 1))

    def mse_loss(self, a: Array, target: Array, reduction: int = 1) -> Array:
        return self._reduced(self.pow(self.sub(a, target), 2), reduction)

    def mse_loss_backward(self, grad: Array, a: Array, target: Array, reduction: int) -> Array:
        return self._spread(grad, self.mul(self.sub(a, target), 2.0), reduction)

    def huber_loss(self, a: Array, target: Array, reduction: int = 1, delta: float = 1) -> Array:
        size = self.abs(self.sub(a, target))
        capped = self.minimum(size, delta)
        return self._reduced(self.mul(capped, self.sub(size, capped, 0.5)), reduction)

    def huber_loss_backward(
        self, grad: Array, a: Array, target: Array, reduction: int, delta: float
    ) -> Array:
        return self._spread(grad, self.clamp(self.sub(a, target), -delta, delta), reduction)

    def smooth_l1_loss(self, a: Array, target: Array, reduction: int = 1, beta: float = 1) -> Value:
        require(beta)
        return self._scaled(self.huber_loss(a, target, reduction, beta), 1 / beta)

    def smooth_l1_loss_backward(
        self, grad: Array, a: Array, target: Array, reduction: int, beta: float
    ) -> Value:
        require(beta)
        return self._scaled(self.huber_loss_backward(grad, a, target, reduction, beta), 1 / beta)
