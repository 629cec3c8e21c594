"""An agent's `act` on arrays: from tapes wherever they can be made, and otherwise in torch."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlbuf.core.data import MASK, Array, Nested
from rlbuf.core.data.calls import Calls, needs
from rlbuf.core.data.nest import arrays_of
from rlbuf.core.notes import note
from rlbuf.core.registry import is_built_in

from ..attributes import modules_of
from ..compile import BrokenRule, Inference, Unsupported, Wiring, asked, is_recording
from ..devices import as_tensors
from ..networks.encoders import MARK, Encoder
from ..networks.memory import Memory
from ..networks.network import foreign_layers
from .choices import choice_of
from .distributions import Chooser
from .next_masks import NextMasks

_NOT_NOISE = (nn.modules.batchnorm._NormBase, nn.modules.dropout._DropoutNd)


class Actor:
    """Each agent has one, as its `inference`. `watched` gives what users' code may change."""

    def __init__(
        self, memory: Memory | None, is_fast: bool, watched: Callable[[Any], Sequence[object]]
    ) -> None:
        self.memory, self._is_fast, self._watched = memory, is_fast, watched
        self._calls = self._remakes = 0
        self.chooser = Chooser()
        """That of the latest `outputs`."""
        self.next_masks: NextMasks | None = None
        self.step = 0
        """That of the run, for exploration that does not depend on its length."""
        self.forget()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy of the agent has its weights elsewhere."""
        return Actor, (self.memory, self._is_fast, self._watched), {"next_masks": self.next_masks}

    def forget(self) -> None:
        self.drawn_from: list[Array] = []
        """The outputs for the latest rows that were collected, as far as they are at hand."""
        self._scores = Inference()
        self._modal: list[nn.Module] | None = None
        self._tapes: dict[bool, Inference] = {}
        self._wiring: Wiring | None = None
        self._settings: object = None
        self.obstacle = None if self._is_fast else "it is not on the fast backend"
        """Why it acts in torch."""

    def modal(self, agent: Any) -> list[nn.Module]:
        """The layers that may act otherwise in training mode."""
        if self._modal is None:
            self._modal = [x for network in modules_of(agent) for x in foreign_layers(network)]
        return self._modal

    def _act(self, agent: Any, is_greedy: bool, obs: Nested, mask: Tensor | None = None) -> Tensor:
        has_asked = getattr(agent, MARK, None) == type(agent).__name__
        choice = choice_of(asked(agent.act, obs) if has_asked else agent.act(obs), mask)
        if is_greedy:
            return choice.mode().float()
        self.chooser = choice.chooser
        return choice.outputs.float()

    def run(self, agent: Any, obs: Nested, mask: Array | None, is_greedy: bool) -> Array:
        """The greedy codes; or else the outputs, from which `chooser` draws."""
        inputs = (obs,) if mask is None else (obs, mask)
        if self.obstacle is None:
            try:
                return self._replay(agent, inputs, is_greedy)
            except (Unsupported, BrokenRule) as error:
                if is_recording() or not (isinstance(error, Unsupported) or is_built_in(agent.act)):
                    raise
                self.obstacle, self._tapes = str(error), {}
                if hasattr(agent.act, MARK):
                    note(f"The agent acts in torch, and so more slowly, because {error}.")
        with torch.no_grad():
            return self._act(agent, is_greedy, *as_tensors(inputs, agent.device)).numpy(force=True)

    def _replay(self, agent: Any, inputs: Nested, is_greedy: bool) -> Array:
        self._calls += 1
        if self._has_changed(agent):
            self.forget()
        tapes, act = self._tapes.get(is_greedy), functools.partial(self._act, agent, is_greedy)
        if tapes is not None:
            if not (tapes.watched and (changed := tapes.first_changed())):
                return tapes(act, inputs)[0]
            self._remakes += 1
            if self._remakes > 8 + self._calls / 20:
                fault = f"reads {changed}, which keeps changing"
                raise BrokenRule(fault) if tapes.has_users_code else Unsupported(f"it {fault}")
        if any(isinstance(layer, Encoder) for layer in self.modal(agent)):
            raise Unsupported("it has an encoder of your own")
        tapes = Inference(self._watched(agent))
        (result,) = tapes(act, inputs)
        every = self._tapes | {is_greedy: tapes}
        used = [x for x in modules_of(agent) if any(own.may_use(x) for own in every.values())]
        wiring = Wiring([layer for network in used for layer in network.modules()])
        if wiring.has_hooks:
            raise Unsupported("one of its layers or weights has a hook")
        self._tapes, self._wiring, self._settings = every, wiring, agent.settings
        return result

    def log_probs(self, agent: Any, outputs: Array, codes: Array) -> Array:
        """Of codes that were drawn from these outputs of `run`."""
        if self.obstacle is None and is_built_in(type(self.chooser)):
            with contextlib.suppress(Unsupported):
                return self._scores(self.chooser.score, (outputs, codes))[0]
        with torch.no_grad():
            return self.chooser.score(*as_tensors((outputs, codes), agent.device)).numpy(force=True)

    def bind(self, agent: Any, calls: Calls, obs: Nested, is_greedy: bool, absorbs: bool) -> Array:
        """`run`, on raw observations in these arrays."""
        seen = agent.observations
        mask = seen.mask(obs) if seen.has_mask else None
        needs(seen.can_bind and not self.modal(agent) and self.memory is None)
        example = np.zeros((len(arrays_of(obs)[0]), seen.size), np.float32)
        self.run(agent, example, mask, is_greedy)
        needs(tapes := self._tapes.get(is_greedy))
        inputs, tape, outputs = self._tapes[is_greedy].bound(
            (example, () if mask is None else mask)
        )
        seen.bind(calls, obs, inputs[0], absorbs)
        if mask is not None:
            calls.copy(inputs[1], obs[MASK])
        tape.bind(calls, agent.rng)
        calls.while_true(
            lambda: not self._has_changed(agent) and self._tapes.get(is_greedy) is tapes
        )
        return outputs

    def _has_changed(self, agent: Any) -> bool:
        wiring = self._wiring
        return bool(wiring and (agent.settings is not self._settings or wiring.has_changed()))


@contextlib.contextmanager
def evaluating(agent: Any, explore: bool = False) -> Iterator[None]:
    """Dropout is off, and running statistics stand still.

    While exploring, layers of the user's own stay as they are: a noisy layer explores that way.
    """
    switched = [
        layer
        for layer in agent.inference.modal(agent)
        if layer.training
        and (not explore or layer.__module__.startswith("torch.") or isinstance(layer, _NOT_NOISE))
    ]
    for layer in switched:
        layer.training = False
    try:
        yield
    finally:
        for layer in switched:
            layer.training = True
