"""What 100,000 Atari-sized transitions (four 84 x 84 frames each) take, in memory and saved."""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from rlbuf.buffers import Buffer, FrameStack, Prioritized

ROWS, EPISODE, LIMIT_BYTES = 100_000, 200, 0.8e9


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def filled(capacity: int) -> Buffer:
    """The ring wraps, so that frames which are never freed would show."""
    rng = np.random.default_rng(0)
    buffer = Buffer(capacity, Prioritized(), view=FrameStack(4), seed=0)
    for _ in range(max(1, 3 * capacity // (2 * EPISODE))):
        frames = rng.integers(256, size=(EPISODE + 1, 84, 84), dtype=np.uint8)
        ends = np.arange(EPISODE) == EPISODE - 1
        buffer.extend(frames[:-1], np.zeros(EPISODE, int), 0.0, frames[1:], ends, stream=0)
    assert buffer.sample(32).obs.shape == (32, 4, 84, 84)
    return buffer


def main() -> int:
    filled(10)  # loads the kernels, whose memory is not the buffer's
    before = peak_bytes()
    buffer = filled(ROWS)
    in_memory = peak_bytes() - before
    with tempfile.TemporaryDirectory() as folder:
        buffer.save(path := Path(folder, "buffer.npz"))
        saved = path.stat().st_size
    print(f"In memory: {in_memory / 1e9:.3f} GB (growth of the process's peak resident size)")
    print(f"Saved: {saved / 1e9:.3f} GB")
    return int(max(in_memory, saved) >= LIMIT_BYTES)


if __name__ == "__main__":
    sys.exit(main())
