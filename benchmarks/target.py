"""Train an example until it first meets a target, as `peer.py` does for Stable-Baselines3.

python benchmarks/target.py EXAMPLE SEED TARGET
"""

import json
import sys
import tempfile
import time

import runs

from rlbuf.training.run.process import spare_the_collector


def by_function(example: str, target: float, changes: list[str], folder: str) -> dict:
    from rlbuf.training import Callback, train

    class Until(Callback):
        met = False

        def on_eval(self, step: int, result: dict) -> bool:
            self.met = result["mean_return"] >= target
            return self.met

    until = Until()
    result = train(example, callbacks=[until], out=folder, changes=[*runs.plain(example), *changes])
    return {"seconds": result["seconds"], "steps": result["steps"], "met": until.met}


def main(example: str, seed: int, target: float) -> dict:
    spare_the_collector()  # as the rlbuf command does
    from rlbuf.training.tasks.env import EnvTask

    checking, score = 0.0, EnvTask.score

    def timed(*arguments: object) -> object:
        nonlocal checking
        began = time.perf_counter()
        result = score(*arguments)
        checking += time.perf_counter() - began
        return result

    EnvTask.score = timed
    changes = [f"seed={seed}", "eval={every: 2000, episodes: 20}", "train.device=cpu"]
    changes.append("env.normalize=false")  # as the peers
    with tempfile.TemporaryDirectory() as folder:
        result = by_function(example, target, changes, folder)
    timing = {"training": result["seconds"] - checking, "checking": checking}
    return timing | {"steps": result["steps"], "met": result["met"]}


if __name__ == "__main__":
    example, seed, target = sys.argv[1:]
    print(json.dumps(main(example, int(seed), float(target))))
