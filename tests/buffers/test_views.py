import numpy as np
import pytest
from buffer_checks import add_episode, refused

from rlbuf.buffers import Buffer, FrameStack, Hindsight, Prioritized, Sequence


def test_a_sequence_is_padded_with_zeros_past_its_episode():
    buffer = Buffer(8, gamma=0.5, view=Sequence(3))
    add_episode(buffer, [1, 2, 3, 4], "terminated", start=10)
    add_episode(buffer, [100], start=100)
    batch = buffer.get([0, 2])
    assert batch.ids.tolist() == [0, 2]
    assert batch.obs.tolist() == [[10, 11, 12], [12, 13, 0]]
    assert batch.reward.tolist() == [[1, 2, 3], [3, 4, 0]]
    assert batch.discount.tolist() == [[0.5, 0.5, 0.5], [0.5, 0, 0]]
    assert batch.extras["mask"].tolist() == [[True, True, True], [True, True, False]]


def test_a_sequence_has_the_priority_of_its_first_row():
    buffer = add_episode(Buffer(8, Prioritized(beta=1, eps=0), view=Sequence(2)), [0, 0, 0])
    buffer.update([0, 1, 2], [0, 1, 0])
    assert buffer.sample(2).obs.tolist() == [[1, 2], [1, 2]]


def test_the_mask_of_a_sequence_hides_no_field_of_the_users():
    buffer = Buffer(8, view=Sequence(2))
    with refused(buffer, "extras/mask"):
        buffer.add(0.0, 0, 0, 1.0, extras={"mask": 1})
    add_episode(buffer, [0])
    with refused(buffer, "extras/mask"):
        buffer.annotate(mask=[1])


def test_stacks_repeat_the_first_frame_and_never_reach_into_another_episode():
    buffer = add_episode(Buffer(8, view=FrameStack(3)), [0, 0, 0], "truncated", start=1)
    batch = add_episode(buffer, [0], start=100).get(range(4))
    assert batch.obs.tolist() == [[1, 1, 1], [1, 1, 2], [1, 2, 3], [100, 100, 100]]
    assert batch.next_obs.tolist() == [[1, 1, 2], [1, 2, 3], [2, 3, 4], [100, 100, 101]]


def test_the_oldest_row_keeps_frames_whose_own_rows_are_gone():
    buffer = add_episode(Buffer(2, view=FrameStack(4)), [0] * 10)
    assert buffer.get([8]).obs.tolist() == [[5, 6, 7, 8]]


@pytest.mark.parametrize("view", [None, FrameStack(4)])
def test_a_large_observation_takes_its_room_once(view, tmp_path):
    buffer = Buffer(500, view=view)
    for episode in range(12):
        frames = np.full((101, 84, 84), np.arange(101)[:, None, None] + episode, np.uint8)
        ends = np.arange(100) == 99
        buffer.extend(frames[:-1], np.zeros(100, int), 0, frames[1:], ends, stream=0)
    buffer.save(tmp_path / "buffer.npz")
    assert max(buffer.nbytes, (tmp_path / "buffer.npz").stat().st_size) < 500 * 84 * 84 * 1.05


@pytest.mark.parametrize("storage", ["memory", "memmap"])
def test_large_observations_that_never_chain_are_all_kept(storage, tmp_path):
    buffer = Buffer(300, storage=storage, directory=tmp_path)
    for start in range(0, 800, 2):
        add_episode(buffer, [0], start=start, shape=(8000,))
    batch = buffer.get(buffer.ids)
    assert (np.arange(200, 800, 2) == batch.obs.T).all()
    assert (batch.next_obs == batch.obs + 1).all()


def reached(achieved, desired, info):
    return (achieved == desired).all(axis=-1)


def sparse_reward(achieved, desired, info):
    return reached(achieved, desired, info) - 1.0


def walk(n_step=1, pixels=1, **settings):
    """Two streams walk 0 to 4 and 100 to 104, interleaved. Neither reaches its goal of 999."""
    view = Hindsight(**{"ratio": 1, "compute_reward": sparse_reward} | settings)
    buffer = Buffer(16, n_step=n_step, gamma=0.5, seed=0, view=view)

    def at(place):
        return {"achieved_goal": [place], "desired_goal": [999], "image": np.full(pixels, place)}

    for step in range(4):
        for start in (0, 100):
            here = start + step
            buffer.add(at(here), 0, -1, at(here + 1), truncated=step == 3, stream=start)
    buffer.add(at(50), 0, -1, at(51), stream=0)
    return buffer


def outcomes(buffer):
    """Every distinct (place, goal, reward, discount, next place) drawn from the first episode."""
    batch = buffer.sample(3000)
    goals = batch.obs["desired_goal"][:, 0]
    assert (goals == batch.next_obs["desired_goal"][:, 0]).all()
    assert (batch.next_obs["image"][:, 0] == batch.next_obs["achieved_goal"][:, 0]).all()
    assert (batch.terminated == (batch.discount == 0)).all()
    here, there = (obs["achieved_goal"][:, 0] for obs in (batch.obs, batch.next_obs))
    rows = np.stack([here, goals, batch.reward, batch.discount, there], axis=1)
    return set(map(tuple, rows[here < 4].tolist()))


@pytest.mark.parametrize("pixels", [1, 200])
def test_final_takes_the_goal_that_the_episode_ended_at(pixels):
    assert outcomes(walk(pixels=pixels, strategy="final")) == {
        (0, 4, -1, 0.5, 1), (1, 4, -1, 0.5, 2), (2, 4, -1, 0.5, 3), (3, 4, 0, 0.5, 4),
    }  # fmt: skip


def test_future_takes_each_later_goal_of_the_episode_equally_often():
    assert outcomes(walk()) == {
        (place, goal, 0 if goal == place + 1 else -1, 0.5, place + 1)
        for place in range(4)
        for goal in range(place + 1, 5)
    }
    batch = walk().sample(40_000)
    goals = batch.obs["desired_goal"][batch.ids == 0, 0]
    assert np.bincount(goals)[1:] / len(goals) == pytest.approx([0.25] * 4, abs=0.03)


def test_an_n_step_return_is_paid_again_under_the_new_goal():
    assert outcomes(walk(n_step=3, strategy="final")) == {
        (0, 4, -1.75, 0.125, 3), (1, 4, -1.5, 0.125, 4), (2, 4, -1, 0.25, 4), (3, 4, 0, 0.5, 4),
    }  # fmt: skip


def test_reaching_the_new_goal_can_end_the_window_early():
    found = outcomes(walk(n_step=3, compute_terminated=reached))
    assert {row for row in found if row[0] == 0} == {
        (0, 1, 0, 0, 1), (0, 2, -1, 0, 2), (0, 3, -1.5, 0, 3), (0, 4, -1.75, 0.125, 3),
    }  # fmt: skip


def test_an_env_that_never_terminates_may_say_so_once_for_all_rows():
    assert outcomes(walk(compute_terminated=lambda *_: False)) == outcomes(walk())


def test_only_the_stated_share_is_relabelled_and_stored_rows_keep_their_goals():
    buffer = walk(ratio=0.8)
    assert (buffer.sample(10_000).obs["desired_goal"] != 999).mean() == pytest.approx(0.8, abs=0.02)
    assert (buffer.get(buffer.ids).obs["desired_goal"] == 999).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"compute_reward": None}, "compute_reward"),
        ({"compute_reward": lambda a, d, _: -np.linalg.norm(a - d)}, "compute_reward.*each"),
        ({"compute_reward": lambda a, d, _: np.full(len(a), np.nan)}, "reward.*finite"),
        ({"compute_terminated": lambda a, d, _: np.zeros(3, bool)}, "compute_terminated"),
    ],
)
def test_goal_functions_that_cannot_score_a_batch_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        walk(**settings).sample(32)


@pytest.mark.parametrize(
    "obs", [[0.0], {"achieved_goal": [0.0]}, {"achieved_goal": [0.0], "desired_goal": [0]}]
)
def test_hindsight_refuses_observations_without_matching_goals(obs):
    buffer = Buffer(4, view="hindsight")
    with refused(buffer, "obs/desired_goal"):
        buffer.add(obs, 0, 0, obs)


def test_a_compute_terminated_that_knows_one_goal_at_a_time_is_asked_row_by_row():
    view = Hindsight(
        compute_reward=lambda achieved, desired, info: np.zeros(len(achieved)),
        compute_terminated=lambda achieved, desired, info: np.linalg.norm(achieved - desired) < 0.5,
    )
    _, ended = view.outcomes(np.array([[0.0], [1.0]]), np.array([[0.0], [3.0]]))
    assert ended.tolist() == [True, False]


def test_room_for_episodes_last_frames_is_made_without_copying_the_others():
    buffer, frames = Buffer(100_000, view=FrameStack(2)), np.arange(100_000)
    buffer.add(0, 0, 0.0, 0, truncated=True)
    block = buffer._store.pool.block
    address, entries = block.array.ctypes.data, len(block.array)
    buffer.extend(frames, frames, 0.0, frames + 1, truncated=frames % 5 == 4, stream=0)
    assert len(block.array) > entries and block.array.ctypes.data == address
