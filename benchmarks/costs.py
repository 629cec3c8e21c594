"""rlbuf by itself: buffers by size, start-up, and where a step's time goes.

python benchmarks/costs.py [sizes] [profile]
"""

import collections
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
from timing import take_turns

BARE_ROW_BYTES = 166


def one_size(rows: int) -> str:
    from rlbuf.buffers import Buffer

    def peak() -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    rng = np.random.default_rng(0)
    obs, action, errors = rng.random((1001, 17), "f4"), rng.random((1000, 6), "f4"), rng.random(256)

    def filled(sampler: str, rows: int) -> Buffer:
        buffer = Buffer(rows, sampler, seed=0)
        for _ in range(rows // 1000):
            buffer.extend(obs[:-1], action, action[:, 0], obs[1:], stream=0)
        return buffer

    filled("prioritized", 1000)  # so that the kernels are loaded
    before, weighted = peak(), filled("prioritized", rows)
    grown = f"{(peak() - before) / rows:.0f}" if rows >= 10**6 else ""  # else lost in the noise
    held = (weighted.nbytes + weighted.sampler._tree.nodes.nbytes) / rows
    plain = filled("uniform", rows)
    calls = {
        "uniform": lambda: plain.sample(256),
        "prioritized": lambda: weighted.update(weighted.sample(256).ids, errors),
    }
    times = [f"{1e6 * statistics.median(x):.0f} µs" for x in take_turns(calls, 15, 500).values()]
    return (
        f"| {rows:,} | {' | '.join(times)} | {held:.0f} ({held / BARE_ROW_BYTES:.2f}x) | {grown} |"
    )


def sizes() -> None:
    print("| Rows | Uniform sample | Prioritized sample + update | Bytes a row | By the process |")
    for rows in (10**4, 10**5, 10**6, 10**7):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(one_size, (rows,)), flush=True)


def peak_flops() -> float:
    """The best that torch or our own kernel reaches on a large product, on one thread."""
    import torch

    from rlbuf.agents.networks.mlp import MLP
    from rlbuf.agents.networks.network import Network

    torch.set_num_threads(1)
    matrix, layer = torch.randn(384, 384), Network([], MLP([384, 384]))
    calls = {
        "torch.mm": lambda: matrix @ matrix,
        "oneDNN": lambda: torch.ops.mkldnn._linear_pointwise(matrix, matrix, None, "none", [], ""),
        "ours": lambda: layer.infer(matrix.numpy()),
    }
    rates = {name: 2 * 384**3 / min(x) for name, x in take_turns(calls, 10, 20).items()}
    print(", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items()), "GFLOP/s")
    return max(rates.values())


def profile() -> None:
    from rlbuf.agents import DDPG, Policy
    from rlbuf.agents.compile import tapes
    from rlbuf.buffers import Buffer
    from rlbuf.envs.collect.group import Group
    from rlbuf.training import train
    from rlbuf.training.tasks.env import EnvTask

    EnvTask.can_stretch = lambda *_: False  # so that each part is a call of its own
    peak, spent = peak_flops(), collections.Counter()

    def time_calls(owner: object, name: str, part: str) -> None:
        function: Callable = getattr(owner, name)

        def timed(*arguments: object) -> object:
            began = time.perf_counter()
            result = function(*arguments)
            spent[part] += time.perf_counter() - began
            return result

        setattr(owner, name, timed)

    def run(width: int, steps: int) -> float:
        spent.clear()
        changes = [f"agent.hidden=[{width},{width}]", "eval={episodes: 1, every: 0}"]
        changes += [f"train={{steps: {steps}, warmup_steps: 0, device: cpu}}"]
        with tempfile.TemporaryDirectory() as folder:
            return train("pendulum-ddpg", out=folder, changes=changes)["seconds"]

    run(64, 10)  # compiles the kernels, before they are wrapped
    for owner, name, part in [
        (tapes.Tape, "replay", "networks"),
        (DDPG, "learn", "update"), (Policy, "__call__", "acting"),
        (Group, "step", "env"),
        (Buffer, "extend", "buffer"), (Buffer, "sample", "buffer"),
    ]:  # fmt: skip
        time_calls(owner, name, part)
    for width, steps in ((64, 10_000), (256, 1500)):
        total = run(width, steps)
        spent["update"] -= spent["networks"]
        spent["loop"] = total - sum(spent.values())
        # The middle layer's ten products: five passes forward, and five back.
        least = 10 * 2 * 256 * width**2 / peak
        parts = ", ".join(f"{part} {1e6 * x / steps:.0f}" for part, x in spent.most_common())
        print(
            f"{width} wide: {1e6 * total / steps:.0f} µs a step: {parts}; limit {1e6 * least:.0f}"
        )


if __name__ == "__main__":
    for measure in (sizes, profile):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            measure()
