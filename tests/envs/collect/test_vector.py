import contextlib
import itertools
from dataclasses import replace

import numpy as np
import pytest
import vector_envs
from numpy.testing import assert_array_equal

from rlbuf.core.data import leaves
from rlbuf.core.errors import EnvError
from rlbuf.envs.collect import collector as collecting
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.factory import EnvFactory

MODES = ("NEXT_STEP", "SAME_STEP", "DISABLED")
KEYS = ("cost/fuel", "sum(cost/fuel)", "mean(cost.fuel)")
LOCKSTEP = list(itertools.product(("Native", "wrapped"), MODES))


class Counter:
    """Remembers its steps, checks that against what it is shown, and takes a legal action."""

    def start(self, rows):
        return np.zeros(rows)

    def __call__(self, carry, obs, mask, mode):
        return carry + 1, obs["action_mask"][:, -1].argmax(1), {"memory": carry, "shown": obs}


@pytest.fixture
def collector():
    def make(name, options=None, **kwargs):
        factory = EnvFactory(
            name, kwargs, action_mask=True, entry_point=f"{vector_envs.__file__}:{name}",
            reset_options=options or {},
        )  # fmt: skip
        factory = replace(factory, info_keys=KEYS)
        group = stack.enter_context(contextlib.closing(start_group(factory, 3, 0)))
        return collecting.collector_for(group)(group, Counter(), seed=5, frames=2)

    with contextlib.ExitStack() as stack:
        yield make


def collect(collector, ticks):
    """Each column of all the rows, and the episodes."""
    taken = [collector.step() for _ in range(ticks)]
    names = ["obs", "action", "reward", "next_obs", "terminated", "truncated", "stream", "extras"]
    rows = [dict(leaves({name: getattr(steps, name) for name in names})) for steps, _ in taken]
    episodes = [episode for _, some in taken for episode in some]
    return {name: np.concatenate([r[name] for r in rows]) for name in rows[0]}, episodes


def assert_same(first, second):
    assert first[1] == second[1] and first[0].keys() == second[0].keys()
    for name in first[0]:
        assert_array_equal(first[0][name], second[0][name], name)


@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_gymnasiums_vector_envs_give_the_rows_of_separate_envs(collector, mode, processes):
    masks = "info" if mode == "SAME_STEP" else "method"
    for options in ({}, {"length": 2}):
        vector = collector("gathered", options, mode=mode, processes=processes, masks=masks)
        assert_same(collect(vector, 30), collect(collector("Walk", options), 30))


@pytest.mark.parametrize(("name", "mode"), LOCKSTEP)
def test_only_real_transitions_leave_a_vector_env(collector, name, mode):
    masks = "info" if mode == "SAME_STEP" else "method"
    rows, episodes = collect(collector(name, mode=mode, masks=masks), 60)
    for stream in range(3):
        own = {key: column[rows["stream"] == stream] for key, column in rows.items()}
        obs, after = own["obs/observation"], own["next_obs/observation"]
        length, t = vector_envs.length_of(obs[:, 0]), obs[:, 1]
        ended = t + 1 == length
        assert_array_equal(after, np.column_stack([obs[:, 0], t + 1, own["action"]]))
        assert_array_equal(own["reward"], t + 1)
        assert_array_equal(own["terminated"], ended & (length % 2 == 1))
        assert_array_equal(own["truncated"], ended & (length % 2 == 0))
        assert_array_equal(t, [0, *np.where(ended, 0, t + 1)[:-1]])
        assert_array_equal(own["obs/action_mask"].argmin(1), t % 3)
        assert_array_equal(own["next_obs/action_mask"].argmin(1), (t + 1) % 3)
        assert_array_equal(own["extras/memory"], t)
        older = own["extras/shown/observation"][:, 0]
        assert_array_equal(older[:, :2], np.column_stack([obs[:, 0], np.maximum(t - 1, 0)]))
    assert len(episodes) == np.sum(rows["terminated"] | rows["truncated"]) > 30
    for episode in episodes:
        n = episode.length
        assert episode.total_reward == n * (n + 1) / 2
        assert episode.info == dict(zip(KEYS, (n, n * (n + 1) / 2, (n + 1) / 2), strict=True))


@pytest.mark.parametrize(("name", "mode"), [("gathered", "NEXT_STEP"), *LOCKSTEP])
def test_a_vector_env_is_restored_exactly_at_any_step(collector, name, mode):
    for ticks in range(0, 9):
        first, second = collector(name, mode=mode), collector(name, mode=mode)
        for _ in range(ticks):
            first.step()
        assert second.restore(first.state()) == []
        assert_same(collect(second, 7), collect(first, 7))


def test_envs_in_lockstep_all_start_again_if_the_replay_is_too_long(collector, monkeypatch):
    monkeypatch.setattr(collecting, "MAX_REPLAY_ROWS", 5)
    first, second = (collector("Native", mode="NEXT_STEP") for _ in range(2))
    collect(first, 5)
    assert second.restore(first.state()) == [0, 1, 2]
    assert not second.step()[0].obs["observation"][:, 1].any()


@pytest.mark.parametrize(("mode", "claims"), [MODES[:2], MODES[1::-1]])
def test_a_vector_env_that_names_the_wrong_mode_is_caught(collector, mode, claims):
    with pytest.raises(EnvError, match=f"its autoreset mode is not {claims}"):
        collect(collector("Native", mode=mode, claims=claims), 9)
