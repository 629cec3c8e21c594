"""Train an example until it first meets a target, as `peer.py` does for Stable-Baselines3.

python benchmarks/target.py EXAMPLE SEED TARGET
"""

import json
import sys
import tempfile
import time

from rlbuf.training.run.process import spare_the_collector


def main(example: str, seed: int, target: float) -> dict:
    spare_the_collector()  # as the rlbuf command does
    from rlbuf.training import Callback, train
    from rlbuf.training.tasks.env import EnvTask

    class Until(Callback):
        met, checking = False, 0.0

        def on_eval(self, step: int, result: dict) -> bool:
            self.met = result["mean_return"] >= target
            return self.met

    until, score = Until(), EnvTask.score

    def timed(*arguments: object) -> object:
        began = time.perf_counter()
        result = score(*arguments)
        until.checking += time.perf_counter() - began
        return result

    EnvTask.score = timed
    changes = [f"seed={seed}", "eval={every: 2000, episodes: 20}", "train.device=cpu"]
    changes.append("env.normalize=false")  # as the peers
    with tempfile.TemporaryDirectory() as folder:
        result = train(example, callbacks=[until], out=folder, changes=changes)
    timing = {"training": result["seconds"] - until.checking, "checking": until.checking}
    return timing | {"steps": result["steps"], "met": until.met}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))))
