import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.testing import assert_allclose, assert_array_equal

from rlbuf.agents.spaces.actions import Actions
from rlbuf.agents.spaces.observations import Observations
from rlbuf.agents.spaces.tree import space_from_json, space_to_json
from rlbuf.core.errors import SpaceError

SPACES = [
    spaces.Box(np.float32([0, -10]), np.float32([1, -2])),
    spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
    spaces.Box(-1, 1, (), np.float16),
    spaces.Box(-3, 3, (2,), np.int8),
    spaces.Box(0, 255, (3,), np.uint8),
    spaces.Box(0, 1, (2,), np.bool_),
    spaces.Discrete(4, start=-2),
    spaces.MultiDiscrete([[2, 3], [3, 4]], start=[[1, 0], [-1, 5]]),
    spaces.MultiBinary((2, 2)),
    spaces.Dict(
        z=spaces.Discrete(2), a=spaces.Tuple((spaces.Box(2, 3, (1,)), spaces.MultiBinary((2,))))
    ),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_any_code_decodes_to_an_action_in_the_space_and_back(space):
    actions, rng = Actions(space), np.random.default_rng(0)
    codes = actions.random(rng, 50)
    codes[:10, : actions.continuous] *= 100
    decoded = actions.decode(codes)
    for action in iterate(batch_space(space, 50), decoded):
        assert space.contains(np.asarray(action) if isinstance(space, spaces.Box) else action)
    assert_allclose(actions.encode(decoded)[10:], codes[10:], atol=0.005)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_space_survives_json(space):
    text = json.dumps(space_to_json(space), allow_nan=False)
    assert space_from_json(json.loads(text)) == space


def test_outputs_map_onto_an_asymmetric_box():
    codes = np.float32([[-1, -1], [0, 0], [1, 1]])
    assert Actions(SPACES[0]).decode(codes).tolist() == [[0, -10], [0.5, -6], [1, -2]]


def test_an_action_with_one_possible_value_encodes_finitely():
    actions = Actions(spaces.Box(np.float32([0, 2]), np.float32([1, 2])))
    assert actions.encode(np.float32([[1, 2]])).tolist() == [[1, 0]]


@pytest.mark.parametrize("high", [np.inf, np.finfo(np.float32).max])
def test_a_missing_bound_is_refused_with_the_way_to_give_one(high):
    with pytest.raises(SpaceError, match="action_bounds"):
        Actions(spaces.Box(0, high, (2,))).require_continuous("ddpg")


def test_observations_flatten_by_key_name_with_one_hots_from_the_start():
    parts = {"b": spaces.Discrete(3, start=5), "a": spaces.Box(0, 255, (2,), np.uint8)}
    obs = {"a": np.uint8([[0, 255], [51, 102]]), "b": np.array([7, 5])}
    for order in (list(parts.items()), list(parts.items())[::-1]):
        encoded = Observations(spaces.Dict(order)).encode(obs)
        assert_allclose(encoded, [[0, 1, 0, 0, 1], [0.2, 0.4, 1, 0, 0]], atol=1e-7)


def test_a_category_outside_its_space_is_named():
    with pytest.raises(SpaceError, match="the observation/0 is -1"):
        Observations(spaces.Tuple([spaces.Discrete(3)])).encode((np.array([-1]),))


@pytest.mark.parametrize(
    ("shape", "image"),
    [
        ((84, 80), (1, 84, 80)),
        ((4, 84, 80), (4, 84, 80)),
        ((32, 40, 3), (3, 32, 40)),
        ((4, 32, 40, 3), (12, 32, 40)),
        ((4, 3, 32, 40), (12, 32, 40)),
    ],
)
def test_images_are_found_in_any_layout_and_stay_bytes(shape, image):
    pixels = np.zeros((2, *shape), np.uint8)
    pixels[(0, *[1 if size == image[1] else 2 if size == image[2] else 0 for size in shape])] = 9
    vector, encoded = Observations(spaces.Box(0, 255, shape, np.uint8)).encode(pixels)
    assert (vector.shape, encoded.shape, encoded.dtype) == ((2, 0), (2, *image), np.uint8)
    assert encoded[0, 0, 1, 2] == 9


def test_normalisation_keeps_its_precision_far_from_zero_and_touches_only_listed_keys():
    box = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    observations = Observations(spaces.Dict(far=box, raw=box), normalize=["far"])
    values = 1e9 + np.random.default_rng(0).normal(size=(300, 1))
    for chunk in np.split(values, [1, 2, 100]):
        observations.absorb({"far": chunk, "raw": chunk})
    encoded = observations.encode({"far": values, "raw": np.full((300, 1), 1000.0)})
    assert_allclose(encoded[:, :1], (values - values.mean()) / values.std(), atol=1e-4)
    assert_array_equal(encoded[:, 1], 1000)


def test_normalising_an_unknown_key_lists_the_known():
    with pytest.raises(SpaceError, match="'speed'.*position"):
        Observations(spaces.Dict(position=spaces.Box(0, 1)), normalize=["speed"])


def test_a_space_of_no_fixed_size_is_refused_by_name():
    with pytest.raises(SpaceError, match="the observation/note is a Text"):
        Observations(spaces.Dict(note=spaces.Text(5)))
