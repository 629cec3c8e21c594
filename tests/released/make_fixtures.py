"""Write the fixtures of a new format version: python tests/released/make_fixtures.py FOLDER

Those of a released version are never made again.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

from rlbuf.buffers import Buffer
from rlbuf.training import Worker, load_policy, train

SMALL = {"hidden": [4], "batch_size": 4}
RUNS = {
    "ddpg": {"env": "Pendulum-v1", "buffer": {"sampler": "pser", "n_step": 2}},
    "td3": {"env": "Pendulum-v1", "buffer": {"sampler": "rank"}},
    "sac": {"env": "Pendulum-v1", "buffer": {"sampler": "top_k"}},
    "dqn": {"env": "CartPole-v1", "buffer": {"sampler": "lap", "view": "frame_stack"}},
    "ppo": {"env": "CartPole-v1"},
}


def main(folder: Path) -> None:
    folder.mkdir()
    expected = {}
    for kind, own in RUNS.items():
        spec = own | {"env": {"id": own["env"], "normalize": True}, "agent": SMALL | {"kind": kind}}
        spec |= {"train": {"steps": 40}, "eval": {"episodes": 1, "every": 20}}
        if kind == "ppo":
            spec["agent"] |= {"rollout_steps": 8, "epochs": 1}
        else:
            spec["train"]["warmup_steps"] = 10
            spec["buffer"]["capacity"] = 16
        train(spec, out=folder / kind, stop_after=27)
        buffer, policy = Buffer.load(folder / kind / "buffer.npz"), load_policy(folder / kind)
        steps = buffer.steps()
        expected[kind] = {
            "obs": steps.obs.tolist(),
            "actions": [np.ravel(policy(obs)).tolist() for obs in steps.obs],
            "probabilities": buffer.probabilities().tolist(),
            "draw": buffer.sample(8).ids.tolist(),
        }

    data = {"path": "synthetic", "embedding_size": 2, "frame_size": 2, "cache": False}
    train(
        {"data": data, "agent": SMALL | {"kind": "bc"}, "train": {"updates": 2}}, out=folder / "log"
    )
    (folder / "log/best").rename(folder / "recommender")
    shutil.rmtree(folder / "log")

    worker = Worker(1, batch_size=4, hidden=[4])
    for task in np.linspace(0, 1, 8)[:, None]:
        worker.report(task, worker.demand(task), 1.0)
    worker.save(folder / "worker")
    expected["worker"] = worker.demand([0.5], explore=False)
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
