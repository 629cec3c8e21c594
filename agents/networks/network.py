"""A network over any observation: encoders for its images or for all of it, and then an MLP."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from rlbuf.core.data import Array, Nested, leaves

from ..compile import (
    Inference,
    Unsupported,
    Visit,
    Wiring,
    active_recorder,
    is_recording,
    unguarded,
)
from ..devices import as_tensors
from .encoders import Encoder, stays_in_torch

MODELESS: tuple[type, ...] = (nn.Linear, nn.Conv2d, nn.GRU, nn.LSTM, nn.LayerNorm, nn.ReLU, nn.Tanh)
MODELESS += (nn.ELU, nn.Flatten, nn.Sequential, nn.ModuleList)


def is_foreign(layer: nn.Module) -> bool:
    """Whether it may draw noise, keep statistics, or run any Python."""
    if type(layer) in MODELESS:
        return isinstance(layer, nn.RNNBase) and layer.dropout > 0
    return not layer.__module__.startswith("rlbuf.")


def foreign_layers(network: nn.Module) -> list[nn.Module]:
    return list(filter(is_foreign, network.modules()))


def recorded_layers(network: nn.Module) -> Iterator[nn.Module]:
    """Those that a recording enters."""
    if not stays_in_torch(network):
        yield network
        for child in network.children():
            yield from recorded_layers(child)


def _encode(encoder: Nested, obs: Nested) -> Nested:
    if (recorder := active_recorder()) is None or not stays_in_torch(encoder):
        return encoder(obs)
    with unguarded():  # its size may be a property
        size = int(encoder.size)
    return Visit(recorder, encoder, obs, size, not encoder._is_a_target).leaf


def features(encoders: nn.ModuleList, obs: Nested) -> Tensor:
    """(rows, features), from what `Observations.encode` returns."""
    if type(obs) is not tuple:
        return obs  # type: ignore[no-any-return]
    vector, *parts = obs
    return torch.cat([vector, *(_encode(*pair) for pair in zip(encoders, parts, strict=True))], 1)


class Acting(nn.Module):
    """A module that also runs on arrays, with no gradients: compiled, if it is `fast` and ours."""

    def __init__(self, fast: bool) -> None:
        super().__init__()
        self.fast = fast
        self._wiring: Wiring | None = None
        self._inference: Inference | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_wiring": None, "_inference": None}  # a copy's weights are elsewhere

    def on_arrays(self, function: Callable[..., Nested], *inputs: Nested) -> list[Array]:
        if self._wiring is None or self._wiring.has_changed():
            self._wiring = Wiring(list(recorded_layers(self)))
            is_ours = self.fast and not foreign_layers(self) and not self._wiring.has_hooks
            is_plain = all(w.is_cpu and w.dtype is torch.float32 for w in self.parameters())
            self._inference = Inference() if is_ours and is_plain else None
        if (inference := self._inference) is not None:
            try:
                return inference(function, inputs)
            except Unsupported:
                if is_recording():
                    raise
                self._inference = None
        return _in_torch(self, function, inputs)

    def infer(self, obs: Nested) -> Array:
        """`forward`, for acting."""
        return self.on_arrays(self, obs)[0]


class Network(Acting):
    """Maps an encoded observation, and any further inputs, through `encoders` and `mlp`."""

    def __init__(
        self, encoders: Sequence[Encoder], mlp: nn.Module, fast: bool = True, extra_inputs: int = 0
    ) -> None:
        super().__init__(fast)
        self.extra_inputs = extra_inputs
        self.encoders, self.mlp = nn.ModuleList(encoders), mlp

    def forward(self, obs: Nested, extra: Tensor | None = None) -> Tensor:
        obs = features(self.encoders, obs)
        outputs: Tensor = self.mlp(obs if extra is None else torch.cat((obs, extra), 1))
        return outputs


@torch.no_grad()
def _in_torch(owner: nn.Module, function: Callable[..., Nested], inputs: Nested) -> list[Array]:
    device = next((weights.device for weights in owner.parameters()), None)
    return [output.cpu().numpy() for _, output in leaves(function(*as_tensors(inputs, device)))]


def infer(network: nn.Module, obs: Nested) -> Array:
    """The outputs of any module, as an array, for encoded observations."""
    own: Callable[[Nested], Array] | None = getattr(network, "infer", None)
    return own(obs) if own else _in_torch(network, network, (obs,))[0]
