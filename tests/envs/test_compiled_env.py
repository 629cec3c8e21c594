import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from command_line import metrics, rlbuf, sets
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env
from workplace import workplace, write  # noqa: F401

from rlbuf.core.errors import EnvError
from rlbuf.envs import CompiledEnv
from rlbuf.envs.collect.compiled_group import CompiledGroup
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.collect.episodes import Purpose, episode_seed
from rlbuf.envs.compiled.seeds import next_seeds
from rlbuf.envs.factory import EnvFactory

WALK = """
    import numpy as np
    from gymnasium.spaces import Box, Discrete
    from rlbuf.envs import CompiledEnv
    import pay

    def step(state, action, info, length):
        state[0] += 1
        info["place"], info["success"] = state[0], state[0] == 2
        return {reward}, state[0] >= length

    def make(length=3):
        return CompiledEnv(
            lambda: 0, step, lambda state: {seen}, parameters={{"length": length}},
            observation_space=Box(0, np.inf, (1,)), action_space=Discrete(2),
            info=["place", "success"],
        )
"""


def walk(*changes, reward="pay.paid(action)", seen="state", rate=2):
    write("pay.py", f"RATE = {rate}\n\ndef paid(action):\n    return RATE\n")
    write("walk.py", WALK.format(reward=reward, seen=seen))
    spec = "env: {entry_point: walk.py:make}\nagent: {kind: ppo, rollout_steps: 64, hidden: [4]}"
    write("spec.yaml", f"{spec}\ntrain: {{steps: 128}}\neval: {{episodes: 2}}")
    return "train", "spec.yaml", "--out", "run", "--overwrite", "--json", *sets(*changes)


def made(step, start=lambda: np.zeros(3), observe=lambda state: state, **options):
    spaces = {"observation_space": Box(-9, 9, (3,)), "action_space": Discrete(2)}
    return CompiledEnv(start, step, observe, **spaces | options)


def stepped(env):
    env.reset(seed=0)
    return env.step(1)


def test_it_is_a_gymnasium_env_with_its_own_randomness_mask_and_limit():
    def step(state, action, rng, sizes):
        state[action] += sizes[action] * rng.random()
        return 1, False

    env = made(step, parameters={"sizes": [1, 2]}, max_steps=1, mask=lambda state: state[:2] == 0)
    obs, reward, terminated, truncated, info = stepped(env)
    assert obs.tolist() == pytest.approx([0, 2 * np.random.default_rng(0).random(), 0])
    assert (reward, terminated, truncated, info["action_mask"].tolist()) == (1, False, True, [1, 0])
    check_env(made(step, parameters={"sizes": [1, 2]}), skip_render_check=True)


def helper(values, at):
    return values[at]


@pytest.mark.parametrize(
    "step",
    [
        lambda state, action: (state[action + 2], False),
        lambda state, action: (helper(state, -(10**9) * action), False),
    ],
)
def test_a_bad_index_is_an_error(step):
    with pytest.raises(IndexError):
        stepped(made(step))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda state: (os.getpid(), False), "cannot compile"),
        (lambda state: (np.take_along_axis(state, np.array([9]), 0)[0], False), "checks no index"),
        (lambda state: (state := state + 1, False), "changes nothing"),
        (lambda state: (state.flat[5], False), "checks no index"),
        (lambda state: (np.random.random(), False), "follows no seed"),  # noqa: NPY002
    ],
)
def test_what_cannot_be_compiled_safely_is_refused_by_its_line(step, cause):
    with pytest.raises(EnvError, match=f"line {step.__code__.co_firstlineno}") as caught:
        stepped(made(step))
    assert cause in str(caught.value)


def test_swapped_results_and_a_value_beyond_its_type_are_errors():
    with pytest.raises(EnvError, match="reward, terminated"):
        stepped(made(lambda: (False, -3.0)))
    with pytest.raises(ValueError, match="cannot hold"):
        stepped(
            made(lambda: (0, False), observe=lambda: 300, observation_space=Box(0, 255, (1,), "B"))
        )


def paying(gain):
    return made(lambda gain: (np.clip(gain, 0, 9), False), parameters={"gain": gain})


def test_envs_keep_their_own_parameters_and_those_keep_their_types():
    for gains in [1, 2], [2.5, 2.5], [3, 3]:
        group = start_group(EnvFactory("own", function=map(paying, gains).__next__), 2, 0)
        group.reset([0, 1], [0, 0])
        assert group.step([0, 1], np.zeros(2, int)).reward.tolist() == gains
        assert (type(group) is CompiledGroup) == (gains[0] == gains[1])


def test_an_unknown_argument_and_a_bad_action_are_named():
    with pytest.raises(EnvError, match="takes 'mass'"):
        stepped(made(lambda state, mass: (mass, False)))
    (env := made(lambda: (0, False))).reset()
    with pytest.raises(ValueError, match=r"Discrete\(2\)"):
        env.step(2)


@pytest.mark.parametrize("seed", [0, 7, 2**40 + 3])
def test_episodes_get_the_seeds_that_they_do_in_python(seed):
    keys = np.array([[seed & 0xFFFFFFFF, seed >> 32, 0, 0, Purpose.TRAIN, 5, 8]])
    next_seeds(np.ones(1, bool), keys, seeds := np.zeros(1, np.int64))
    assert seeds[0] == episode_seed(seed, Purpose.TRAIN, 5, 9)


def test_figures_are_logged_as_those_of_a_python_env_are(workplace):  # noqa: F811
    lines = []
    for wrappers in "[]", "[RecordEpisodeStatistics]":
        keys = "log.info=[place, 'sum(place)', 'mean(place)']"
        result = rlbuf(*walk(keys, f"env.wrappers={wrappers}")).json()["eval"]
        assert result["info"] == {"place": 3, "sum(place)": 6, "mean(place)": 2}
        assert (result["mean_return"], result["success_rate"]) == (6, 1)
        lines.append(metrics())
    assert lines[0] == lines[1]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ({"reward": "state[int(state[0] > 90)]"}, "in step: IndexError"),
        ({"reward": "1 / (90 - state[0])"}, "non-finite reward inf"),
        ({"seen": "np.sqrt(90 - state[0])"}, "non-finite value (nan)"),
        ({"seen": "np.ones(1 + (state[0] > 90))"}, "must return 1"),
    ],
)
def test_a_fault_inside_a_stretch_names_its_cause_and_step(code, cause, workplace):  # noqa: F811
    error = rlbuf(*walk("env.kwargs.length=999", **code)).error(1)
    assert cause in error and ("step 90" in error or "step 89" in error)


@pytest.mark.slow
def test_an_edit_to_a_constant_in_another_file_is_compiled_again(workplace):  # noqa: F811
    for rate in 2, 30:
        command = [sys.executable, "-m", "rlbuf_cli", *walk(rate=rate)]
        assert f'"mean_return": {3 * rate}.0' in subprocess.check_output(command, text=True)


@pytest.mark.slow
def test_a_signal_stops_a_stretch_that_would_not_end(workplace):  # noqa: F811
    def interrupt():
        while not os.path.exists("run/checkpoint"):
            time.sleep(0.05)
        time.sleep(1)
        signal.raise_signal(signal.SIGTERM)

    endless = "train.steps=1e12", "log.every=1e12", "env.kwargs.length=1e12"
    threading.Thread(target=interrupt, daemon=True).start()
    assert rlbuf(*walk(*endless)).status == 128 + signal.SIGTERM
