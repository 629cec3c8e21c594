import numpy as np
import pytest
from buffer_checks import add_episode

from rlbuf.buffers import Buffer, FrameStack, Sequence


@pytest.mark.parametrize(
    ("terminated", "truncated", "target"),
    [(False, True, 5.5), (True, False, 1), (True, True, 1), (False, False, 5.5)],
)
def test_only_termination_stops_bootstrapping(terminated, truncated, target):
    buffer = Buffer(4, gamma=0.9)
    buffer.add(0.0, 0, 1, 1.0, terminated=terminated, truncated=truncated)
    batch = buffer.sample(1)
    assert batch.reward + batch.discount * 5 == pytest.approx([target])


@pytest.mark.parametrize("earlier_rows", [0, 13])
@pytest.mark.parametrize(("shape", "view"), [((), None), ((400,), None), ((), FrameStack(1))])
def test_the_final_observation_survives_the_reset(earlier_rows, shape, view):
    buffer = Buffer(4, view=view)
    add_episode(buffer, [0] * earlier_rows, "terminated", start=500, shape=shape)
    add_episode(buffer, [0, 0], "truncated", shape=shape)
    add_episode(buffer, [0], "terminated", start=100, shape=shape)
    assert buffer.ids.stop == earlier_rows + 3
    batch = buffer.get(buffer.ids[-3:])
    assert batch.obs.reshape(3, -1)[:, -1].tolist() == [0, 1, 100]
    assert batch.next_obs.reshape(3, -1)[:, -1].tolist() == [1, 2, 101]


@pytest.mark.parametrize(("end", "discount"), [("truncated", 0.25), ("terminated", 0)])
def test_an_n_step_window_stops_at_the_end_of_its_episode(end, discount):
    buffer = Buffer(8, n_step=3, gamma=0.5)
    add_episode(buffer, [1, 2], end)
    add_episode(buffer, [100], start=100)
    batch = buffer.get([0])
    assert (batch.reward[0], batch.next_obs[0], batch.discount[0]) == (2, 2, discount)
    assert getattr(batch, end)[0]


def test_the_newest_rows_use_a_shorter_window_with_its_own_discount():
    batch = add_episode(Buffer(8, n_step=3, gamma=0.5), [1, 2, 4, 8]).get(range(4))
    assert batch.reward.tolist() == [3, 6, 8, 8]
    assert batch.discount.tolist() == [0.125, 0.125, 0.25, 0.5]
    assert batch.next_obs.tolist() == [3, 4, 4, 4]


@pytest.mark.parametrize("order", [[0] * 11, [0, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1]])
def test_no_window_runs_across_the_seam_of_the_ring_or_into_another_stream(order):
    n_step, sequences = Buffer(8, n_step=3, gamma=1), Buffer(8, view=Sequence(3))
    newest = {0: 0, 1: 100}
    for stream in order:
        for buffer in (n_step, sequences):
            add_episode(buffer, [1], start=newest[stream], stream=stream)
        newest[stream] += 1
    batch, windows = n_step.get(n_step.ids), sequences.get(sequences.ids)
    for row, first in enumerate(batch.obs.astype(int)):
        steps = list(range(first, min(first + 3, newest[first // 100])))
        assert (batch.reward[row], batch.next_obs[row]) == (len(steps), steps[-1] + 1)
        assert windows.obs[row][windows.extras["mask"][row]].tolist() == steps


def test_cut_truncates_the_open_episode_of_one_stream():
    buffer = Buffer(8, n_step=2, gamma=1)
    buffer.cut(0)
    for stream in (0, 1):
        add_episode(buffer, [1], stream=stream)
    buffer.cut(0)
    buffer.cut(99)
    for stream in (0, 1):
        add_episode(buffer, [10], "terminated", start=1, stream=stream)
    buffer.cut(1)
    assert buffer.get([0, 1]).reward.tolist() == [1, 11]
    assert buffer.steps().truncated.tolist() == [True, False, False, False]


def test_a_terminated_row_may_leave_out_next_obs():
    buffer = Buffer(4)
    buffer.add(obs=[1.0, 2.0], action=0, reward=1, terminated=True)
    buffer.extend(obs=[[3.0, 4.0]], action=[0], reward=[1], terminated=[True])
    assert buffer.get([0, 1]).discount.tolist() == [0, 0]


def test_thousands_of_streams_keep_their_own_episodes():
    streams = np.random.default_rng(0).integers(0, 2**63 - 1, 5000)
    buffer = Buffer(10_000, n_step=2, gamma=1)
    rewards = np.arange(5000.0)
    buffer.extend(rewards, rewards, rewards, rewards, stream=streams)
    buffer.extend(rewards[::-1], rewards, rewards[::-1], rewards, stream=streams[::-1])
    assert (buffer.get(range(5000)).reward == 2 * rewards).all()
