"""That each piece of advice helps: a run that lacks it, and the same run with it.

    python benchmarks/remedies.py

Scores are means over seeds 0 to 2. It fails unless each remedy has a case, and gains a tenth in it.
"""

import statistics
import sys
import tempfile
import warnings

from own_envs import __file__ as own_envs

from rlbuf.training import train
from rlbuf.training.saved.remedies import REMEDIES

POLE, CAR = "rlbuf/CartPole-v1", "rlbuf/MountainCar-v0"
HILL, SHORT = "rlbuf/MountainCarContinuous-v0", "train.steps=50000"
IN_UNITS = f"{own_envs}:in_units"
CASES = [  # the remedy, the env, and the settings that lack it
    ("agent.novelty=0.1", CAR, "agent.novelty=0", "train.steps=150000"),
    ("train.warmup_hold=100", HILL, "train={steps: 20000, warmup_hold: 1}"),
    ("train.warmup_steps=20000", HILL, "train={steps: 35000, warmup_steps: 200}"),
    ("agent.lr=0.001", POLE, "agent.lr=1e-7", SHORT),
    ("agent.lr=0.001", POLE, "agent.lr=1", SHORT),
    ("agent.gamma=0.99", POLE, "agent.gamma=0", SHORT),
    ("train.steps=80000", "rlbuf/Pendulum-v1", "agent=ppo", "train.steps=20000"),
    ("agent.entropy=0.01", "FrozenLake-v1", "agent={entropy: 0}", "train.steps=150000",
     "eval.episodes=300"),
    ("agent.scale_rewards=true", IN_UNITS, "env.kwargs={id: Pendulum-v1, pay: 1e-6}",
     "agent.scale_rewards=false", "train.steps=16000"),
    ("env.normalize=true", IN_UNITS, "env.kwargs={id: CartPole-v1, shift: 1000}",
     "env.normalize=false", SHORT),
]  # fmt: skip


def score(env: str, *changes: str) -> float:
    scores = []
    for seed in range(3):
        with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
            scores.append(train(env, changes=[*changes, f"seed={seed}"], out=out)["eval"])
    return statistics.fmean(own["mean_return"] for own in scores)


if __name__ == "__main__":
    unproven = {own.setting for listed in REMEDIES.values() for own in listed}
    unproven -= {remedy.partition("=")[0] for remedy, *_ in CASES}
    print("| Remedy | Case | Without | With |\n|---|---|---|---|")
    for remedy, *case in CASES:
        before, after = score(*case), score(*case, remedy)
        print(f"| {remedy} | {' '.join(case)} | {before:.3g} | {after:.3g} |", flush=True)
        unproven |= {remedy} if after - before < 0.1 * abs(before) else set()
    sys.exit(f"Not shown to help: {sorted(unproven)}" if unproven else 0)
