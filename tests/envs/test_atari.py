import subprocess
import sys

import ale_py
import gymnasium as gym

from rlbuf.envs.factory import EnvFactory


def episode(env, seed):
    env.action_space.seed(seed)
    screens = [env.reset(seed=seed)[0]]
    screens += [env.step(env.action_space.sample())[0] for _ in range(60)]
    return [screen.tobytes() for screen in screens]


def test_seeded_episodes_are_ales_own_and_the_rom_is_not_loaded_for_each(monkeypatch):
    expected = [episode(gym.make("ALE/Breakout-v5"), seed) for seed in (3, 4)]
    env = EnvFactory("ALE/Breakout-v5").make()
    for seed in (1, 2):
        episode(env, seed)
    monkeypatch.setattr(ale_py.env.roms, "get_rom_path", None)
    assert [episode(env, seed) for seed in (3, 4)] == expected


def test_the_commands_quick_exit_is_not_reported_as_a_leak():
    code = "import ale_py, rlbuf.training.run.process as s; s.spare_the_collector()"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr
