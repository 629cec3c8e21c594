"""`make bench`: rlbuf against its peers. Arguments keep only the rows that contain one of them.

python benchmarks/speed.py buffer ppo "ddpg, 64"
"""

import itertools
import sys

import torch
import training_speed
from timing import OURS


def main(words: list[str]) -> int:
    torch.set_num_threads(1)

    def wanted(work: str) -> bool:
        return not words or any(word.lower() in work.lower() for word in words)

    groups = [training_speed.comparisons(wanted)]
    if wanted("buffer"):
        import buffer_speed

        groups.insert(0, buffer_speed.comparisons())
    print("| Work | rlbuf | Peers | Ratio | Floor |\n|---|---|---|---|---|")
    missed = False
    for row in itertools.chain(*groups):
        figures = {
            name: f"{1 / row.median(name):,.0f} steps/s"
            if row.unit == "step"
            else f"{1e6 * row.median(name):,.1f} µs"
            for name in row.seconds
        }
        peers = ", ".join(f"{name} {text}" for name, text in figures.items() if name != OURS)
        missed |= row.ratio < row.floor
        floor = f"{row.floor:g}x" + " MISSED" * (row.ratio < row.floor)
        print(
            f"| {row.work} | {figures[OURS]} | {peers} | {row.ratio:.1f}x | {floor} |", flush=True
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
