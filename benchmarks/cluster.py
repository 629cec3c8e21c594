"""`compare` by jobs and on Dask, and collecting on Dask workers. All on this machine's loopback.

python benchmarks/cluster.py [comparing] [collecting]
"""

import contextlib
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import runs
from distributed import Client, LocalCluster

SLOW = f"env={{id: SlowPendulum-v0, import: '{Path(__file__).with_name('slow_env.py')}'}}"


@contextlib.contextmanager
def workers(count: int) -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        yield client


def kill_one_when(client: Client, folder: Path, pattern: str, size: int = 0) -> None:
    """Once such a file is there, and larger than `size`."""
    victim = next(iter(client.run(os.getpid).values()))

    def wait() -> None:
        while not any(file.stat().st_size > size for file in folder.glob(pattern)):
            time.sleep(0.2)
        time.sleep(4)
        os.kill(victim, signal.SIGKILL)
        print("  (killed a worker)", flush=True)

    threading.Thread(target=wait, daemon=True).start()


def comparing(folder: Path) -> bool:
    def compare(name: str, *options: object) -> tuple[list, float]:
        began = time.perf_counter()
        report = runs.rlbuf(
            "compare", "pendulum-ddpg", "--vary", "buffer.sampler=uniform,prioritized",
            "--seeds", 4, "--out", folder / name, *options,
        )  # fmt: skip
        scores, took = [v["scores"] for v in report["variants"]], time.perf_counter() - began
        print(f"{name}: {took:.1f} s, {scores}", flush=True)
        return scores, took

    (one, slow), (two, quick) = compare("one", "--jobs", 1), compare("two", "--jobs", 2)
    with workers(2) as client:
        kill_one_when(client, folder, "cluster/*/seed-1/buffer.npz")
        three, _ = compare("cluster", "--cluster", client.scheduler.address)
    print(f"Two jobs are {slow / quick:.2f} times as fast. The same scores: {one == two == three}")
    return one == two == three and slow / quick >= 1.7


def collecting(folder: Path) -> bool:
    def train(client: Client, name: str, *changes: str) -> float:
        """Steps a second, without the final evaluation."""
        own = "eval={episodes: 1, every: 0}", "agent.gamma=0.98", *runs.plain("pendulum-ddpg")
        options = [word for change in (*own, *changes) for word in ("--set", change)]
        address = client.scheduler.address
        runs.rlbuf("train", "pendulum-ddpg", "--out", folder / name, "--cluster", address, *options)
        return runs.metrics(folder / name)[-1]["time/steps_per_second"]

    with workers(8) as client:
        one = train(client, "1", SLOW, "cluster.collectors=1", "train.steps=2000")
        eight = train(client, "8", SLOW)
        print(f"1 worker: {one:.0f} steps/s; 8: {eight:.0f}, {eight / one:.1f} times", flush=True)
        idle = ("train.updates_per_step=0", "cluster.block_steps=1", "train.steps=1000")
        trip = 1 / train(client, "trip", *idle, "cluster.collectors=1")
        print(f"A block's round trip: {1e3 * trip:.1f} ms")
        print(f"With 8 at once, a block every {1e3 / train(client, 'busy', *idle):.1f} ms")
        kill_one_when(client, folder, "killed/metrics.jsonl", 3000)
        train(client, "killed", SLOW)
    scores = [
        runs.rlbuf(
            "eval", folder / name, "--episodes", 100, "--set", "env={id: Pendulum-v1, import: []}"
        )["mean_return"]
        for name in ("8", "killed")
    ]
    audit = runs.rlbuf("inspect", folder / "killed", "--check")
    print(f"Scores {scores}. After the kill: {audit['streams']} streams, {audit['findings']}")
    return eight / one >= 6 and min(scores) > -200 and audit["streams"] > 8


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        parts = [p for p in (comparing, collecting) if p.__name__ in sys.argv or not sys.argv[1:]]
        sys.exit(not all([part(Path(name)) for part in parts]))  # noqa: C419
