"""From an observation to features: convolutions for images, or an encoder of the user's own."""

import functools
import inspect
from collections.abc import Callable, Mapping

from torch import Tensor, nn

from rlbuf.core.registry import PARTS, is_built_in

from ..spaces.observations import Image
from ..spaces.tree import Space

MARK = "_is_compiled"
"""Of a function or a class that has asked to be compiled."""

# (channels, kernel, stride, padding) of each layer.
_LARGE = ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0))  # Mnih et al. (2015); needs 36 pixels
_SMALL = ((16, 3, 1, 1), (32, 3, 2, 1))


class Encoder(nn.Module):
    """Turns a batch of observations into `size` features each, and is trained with its network.

    A subclass takes the observation space and then its arguments in the spec, and sets `size`.
    `forward` gets tensors nested as the space is: int64 for Discrete and MultiDiscrete parts, and
    float32 for all others, with their own values unless `env.normalize` is set. It runs in torch at
    every call, with the update compiled around it, unless the class is `@compiled`.
    """

    role = "encoder"
    kind = ""
    size: int
    _is_a_target = False

    def __init__(self, space: Space | None = None) -> None:
        super().__init__()


def stays_in_torch(layer: nn.Module) -> bool:
    """Whether it is a user's encoder that has not asked to be compiled. Its parent may have."""
    kind = type(layer)
    if not issubclass(kind, Encoder) or is_built_in(kind):
        return False
    owner = next(own for own in kind.__mro__ if "forward" in vars(own))
    return not (hasattr(kind.forward, MARK) and owner.__name__ == kind.__name__)


class ConvEncoder(Encoder):
    """(rows, channels, height, width) to (rows, `size`). Bytes are scaled to [0, 1]."""

    def __init__(self, image: Image, features: int | None = None) -> None:
        super().__init__()
        self.peak = image.peak
        channels, height, width = image.shape
        layers: list[nn.Module] = []
        for out, kernel, stride, padding in _LARGE if min(height, width) >= 36 else _SMALL:
            layers += [nn.Conv2d(channels, out, kernel, stride, padding), nn.ReLU()]
            height, width = ((n + 2 * padding - kernel) // stride + 1 for n in (height, width))
            channels = out
        size = channels * height * width
        last = [nn.Linear(size, features), nn.ReLU()] if features else []
        self.layers, self.size = nn.Sequential(*layers, nn.Flatten(), *last), features or size

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images / self.peak)
        return features


def encoder_maker(chosen: str | Mapping[str, object]) -> Callable[[Space], Encoder]:
    """Raises `ValueError` unless the encoder is registered and takes these arguments."""
    arguments = {"kind": chosen} if isinstance(chosen, str) else dict(chosen)
    kind, known = str(arguments.pop("kind", None)), PARTS["encoder"]
    if kind not in known:
        raise ValueError(
            f"there is no encoder {kind!r}. Choose from: "
            f"{', '.join(['auto', 'mlp', 'cnn', *known])}; "
            "for your own, name the file that registers it in env.import."
        )
    try:
        inspect.signature(known[kind]).bind(None, **arguments)
    except TypeError as error:
        raise ValueError(f"{kind} {error}.") from None
    return functools.partial(known[kind], **arguments)
