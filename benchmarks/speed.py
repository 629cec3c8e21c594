"""`make bench`: rlbuf against its peers. Arguments keep only the rows that contain one of them.

python benchmarks/speed.py buffer atari ppo "sac, 64" target
"""

import importlib
import math
import os
import subprocess
import sys
from collections.abc import Iterator

import torch
import training_speed
from timing import OURS, Comparison
from works import BLAS_SETTINGS

WIDE = "256 x 256"


def figure(row: Comparison, name: str) -> str:
    median = row.median(name)
    if row.unit == "run":
        misses = row.seconds[name].count(math.inf)
        return f"{median:.1f} s" + f" ({misses} never got there)" * bool(misses)
    return f"{1e6 * median:,.1f} µs"


def main(words: list[str]) -> int:
    torch.set_num_threads(1)

    def wanted(work: str) -> bool:
        return not words or any(word.lower() in work.lower() for word in words)

    def rows_of(group: str) -> Iterator[Comparison]:
        return (
            importlib.import_module(f"{group}_speed").comparisons() if wanted(group) else iter(())
        )

    print("| Work | rlbuf | Peers | Ratio | Floor |\n|---|---|---|---|---|")
    missed = False
    groups = [
        *map(rows_of, ("buffer", "atari")),
        training_speed.comparisons(wanted),
        rows_of("target"),
    ]
    for row in (row for group in groups for row in group):
        peers = ", ".join(f"{name} {figure(row, name)}" for name in row.seconds if name != OURS)
        peers += f" ({row.note})" * bool(row.note)
        is_met = row.floor <= row.ratio < math.inf  # a peer that never gets there proves nothing
        missed |= not is_met
        floor = f"{row.floor:g}x" + " MISSED" * (not is_met)
        cells = (row.work, figure(row, OURS), peers, f"{row.ratio:.2f}x", floor)
        print(f"| {' | '.join(cells)} |", flush=True)
    if BLAS_SETTINGS & os.environ.keys() and wanted(WIDE):
        print(f"\nWithout {' and '.join(sorted(BLAS_SETTINGS))}:\n", flush=True)
        others = {name: value for name, value in os.environ.items() if name not in BLAS_SETTINGS}
        missed |= bool(subprocess.call([sys.executable, __file__, WIDE], env=others))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
