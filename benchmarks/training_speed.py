"""Training beside the peers, which take turns at stretches of runs that are already under way."""

import contextlib
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from timing import OURS, Comparison
from works import ONE_THREAD, OTHER_CORE, WARMUP, WORKS

ROUNDS = 5


def compare(title: str) -> Comparison:
    work, script = WORKS[title], Path(__file__).with_name("contenders.py")
    with contextlib.ExitStack() as stack:
        running = {}

        def stretch(*names: str) -> float:
            """Of all of them at once."""
            for name in names:
                print(file=running[name].stdin, flush=True)
            return max(float(running[name].stdout.readline()) for name in names) / work.steps

        contenders, is_threaded = (OURS, *work.peers), ONE_THREAD in work.peers
        for name in contenders + (OTHER_CORE,) * is_threaded:
            command, pipe = [sys.executable, script, name, title], subprocess.PIPE
            running[name] = stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            )
            running[name].stdout.readline()
            for _ in range(WARMUP // work.steps + 1):  # past the warm-up, and all compiling
                stretch(name)
        seconds, gains = {name: [] for name in contenders}, []
        for number in range(ROUNDS):
            for name in contenders[:: -1 if number % 2 else 1]:
                seconds[name].append(stretch(name))
            if is_threaded:  # near 2 on two cores, and far less on two threads of one core
                gains.append(2 * seconds[ONE_THREAD][-1] / stretch(ONE_THREAD, OTHER_CORE))
    note = f"two separate runs at once gain {statistics.median(gains):.2f}x" if gains else ""
    return Comparison(title, "step", work.floor, seconds, note)


def comparisons(only: Callable[[str], bool]) -> Iterator[Comparison]:
    return map(compare, filter(only, WORKS))
