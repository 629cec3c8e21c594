import contextlib
from dataclasses import replace

import numpy as np
import pytest
import toy_envs
from numpy.testing import assert_array_equal, assert_equal

from rlbuf.buffers import Buffer, FrameStack
from rlbuf.core.data import leaves, map_leaves
from rlbuf.envs.collect import collector as collector_module
from rlbuf.envs.collect.collector import Collector
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.collect.episodes import Memoryless, Purpose, episode_seed, stacked_space
from rlbuf.envs.collect.group import Group
from rlbuf.envs.collect.playing import CUT_SHORT, play
from rlbuf.envs.factory import EnvFactory


def group_of(name, count, **kwargs):
    return Group(EnvFactory(f"toy/{name}-v0", kwargs), count)


class Pushing:
    """Its actions depend on a memory: the steps that each episode has had."""

    def start(self, rows):
        return np.zeros(rows)

    def __call__(self, carry, obs, mask, mode):
        return carry + 1, np.float32(np.sin(carry[:, None] + np.arange(2))), {"age": carry}


IDLE = Memoryless(np.zeros_like)


@pytest.mark.parametrize(
    ("workers", "ending"), [(0, "terminated"), (0, "truncated"), (2, "truncated")]
)
def test_envs_of_unequal_length_give_only_real_transitions(workers, ending):
    recipe = EnvFactory("toy/Counting-v0", {"ending": ending}, imports=[toy_envs.__file__])
    # Each worker makes one env of either length.
    lengths = [3, 3, 5, 5] if workers else [3, 5, 3, 5]
    recipe = replace(recipe, info_keys=["count", "ragged"])
    with contextlib.closing(start_group(recipe, 4, workers)) as group:
        collector = Collector(group, IDLE, seed=0)
        results = [collector.step() for _ in range(15)]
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


def test_a_policys_carry_starts_again_with_each_episode():
    collector = Collector(group_of("Drift", 3), Pushing(), 0)
    ages = np.zeros(3)
    for _ in range(40):
        steps, _ = collector.step()
        assert_array_equal(steps.extras["age"], ages)
        ages = np.where(steps.terminated | steps.truncated, 0, ages + 1)


def test_no_two_episodes_share_a_seed_even_across_neighbouring_runs():
    keys = [(s, p, env, n) for s in range(4) for p in Purpose for env in range(4) for n in range(9)]
    assert len({episode_seed(*key) for key in keys}) == len(keys)


@pytest.mark.parametrize("obs", ["box", "offset", "choices", "bits", "mixed", "image"])
def test_the_stacks_acted_on_are_those_that_the_buffer_returns(obs):
    group = group_of("Spaces", 2, obs=obs)
    collector, buffer, shown = Collector(group, Pushing(), 0, 3), Buffer(22, view=FrameStack(3)), []
    for _ in range(16):
        shown.append(collector.obs)
        buffer.extend(collector.step()[0])
    seen = map_leaves(lambda *ticks: np.concatenate(ticks)[-22:], *shown)
    assert_equal(dict(leaves(buffer.get(buffer.ids).obs)), dict(leaves(seen)))
    assert map_leaves(lambda leaf: leaf[-1], seen) in stacked_space(group.observation_space, 3)


@pytest.mark.parametrize("frames", [None, 3])
@pytest.mark.parametrize("ticks", [0, 1, 12, 31])
def test_a_restored_collector_goes_on_as_the_original_does(ticks, frames):
    original, restored = (Collector(group_of("Drift", 3), Pushing(), 7, frames) for _ in range(2))
    for _ in range(ticks):
        original.step()
    assert restored.restore(original.state()) == []
    for _ in range(15):
        (ours, ended), (theirs, also_ended) = (c.step() for c in (original, restored))
        assert ended == also_ended
        assert_equal(
            (ours.obs, ours.next_obs, original.obs), (theirs.obs, theirs.next_obs, restored.obs)
        )


def test_an_episode_too_long_to_replay_keeps_no_actions_and_starts_again(monkeypatch):
    monkeypatch.setattr(collector_module, "MAX_REPLAY_STEPS", 4)
    original, restored = (
        Collector(group_of("Counting", 2, lengths=[3, 50]), IDLE, 0) for _ in range(2)
    )
    for _ in range(20):
        original.step()
    assert len(original.state()["actions"]["action"]) == 2
    assert restored.restore(original.state()) == [1]
    assert restored.obs[:, 0].tolist() == [2, 0]


@pytest.mark.parametrize("frames", [None, 2])
def test_playing_gives_each_seed_its_whole_episode_however_many_envs_share_them(frames):
    class Steering(Pushing):
        def __call__(self, carry, obs, mask, mode):
            carry, pushes, extras = super().__call__(carry, obs, mask, mode)
            return carry, pushes * np.tanh(obs.reshape(len(obs), -1)[:, :2]), extras

    policy = Steering()
    alone = [play(group_of("Drift", 1), policy, [seed], frames)[0] for seed in range(7)]
    together = play(group_of("Drift", 3), policy, range(7), frames)
    assert len({episode.length for episode in alone}) > 1
    assert [(e.length, e.total_reward) for e in together] == [
        (e.length, e.total_reward) for e in alone
    ]


def test_playing_marks_only_the_episodes_that_the_limit_ended():
    episodes = play(group_of("Counting", 2), IDLE, [0, 1], max_steps=3)
    assert [(e.total_reward, CUT_SHORT in e.info) for e in episodes] == [(6, False), (6, True)]
