"""A network over any observation: convolutions for its images, then an MLP over everything."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from rlbuf.buffers.data import Array, Nested, map_leaves

from ..spaces.observations import Image, Observations
from .mlp import MLP, Activation

# (channels, kernel, stride, padding) of each layer.
_LARGE = ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0))  # Mnih et al. (2015); needs 36 pixels
_SMALL = ((16, 3, 1, 1), (32, 3, 2, 1))


class ConvEncoder(nn.Module):
    """(rows, channels, height, width) to (rows, `size`). Bytes are scaled to [0, 1]."""

    def __init__(self, image: Image) -> None:
        super().__init__()
        self.peak = image.peak
        channels, height, width = image.shape
        layers: list[nn.Module] = []
        for out, kernel, stride, padding in _LARGE if min(height, width) >= 36 else _SMALL:
            layers += [nn.Conv2d(channels, out, kernel, stride, padding), nn.ReLU()]
            height, width = ((n + 2 * padding - kernel) // stride + 1 for n in (height, width))
            channels = out
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.size = channels * height * width

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images / self.peak)
        return features


class Network(nn.Module):
    """Maps what `Observations.encode` returns, and `extra_inputs` more numbers, to `outputs`."""

    def __init__(
        self,
        observations: Observations,
        hidden: Sequence[int],
        outputs: int,
        extra_inputs: int = 0,
        activation: Activation = "relu",
        fast: bool = True,
    ) -> None:
        super().__init__()
        encoders = [ConvEncoder(image) for image in observations.images]
        self.encoders = nn.ModuleList(encoders)
        inputs = observations.size + sum(encoder.size for encoder in encoders) + extra_inputs
        self.mlp = MLP([inputs, *hidden, outputs], activation, fast)

    def forward(self, obs: Nested, extra: Tensor | None = None, frozen: bool = False) -> Tensor:
        """With `frozen`, gradients reach `extra` and skip the weights."""
        if type(obs) is tuple:
            vector, *images = obs
            with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen):
                features = [encode(x) for encode, x in zip(self.encoders, images, strict=True)]
            obs = torch.cat([vector, *features], 1)
        inputs, mlp = obs if extra is None else torch.cat((obs, extra), 1), self._modules["mlp"]
        return mlp.forward(inputs, frozen) if type(mlp) is MLP else self.mlp(inputs)

    def infer(self, obs: Nested) -> Array:
        """Arrays in and out, with no gradients: for acting."""
        mlp = self._modules["mlp"]  # as an attribute, it costs about as much as running it
        if type(obs) is not tuple and type(mlp) is MLP:
            return mlp.infer(obs)
        return infer_in_torch(self, obs)


@torch.no_grad()
def infer_in_torch(network: nn.Module, obs: Nested) -> Array:
    device = next((weights.device for weights in network.parameters()), None)
    outputs: Tensor = network(map_leaves(lambda x: torch.tensor(x, device=device), obs))
    return outputs.cpu().numpy()


def infer(network: nn.Module, obs: Nested) -> Array:
    """The outputs of any module, as an array, for encoded observations."""
    own: Callable[[Nested], Array] | None = getattr(network, "infer", None)
    return own(obs) if own else infer_in_torch(network, obs)
