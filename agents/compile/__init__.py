"""Replaying an update without torch.

A small update spends most of its time between operations: in Python, in torch's dispatcher and in
autograd. Yet it does the same operations every time. So it is run once under watch, gradients and
all, and turned into a short list of compiled calls on fixed memory, which then stands in for it.
"""

from .recording import Tapes, defer, launch

__all__ = ["Tapes", "defer", "launch"]
