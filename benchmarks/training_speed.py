"""Training beside the peers, which take turns at stretches of runs that are already under way."""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from timing import OURS, Comparison
from works import WARMUP, WORKS

ROUNDS = 5


def compare(title: str) -> Comparison:
    work, script = WORKS[title], Path(__file__).with_name("contenders.py")
    with contextlib.ExitStack() as stack:
        running = {}

        def stretch(name: str) -> float:
            print(file=running[name].stdin, flush=True)
            return float(running[name].stdout.readline()) / work.steps

        for name in (OURS, *work.peers):
            command, pipe = [sys.executable, script, name, title], subprocess.PIPE
            running[name] = stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            )
            running[name].stdout.readline()
            for _ in range(WARMUP // work.steps + 1):  # past the warm-up, and all compiling
                stretch(name)
        seconds = {name: [] for name in running}
        for number in range(ROUNDS):
            for name in list(running)[:: -1 if number % 2 else 1]:
                seconds[name].append(stretch(name))
    return Comparison(title, "step", work.floor, seconds)


def comparisons(only: Callable[[str], bool]) -> Iterator[Comparison]:
    return map(compare, filter(only, WORKS))
