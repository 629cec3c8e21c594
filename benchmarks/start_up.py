"""Seconds of `rlbuf train`, to its first step and in all, with its kernels cached and without.

python benchmarks/start_up.py [WORDS OF A TITLE]...

The first step is timed by a run that is paused there, so it includes a checkpoint and the exit.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

_TO_475 = ["cartpole-ppo", "--set=train.stop_at=475", "--set=eval.every=2000"]
RUNS = {
    "PPO to 475 on CartPole-v1": _TO_475,
    "PPO to 475 on its twin": [*_TO_475, "--set=env=rlbuf/CartPole-v1"],
    "SAC for 2,000 steps on Pendulum-v1": ["pendulum-sac", "--set=train.steps=2000"],
}
REPEATS = 3


def seconds(arguments: list[str], cache: str) -> tuple[float, float]:
    """Of the processor, and by the clock."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "rlbuf_cli", "train", *arguments, "--out=run"]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        before, began = used(), time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        return used() - before, time.perf_counter() - began


def row(arguments: list[str]) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(arguments, cache), min(seconds(arguments, cache) for _ in range(REPEATS))]


if __name__ == "__main__":
    print("Processor time, and in brackets the clock's.\n")
    print("| Run | First step, cold | Warm | Whole process, cold | Warm |\n|---|---|---|---|---|")
    for title, arguments in RUNS.items():
        if all(word in title for word in sys.argv[1:]):
            times = row([*arguments, "--stop-after=1"]) + row(arguments)
            cells = (f"{used:.2f} s ({clock:.2f})" for used, clock in times)
            print("|", " | ".join([title, *cells]), "|", flush=True)
