"""Large buffers: saving and loading 5 GB, `inspect`'s memory and time, and checkpoints' share."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

ROWS = 1_000_000


def fill(path: Path, rows: int, width: int) -> None:
    """Save a buffer, load it, and compare every observation."""
    import numpy as np

    from rlbuf.buffers import Buffer

    def checksum(buffer: Buffer) -> int:
        total = 0
        for start in range(0, rows, 10_000):
            batch = buffer.get(buffer.ids[start : start + 10_000])
            total = zlib.crc32(batch.next_obs, zlib.crc32(batch.obs, total))
        return total

    rng, buffer = np.random.default_rng(0), Buffer(rows, "prioritized")
    for _ in range(rows // 1000):
        obs, action = rng.random((1001, width), np.float32), rng.random((1000, 6), np.float32)
        ends = np.arange(1000) == 999
        buffer.extend(obs[:-1], action, action[:, 0], obs[1:], truncated=ends, stream=0)
    before = checksum(buffer)
    buffer.save(path)
    del buffer
    if checksum(Buffer.load(path)) != before:
        raise SystemExit("the loaded buffer differs")


def inspect(folder: Path, rows: int, width: int) -> tuple[float, float, float]:
    """The file's size, and the seconds and peak memory of `rlbuf inspect`."""
    path = folder / "buffer.npz"
    writer = multiprocessing.Process(
        target=fill, args=(path, rows, width)
    )  # to keep this one small
    writer.start()
    writer.join()
    began = time.perf_counter()
    command = [sys.executable, "-m", "rlbuf_cli", "inspect", path, "--check"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status or writer.exitcode:
        raise SystemExit("saving, loading or inspecting failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return path.stat().st_size, time.perf_counter() - began, peak


def checkpoint_share(folder: Path) -> float:
    """Of the training time, with a million prioritized rows in the buffer for most of it."""
    from rlbuf.training import train
    from rlbuf.training.run.run import Run

    saves, save = [], Run.save

    def timed(run: Run) -> None:
        began = time.perf_counter()
        save(run)
        saves.append(time.perf_counter() - began)

    Run.save = timed
    spec = {
        "env": {"id": "Pendulum-v1", "num_envs": 16},
        "agent": "ddpg",
        "buffer": {"capacity": ROWS, "sampler": "prioritized"},
        "train": {"steps": 3 * ROWS, "warmup_steps": ROWS, "updates_per_step": 1 / 32},
    }
    seconds = train(spec, out=folder / "run")["seconds"]
    print(f"checkpoints of {json.dumps([round(x, 2) for x in saves])} s, in {seconds:.0f} s")
    return sum(saves) / seconds


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        _, seconds, _ = inspect(Path(name), ROWS, 17)
        print(f"inspect, a million rows of 17 + 6 floats: {seconds:.2f} s", flush=True)
        size, long, peak = inspect(Path(name), 300_000, 4200)
        print(f"inspect, {size / 1e9:.2f} GB: {peak / 1e6:.0f} MB, {long:.0f} s", flush=True)
        share = checkpoint_share(Path(name))
        print(f"checkpoints: {share:.1%} of the run")
    return int(seconds > 2 or peak > 500e6 or share > 0.05)


if __name__ == "__main__":
    sys.exit(main())
