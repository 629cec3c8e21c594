import contextlib
import random

import numpy as np
import pytest
import toy_envs
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from rlbuf.core.errors import EnvError
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.collect.group import Group
from rlbuf.envs.factory import EnvFactory


def first_step(name, workers=0, **kwargs):
    recipe = EnvFactory(f"toy/{name}-v0", kwargs, imports=[toy_envs.__file__])
    with contextlib.closing(start_group(recipe, 1, workers)) as group:
        group.reset([0], [0])
        return group.step([0], np.zeros((1, 2), np.float32))


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("raises", 0, r"raised in step: RuntimeError: .*boom.*toy_envs.py:\d+"),
        ("raises", 1, r"raised in step: RuntimeError: .*boom.*toy_envs.py:\d+"),
        ("dies", 1, "subprocess .* exit code 7"),
        ("nan_obs", 0, r"non-finite value \(nan\) in the observation"),
        ("nan_reward", 0, "non-finite reward nan"),
        ("two_rewards", 0, "reward must be one number"),
        ("wrong_shape", 0, r"shape \(5,\), but \(2,\)"),
        ("old_api", 0, "must return .*terminated, truncated"),
    ],
)
def test_a_misbehaving_env_is_named_with_what_it_did(fault, workers, message):
    with pytest.raises(EnvError, match=message) as caught:
        first_step("Faulty", workers, fault=fault)
    assert "toy/Faulty-v0" in str(caught.value)


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Discrete(3), 1.5, r"cannot hold the float64 value 1.5$"),
        (spaces.Box(0, 255, (1,), np.uint8), np.array([300]), r"value 300$"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": 0}, "has no part 'a'"),
        (spaces.Box(0, 1, (1,)), None, "numbers|missing"),
    ],
)
def test_an_observation_is_never_silently_altered_to_fit_its_space(space, value, message):
    recipe = EnvFactory(
        "Odd", function=lambda: TransformObservation(toy_envs.Drift(), lambda _: value, space)
    )
    with pytest.raises(EnvError, match=message):
        Group(recipe, 1).reset([0], [0])


def test_what_an_env_prints_in_a_worker_goes_to_stderr(capfd):
    first_step("Faulty", workers=1, fault="prints")
    out, err = capfd.readouterr()
    assert not out and "chatter from Python" in err and "chatter from C" in err


def test_an_env_that_fails_to_close_only_warns():
    with pytest.warns(UserWarning, match="raised in close: RuntimeError: stuck"):
        first_step("Faulty", fault="close")


def test_an_env_that_draws_from_the_global_generators_repeats_in_a_worker():
    def observe():
        random.seed(1)
        np.random.seed(1)  # noqa: NPY002
        return first_step("Unseeded", workers=1).obs.tolist()

    assert observe() == observe()
