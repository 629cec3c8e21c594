"""Whether an example's settings beat its agent's defaults, in the same number of steps.

    python benchmarks/examples.py [EXAMPLE...] [--seeds 100 101] [--set train.steps=50000]

The bare spec keeps the env or the data, the agent's kind, the sampler, the view and the length, and
is stopped at twice the example's time. A setting stays in examples.yaml only if it shows a feature,
or the example scores more or takes less time so.
"""

import argparse
import tempfile
import warnings

from rlbuf.training import train
from rlbuf.training.spec import examples
from rlbuf.training.spec.source import SpecSource


def bare(example: str) -> dict:
    get = SpecSource.open(example).get

    def kept(section: str, *names: str) -> dict:
        return {section: {name: get(section, name) for name in names if get(section, name)}}

    spec = kept("agent", "kind") | kept("buffer", "sampler", "view")
    spec |= kept("eval", "metric", "episodes", "max_steps")
    if get("data"):
        return spec | kept("data", "path") | kept("train", "updates")
    length = {"train": {"steps": get("train", "steps") or 100_000}}
    return spec | kept("env", "id", "entry_point", "kwargs") | length


def measured(spec: str | dict, changes: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        result = train(spec, changes=[*changes, "eval.every=0"], out=out)
    score = result["eval"]
    return score.get("mean_return", score.get("ndcg")), result["seconds"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", default=list(examples.texts()))
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101])
    parser.add_argument("--set", action="append", default=[], dest="changes")
    options = parser.parse_args()
    print("| Example | As it is | Bare |\n|---|---|---|")
    for name in options.examples:
        pairs = []
        for seed in options.seeds:
            own = measured(name, changes := [f"seed={seed}", *options.changes])
            pairs.append((own, measured(bare(name), [*changes, f"train.minutes={own[1] / 30}"])))
        sides = (
            "; ".join(f"{x:.3g} in {s:.0f} s" for x, s in own) for own in zip(*pairs, strict=True)
        )
        print(f"| `{name}` | {' | '.join(sides)} |", flush=True)
