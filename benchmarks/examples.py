"""Whether an example's settings beat its agent's defaults, in the same number of steps.

    python benchmarks/examples.py [EXAMPLE...] [--seeds 100 101]

The bare spec keeps the env, the agent's kind, the sampler, the view and the steps. A setting stays
in examples.yaml only if it shows a feature, or the example scores more or takes less time so.
"""

import argparse
import tempfile
import warnings

from learning import TARGETS

from rlbuf.training import train
from rlbuf.training.spec.source import SpecSource


def bare(example: str) -> dict:
    get = SpecSource.open(example).get
    return {
        "env": {name: get("env", name) for name in ("id", "kwargs") if get("env", name)},
        "agent": get("agent", "kind"),
        "buffer": {
            name: get("buffer", name) for name in ("sampler", "view") if get("buffer", name)
        },
        "train": {"steps": get("train", "steps") or 100_000},
    }


def measured(spec: str | dict, metric: str, seed: int) -> str:
    changes = [f"seed={seed}", "eval={episodes: 100, every: 0}"]
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        result = train(spec, changes=changes, out=out)
    return f"{result['eval'][metric]:.3g} in {result['seconds']:.0f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", default=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101])
    options = parser.parse_args()
    print("| Example | As it is | Bare |\n|---|---|---|")
    for name in options.examples:
        sides = (
            "; ".join(measured(spec, TARGETS[name][0], seed) for seed in options.seeds)
            for spec in (name, bare(name))
        )
        print(f"| `{name}` | {' | '.join(sides)} |", flush=True)
