import contextlib

import numpy as np
import pytest
import toy_envs
from numpy.testing import assert_array_equal, assert_equal

from rlbuf.buffers import Buffer, FrameStack
from rlbuf.buffers.data import leaves, map_leaves
from rlbuf.envs.collect import collector as collector_module
from rlbuf.envs.collect.collector import Collector
from rlbuf.envs.collect.episodes import Purpose, episode_seed, stacked_space
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import CUT_SHORT, play
from rlbuf.envs.collect.workers import start_group
from rlbuf.envs.recipe import Recipe


def group_of(name, count, **kwargs):
    return Group(Recipe(f"toy/{name}-v0", kwargs), count)


def pushes(tick, count):
    return np.float32(np.sin(tick + np.arange(2 * count))).reshape(count, 2)


@pytest.mark.parametrize(
    ("workers", "ending"), [(0, "terminated"), (0, "truncated"), (2, "truncated")]
)
def test_envs_of_unequal_length_give_only_real_transitions(workers, ending):
    recipe = Recipe("toy/Counting-v0", {"ending": ending}, imports=[toy_envs.__file__])
    # Each worker makes one env of either length.
    lengths = [3, 3, 5, 5] if workers else [3, 5, 3, 5]
    with contextlib.closing(start_group(recipe, 4, workers, ["count", "ragged"])) as group:
        collector = Collector(group, seed=0)
        results = [collector.step(np.zeros((4, 1), np.float32), {}) for _ in range(15)]
    for tick, (steps, episodes) in enumerate(results):
        counts = [tick % length + 1 for length in lengths]
        assert steps.next_obs[:, 0].tolist() == steps.reward.tolist() == counts
        assert_array_equal(steps.next_obs, steps.obs + 1)
        assert_array_equal(getattr(steps, ending), np.equal(counts, lengths))
        assert not (steps.terminated & steps.truncated).any() and not steps.action.any()
        assert [(e.stream, e.length, e.total_reward, e.info) for e in episodes] == [
            (env, n, {3: 6, 5: 15}[n], {"is_success": n == 3, "count": n, "ragged": None})
            for env, n in enumerate(lengths)
            if counts[env] == n
        ]


def test_no_two_episodes_share_a_seed_even_across_neighbouring_runs():
    keys = [(s, p, env, n) for s in range(4) for p in Purpose for env in range(4) for n in range(9)]
    assert len({episode_seed(*key) for key in keys}) == len(keys)


@pytest.mark.parametrize("obs", ["box", "offset", "choices", "bits", "mixed", "image"])
def test_the_stacks_acted_on_are_those_that_the_buffer_returns(obs):
    group = group_of("Spaces", 2, obs=obs)
    collector, buffer, shown = Collector(group, 0, frames=3), Buffer(22, view=FrameStack(3)), []
    for tick in range(16):
        shown.append(collector.obs)
        buffer.extend(collector.step(pushes(tick, 2), {})[0])
    seen = map_leaves(lambda *ticks: np.concatenate(ticks)[-22:], *shown)
    assert_equal(dict(leaves(buffer.get(buffer.ids).obs)), dict(leaves(seen)))
    assert map_leaves(lambda leaf: leaf[-1], seen) in stacked_space(group.observation_space, 3)


@pytest.mark.parametrize("frames", [None, 3])
@pytest.mark.parametrize("ticks", [0, 1, 12, 31])
def test_a_restored_collector_goes_on_as_the_original_does(ticks, frames):
    original, restored = (Collector(group_of("Drift", 3), 7, frames) for _ in range(2))
    for tick in range(ticks):
        original.step(pushes(tick, 3), {})
    assert restored.restore(original.state()) == []
    for tick in range(15):
        (ours, ended), (theirs, also_ended) = (
            c.step(pushes(tick, 3), {}) for c in (original, restored)
        )
        assert ended == also_ended
        assert_equal(
            (ours.obs, ours.next_obs, original.obs), (theirs.obs, theirs.next_obs, restored.obs)
        )


def test_an_episode_too_long_to_replay_keeps_no_actions_and_starts_again(monkeypatch):
    monkeypatch.setattr(collector_module, "MAX_REPLAY_STEPS", 4)
    original, restored = (Collector(group_of("Counting", 2, lengths=[3, 50]), 0) for _ in range(2))
    for _ in range(20):
        original.step(np.zeros((2, 1), np.float32), {})
    assert len(original.state()["actions"]["action"]) == 2
    assert restored.restore(original.state()) == [1]
    assert restored.obs[:, 0].tolist() == [2, 0]


@pytest.mark.parametrize("frames", [None, 2])
def test_playing_gives_each_seed_its_whole_episode_however_many_envs_share_them(frames):
    def policy(obs):
        return np.tanh(obs.reshape(len(obs), -1)[:, :2])

    alone = [play(group_of("Drift", 1), policy, [seed], frames)[0] for seed in range(7)]
    together = play(group_of("Drift", 3), policy, range(7), frames)
    assert len({episode.length for episode in alone}) > 1
    assert [(e.length, e.total_reward) for e in together] == [
        (e.length, e.total_reward) for e in alone
    ]


def test_playing_marks_only_the_episodes_that_the_limit_ended():
    episodes = play(group_of("Counting", 2), np.zeros_like, [0, 1], max_steps=3)
    assert [(e.total_reward, CUT_SHORT in e.info) for e in episodes] == [(6, False), (6, True)]
