"""That speed costs no score: final returns beside Stable-Baselines3's, with the same settings.

    python benchmarks/scores.py [TASK...]

Both sides play the same 100 test episodes. The last two tasks need gymnasium[box2d,mujoco].
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import runs

LANDER = "agent={rollout_steps: 1024, gae_lambda: 0.98, gamma: 0.999, epochs: 4, entropy: 0.01, "
LANDER += "batch_size: 64, lr: 3e-4, lr_final: null, clip_final: null, scale_rewards: false}"
CHEETAH = "agent={hidden: [256, 256], lr: 3e-4, gamma: 0.99, tau: 0.005}"

# By their names in peer.py: our example, the changes that give it those settings, and the seeds.
TASKS = {
    "cartpole-ppo": ("cartpole-ppo", ["agent.scale_rewards=false"], range(5)),
    "small-pendulum-sac": ("pendulum-sac", runs.SWING, range(5)),
    "lunarlander-ppo": (
        "cartpole-ppo", ["env={id: LunarLander-v3, num_envs: 16}", LANDER, "train.steps=1e6"], [0],
    ),
    "halfcheetah-sac": (
        "pendulum-sac",
        ["env=HalfCheetah-v5", CHEETAH, "train={steps: 60_000, warmup_steps: 10_000}"], [0],
    ),
}  # fmt: skip


def ours(task: str, seed: int) -> float:
    example, changes, _ = TASKS[task]
    with tempfile.TemporaryDirectory() as folder:
        changes = [*runs.plain(example), *changes, "env.normalize=false"]  # as the peer
        return runs.train(example, seed, Path(folder), changes)["eval"]["mean_return"]


def theirs(task: str, seed: int) -> float:
    command = [sys.executable, Path(__file__).with_name("peer.py"), task, str(seed)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])["score"]


if __name__ == "__main__":
    print("| Task | rlbuf | Stable-Baselines3 |\n|---|---|---|")
    for task in sys.argv[1:] or TASKS:
        sides = ([f"{side(task, seed):.0f}" for seed in TASKS[task][2]] for side in (ours, theirs))
        print(f"| {task} | {' | '.join(map(', '.join, sides))} |", flush=True)
