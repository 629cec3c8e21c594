import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from workplace import write

from rlbuf.core.errors import EnvError
from rlbuf.envs.factory import EnvFactory, resolve_id


def test_an_id_without_a_version_takes_the_newest():
    for version in (2, 10):
        gym.register(f"Mine-v{version}", toy_envs.Drift)
    assert (resolve_id("Mine"), resolve_id("Mine-v2")) == ("Mine-v10", "Mine-v2")


def test_arguments_take_the_type_that_their_parameter_expects():
    seen = {}

    def make(slippery=True, size=1, shape=(1, 1), country="", items=None):
        items.append("changed")
        seen.update(slippery=slippery, size=size, shape=shape, country=country)
        return toy_envs.Drift()

    gym.register("Mine-v0", make)
    kwargs = {"slippery": "no", "size": 1e3, "shape": [2, 3], "country": "no", "items": []}
    EnvFactory("Mine-v0", kwargs).make()
    assert seen == {"slippery": False, "size": 1000, "shape": (2, 3), "country": "no"}
    assert type(seen["size"]) is int and kwargs["items"] == []


def test_a_list_reaches_a_wrapper_as_the_tuple_that_it_asks_for():
    recipe = EnvFactory("toy/Drift-v0", wrappers=[{"kind": "ReshapeObservation", "shape": [2, 1]}])
    assert recipe.make().observation_space.shape == (2, 1)


def test_wrappers_apply_innermost_first():
    mine = write(
        "mine.py",
        """
        import gymnasium
        def Scale(env, by):
            return gymnasium.wrappers.TransformReward(env, lambda reward: by * reward)
        """,
    )
    scale = {"kind": f"{mine.absolute()}:Scale", "by": 10}
    clip = {"kind": "clip_reward", "max_reward": 2}
    for wrappers, reward in (([scale, clip], 2), ([clip, scale], 10)):
        env = EnvFactory("toy/Counting-v0", wrappers=wrappers).make()
        env.reset()
        assert env.step(np.zeros(1))[1] == reward


@pytest.mark.parametrize(
    ("action", "bounds", "low", "high"),
    [
        ("unbounded", [-2, 3], [-2, -2], [3, 3]),
        ("unbounded", [[0, -10], [1, -2]], [0, -10], [1, -2]),
        ("box", [-5, 0.5], [-1, -1], [0.5, 0.5]),
    ],
)
def test_action_bounds_only_narrow_the_box(action, bounds, low, high):
    space = (
        EnvFactory("toy/Spaces-v0", {"action": action}, action_bounds=bounds).make().action_space
    )
    assert (space.low.tolist(), space.high.tolist()) == (low, high)


@pytest.mark.parametrize(
    ("action", "bounds", "message"),
    [
        ("choice", [0, 1], "only a Box"),
        ("box", [1, -1], "no actions"),
        ("box", [[0] * 3, 1], "shaped"),
    ],
)
def test_action_bounds_that_cannot_apply_are_refused(action, bounds, message):
    with pytest.raises(EnvError, match=message):
        EnvFactory("toy/Spaces-v0", {"action": action}, action_bounds=bounds).make()


@pytest.mark.parametrize(
    ("env", "kwargs", "blamed"),
    [
        ("BitFlip", {"bits": 0}, "bits"),
        ("TaskMarket", {"tasks": 5, "rivals": [{"cost": 2}]}, "rivals"),
        ("TaskMarket", {"tasks": 5, "learners": [{"price": 1}]}, "learners"),
    ],
)
def test_our_envs_errors_carry_the_argument_at_fault(env, kwargs, blamed):
    with pytest.raises(EnvError) as refused:
        EnvFactory(f"rlbuf/{env}-v0", kwargs).make()
    assert refused.value.key == ("kwargs", blamed)
