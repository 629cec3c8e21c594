"""Where torch runs, and its random generators there."""

import contextlib
from collections.abc import Iterator, Mapping

import torch

from rlbuf.core.data import Array, Nested, map_leaves


def as_tensors(arrays: Nested, device: torch.device | None) -> Nested:
    return map_leaves(lambda array: torch.tensor(array, device=device), arrays)


def is_available(device: str) -> bool:
    if device.startswith("cuda"):  # torch counts cards that a driver too old cannot use
        index = int(device.partition(":")[2] or 0)
        return torch.cuda.is_available() and index < torch.cuda.device_count()
    return device == "cpu" or torch.backends.mps.is_available()


def generator_states() -> dict[str, Array]:
    """Of the CPU, under `torch`, and of each GPU in use."""
    states = {"torch": torch.get_rng_state()}
    for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        states[f"cuda:{index}"] = torch.cuda.get_rng_state(index)
    if is_available("mps"):
        states["mps"] = torch.mps.get_rng_state()
    return {name: state.numpy() for name, state in states.items()}


def set_generator_states(states: Mapping[str, Array]) -> None:
    """A run may have moved to a machine without its GPU."""
    torch.set_rng_state(torch.from_numpy(states["torch"]))
    for name in filter(is_available, (n for n in states if n.startswith(("cuda", "mps")))):
        module = torch.mps if name == "mps" else torch.cuda
        module.set_rng_state(torch.from_numpy(states[name]), name)


@contextlib.contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed the generators of every device, and put them back afterwards."""
    before = generator_states()
    torch.manual_seed(seed)
    try:
        yield
    finally:
        set_generator_states(before)
