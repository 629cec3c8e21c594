"""Train an example until it first meets a target, as `peer.py` does for Stable-Baselines3.

python benchmarks/target.py EXAMPLE SEED TARGET [--command]

With --command it goes through all of `rlbuf train`, and otherwise through `rlbuf.training.train`.
"""

import contextlib
import json
import os
import sys
import tempfile
import time

from rlbuf.training.run.process import spare_the_collector


def by_function(example: str, target: float, changes: list[str], folder: str) -> dict:
    from rlbuf.training import Callback, train

    class Until(Callback):
        met = False

        def on_eval(self, step: int, result: dict) -> bool:
            self.met = result["mean_return"] >= target
            return self.met

    until = Until()
    result = train(example, callbacks=[until], out=folder, changes=changes)
    return {"seconds": result["seconds"], "steps": result["steps"], "met": until.met}


def by_command(example: str, target: float, changes: list[str], folder: str) -> dict:
    from rlbuf_cli.app import main

    sys.argv[1:] = ["train", example, "--out", folder, "--json"]
    for change in (*changes, f"train.stop_at={target}"):
        sys.argv += ["--set", change]
    with tempfile.TemporaryFile("w+") as printed:
        stdout = os.dup(1)
        os.dup2(printed.fileno(), 1)
        with contextlib.suppress(SystemExit):
            main()
        os.dup2(stdout, 1)
        printed.seek(0)
        result = json.load(printed)
    return result | {"met": bool(result["stopped_early"])}


def main(example: str, seed: int, target: float, is_command: bool) -> dict:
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
        result = (by_command if is_command else by_function)(example, target, changes, folder)
    timing = {"training": result["seconds"] - checking, "checking": checking}
    return timing | {"steps": result["steps"], "met": result["met"]}


if __name__ == "__main__":
    example, seed, target, *options = sys.argv[1:]
    print(json.dumps(main(example, int(seed), float(target), "--command" in options)))
