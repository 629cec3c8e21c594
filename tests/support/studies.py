"""A user's project with an env of its own, for comparisons, sweeps and clusters."""

import contextlib

from workplace import write

from rlbuf.training.cluster.footprint import Footprint
from rlbuf.training.studies import variants, work

ENV = """
    import os, signal, time
    from pathlib import Path

    import gymnasium as gym
    import numpy as np

    from helper import PAY


    class Walk(gym.Env):
        observation_space, action_space = gym.spaces.Box(-99, 99, (1,)), gym.spaces.Box(-1, 1, (1,))

        def __init__(self, bonus=0.0, fails=False, trap=None, sleep=0):
            self.bonus = bonus + float((Path(__file__).parent / "bonus.txt").read_text())
            self.fails, self.trap, self.sleep, self.steps = fails, trap, sleep, 0

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.place = self.np_random.normal(size=1).astype(np.float32)
            return self.place, {}

        def step(self, action):
            self.steps += 1
            time.sleep(self.sleep)
            if self.fails and self.steps > 30:
                raise RuntimeError("[red]boom")
            if self.trap and self.steps == 45 and os.path.exists(self.trap + ".armed"):
                os.rename(self.trap + ".armed", self.trap + ".sprung")
                os.kill(os.getppid(), signal.SIGKILL)  # the test's own worker, or its command
                time.sleep(0.5)
            self.place = self.place + action
            return self.place, self.bonus - PAY * abs(self.place[0]), False, False, {}


    gym.register("MineWalk-v0", Walk, max_episode_steps=7)
"""
SPEC = """
    name: walk
    env: {id: MineWalk-v0, import: walk.py}
    agent: {kind: ddpg, hidden: [8], batch_size: 8}
    buffer: {capacity: 1000}
    train: {steps: 100, warmup_steps: 20, checkpoint_every: 10, device: cpu}
    eval: {episodes: 2}
"""


def project(more=""):
    write("walk.py", ENV)
    write("helper.py", "PAY = 1\n")
    write("bonus.txt", "0")
    return write("walk.yaml", SPEC + more)


def check_here(monkeypatch):
    """From now on a study checks its specs in this process, which has imported torch already."""

    def resolved(checker, source, label):
        with contextlib.closing(Footprint()) as footprint:
            return work.checked(source, footprint, checker._rehearses)

    monkeypatch.setattr(variants.Checker, "_resolved", resolved)
