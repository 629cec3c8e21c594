"""One example under several samplers, over seeds 0 to 4, with all else equal.

    python benchmarks/samplers.py lunarlander-dqn-pser uniform prioritized pser --plot FILE

A sampler is a name or a YAML mapping.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import runs
from matplotlib.figure import Figure

SEEDS, POINTS = range(5), 30


def episodes_of(result: dict) -> np.ndarray:
    """Rows of step, return and length, for the training episodes."""
    lines = [line for line in runs.metrics(Path(result["run_dir"])) if "episode/return" in line]
    return np.array(
        [[line[k] for line in lines] for k in ("step", "episode/return", "episode/length")]
    )


def binned(x: np.ndarray, sums: np.ndarray, counts: np.ndarray, end: float) -> np.ndarray:
    """The ratio of sums to counts in each of `POINTS` equal stretches of x, up to `end`."""
    total, count = (np.histogram(x, POINTS, (0, end), weights=w)[0] for w in (sums, counts))
    return total / np.where(count, count, np.nan)


def plot(curves: dict[str, list[np.ndarray]], title: str, path: Path) -> None:
    everything = [run for seeds in curves.values() for run in seeds]
    steps = max(run[0, -1] for run in everything)
    episodes = min(run.shape[1] for run in everything)
    panels = [
        (
            "episode",
            "return of an episode",
            episodes,
            lambda s, r, n: (np.arange(len(s)), r, n > 0),
        ),
        ("step", "return of an episode", steps, lambda s, r, n: (s, r, n > 0)),
        ("step", "reward of a step", steps, lambda s, r, n: (s, r, n)),
    ]
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for axes, (x_label, y_label, end, pick) in zip(figure.subplots(1, 3), panels, strict=True):
        x = (np.arange(POINTS) + 0.5) * end / POINTS
        for name, seeds in curves.items():
            y = np.array([binned(*np.array(pick(*run), float), end) for run in seeds])
            axes.plot(x, np.nanmean(y, 0), label=name)
            axes.fill_between(x, np.nanmin(y, 0), np.nanmax(y, 0), alpha=0.15)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.xaxis.set_major_formatter(lambda x, _: f"{x / 1000:g}k" if x >= 1000 else f"{x:g}")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.suptitle(f"{title}: training episodes, mean and range of {len(SEEDS)} seeds")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example")
    parser.add_argument("samplers", nargs="+")
    parser.add_argument("--set", action="append", default=[], dest="changes")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/samplers"))
    options = parser.parse_args()

    print(
        "| Sampler | Final score by seed | Mean | Mean return while training |\n|---|---|---|---|"
    )
    curves = {}
    for index, sampler in enumerate(options.samplers):
        changes = [*options.changes, f"buffer.sampler={sampler}"]
        with ThreadPoolExecutor(options.jobs) as pool:
            jobs = [
                pool.submit(runs.train, options.example, seed, out, changes)
                for seed in SEEDS
                for out in [options.out / f"{options.example}-{index}-{seed}"]
            ]
        results = [job.result() for job in jobs]
        scores = [result["eval"]["mean_return"] for result in results]
        curves[sampler] = [episodes_of(result) for result in results]
        # Each episode counts for the steps that it took: the area under the curve.
        areas = [np.average(returns, weights=lengths) for _, returns, lengths in curves[sampler]]
        print(
            f"| `{sampler}` | {', '.join(f'{x:.3g}' for x in scores)} | {np.mean(scores):.3g} "
            f"| {np.mean(areas):.3g} ± {np.std(areas, ddof=1) / len(areas) ** 0.5:.2g} |",
            flush=True,
        )
    if options.plot:
        plot(curves, options.example, options.plot)


if __name__ == "__main__":
    main()
