"""Whether masks and memory learn: medians over seeds of the last policy's mean return.

    python benchmarks/masks_and_memory.py [ROW...] [--seeds 0 1 2 3 4]

Settings are tuned on other seeds (100 and up). The peer's row needs sb3-contrib.
"""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import gymnasium as gym
from runs import EPISODES

from rlbuf.envs.collect.episodes import Purpose, episode_seed
from rlbuf.training import train
from rlbuf.training.spec.source import SpecSource

SPECS = Path(__file__).with_name("hidden_state.yaml")
TARGETS = {
    "recall-ppo": 0.95,
    "cartpole-ppo-memory": 475,
    "cartpole-dqn-memory": 475,
    "pendulum-ppo-memory": -250,
    "pendulum-sac-memory": -250,
}
WITHOUT = ("cartpole-ppo-without", "cartpole-dqn-without")
KNAPSACK, FLAT, PEER = "knapsack-ppo", "knapsack-flat", "knapsack-peer"


def ours(row: str, seed: int) -> float:
    changes = [f"seed={seed}", f"eval.episodes={EPISODES}", "eval.every=0"]
    changes += ["agent.memory=null"] * (row in WITHOUT)
    spec, name = SPECS, row.replace("without", "memory")
    if row in (KNAPSACK, FLAT):  # the second has the network that the peer has
        spec, name = KNAPSACK, None
        changes += ["agent.encoder=mlp"] * (row == FLAT)
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        return train(spec, name=name, changes=changes, out=out)["eval"]["mean_return"]


def peer(row: str, seed: int) -> float:
    """MaskablePPO with the example's steps and settings, its own network, and the same episodes."""
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.env_util import make_vec_env

    get = SpecSource.open(KNAPSACK, None).get
    agent, env = get("agent"), gym.make(get("env", "id"))
    model = MaskablePPO(
        "MultiInputPolicy", make_vec_env(lambda: gym.make(env.spec), get("env", "num_envs"), seed),
        lambda left: agent["lr"] * left, agent["rollout_steps"], agent["batch_size"],
        agent["epochs"], agent["gamma"], agent["gae_lambda"], seed=seed, device="cpu",
    ).learn(get("train", "steps"))  # fmt: skip
    total = 0.0
    for episode in range(EPISODES):
        obs, is_over = env.reset(seed=episode_seed(seed, Purpose.TEST, 0, episode))[0], False
        while not is_over:
            mask = env.unwrapped.action_masks()
            action = model.predict(obs, action_masks=mask, deterministic=True)[0]
            obs, reward, is_over, _, _ = env.step(action)
            total += reward
    return total / EPISODES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*TARGETS, *WITHOUT, KNAPSACK, FLAT, PEER])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    options, medians = parser.parse_args(), {}
    for row in options.rows:
        started = time.process_time()
        scores = [(peer if row == PEER else ours)(row, seed) for seed in options.seeds]
        medians[row], seconds = statistics.median(scores), time.process_time() - started
        listed = ", ".join(f"{score:.3g}" for score in scores)
        print(
            f"| `{row}` | {medians[row]:.3g} | {listed} | {seconds / len(scores):.0f} s |",
            flush=True,
        )
    floors = TARGETS | ({FLAT: medians[PEER]} if PEER in medians else {})
    return any(medians[row] < floor for row, floor in floors.items() if row in medians)


if __name__ == "__main__":
    sys.exit(main())
