"""Every sampler with every view and storage."""

import itertools

import numpy as np
import pytest
from buffer_checks import SAMPLERS, VIEWS, arrays_of, assert_same, assert_same_arrays

from rlbuf.buffers import Buffer, Hindsight

every_pair = pytest.mark.parametrize(
    ("sampler", "view"), list(itertools.product(SAMPLERS, [None, *VIEWS]))
)
HINDSIGHT = Hindsight(compute_reward=lambda achieved, desired, info: (achieved == desired)[:, 0])


def feed(buffer, seed, count=50, pixels=3):
    rng = np.random.default_rng(seed)

    def observations():
        return {
            "image": rng.integers(0, 256, (count, pixels), np.uint8),
            "achieved_goal": rng.integers(0, 3, (count, 1)),
            "desired_goal": rng.integers(0, 3, (count, 1)),
        }

    buffer.extend(
        obs=observations(),
        action=rng.random((count, 2), np.float32),
        reward=rng.normal(size=count),
        next_obs=observations(),
        terminated=rng.random(count) < 0.1,
        truncated=rng.random(count) < 0.1,
        stream=rng.integers(0, 3, count),
        extras={"log_prob": rng.random(count)},
    )
    buffer.update(buffer.ids, rng.exponential(3, len(buffer)))
    return buffer


def build(sampler, view, capacity=32, **options):
    view = HINDSIGHT if view == "hindsight" else view
    return Buffer(capacity, sampler, n_step=2, seed=0, view=view, **options)


def assert_run_alike(first, second, pixels):
    for seed in range(3):
        batch = first.sample(16)
        assert_same(batch, second.sample(16))
        for buffer in (first, second):
            buffer.update(batch.ids, np.arange(16))
            feed(buffer, seed, 7, pixels)


def test_the_designed_parts_are_all_registered():
    assert {"uniform", "prioritized", "rank", "pser", "lap", "top_k"} <= set(SAMPLERS)
    assert {"sequence", "frame_stack", "hindsight"} <= set(VIEWS)


@every_pair
@pytest.mark.parametrize("pixels", [3, 2000])
@pytest.mark.slow
def test_a_memory_map_gives_the_same_batches_as_memory(sampler, view, pixels, tmp_path):
    memory = feed(build(sampler, view), 0, pixels=pixels)
    mapped = feed(build(sampler, view, storage="memmap", directory=tmp_path), 0, pixels=pixels)
    assert_run_alike(memory, mapped, pixels)
    assert not list(tmp_path.iterdir())


@every_pair
@pytest.mark.parametrize(("storage", "pixels"), [("memory", 3), ("memmap", 2000)])
def test_a_loaded_buffer_runs_on_as_the_original_does(sampler, view, storage, pixels, tmp_path):
    original = feed(build(sampler, view, storage=storage, directory=tmp_path), 0, pixels=pixels)
    first, second = tmp_path / "first.npz", tmp_path / "second.npz"
    original.sample(5)
    original.save(first)
    loaded = Buffer.load(first, view=HINDSIGHT if view == "hindsight" else None, directory=tmp_path)
    assert loaded.storage == storage
    assert_run_alike(original, loaded, pixels)
    original.save(first)
    loaded.save(second)
    assert first.read_bytes() == second.read_bytes()


@every_pair
@pytest.mark.parametrize("capacity", [1, 32])
def test_a_batch_is_contiguous_typed_and_the_callers_own(sampler, view, capacity):
    buffer = feed(build(sampler, view, capacity), 0)
    batch = buffer.sample(5)
    arrays = arrays_of(batch)
    assert batch.reward.dtype == batch.discount.dtype == batch.weight.dtype == np.float32
    assert batch.weight.shape == batch.ids.shape == (5,)
    steps = {"sequence": (16,), "window": (24,)}.get(view, ())
    assert batch.reward.shape == batch.discount.shape == (5, *steps)
    for array in arrays.values():
        assert array.flags.c_contiguous and array.flags.aligned and array.flags.writeable
    for first, second in itertools.combinations(arrays.values(), 2):
        assert not np.shares_memory(first, second)

    kept = {name: array.copy() for name, array in arrays.items()}
    feed(buffer, 1).sample(5)
    assert_same_arrays(arrays, kept)
    rows = buffer.steps()
    for array in arrays_of(buffer.sample(5)).values():
        array[...] = 1
    assert_same(buffer.steps(), rows)


@every_pair
def test_no_ids_give_an_empty_batch(sampler, view):
    buffer = feed(build(sampler, view), 0)
    buffer.update([], [])
    assert {len(array) for array in arrays_of(buffer.get([])).values()} == {0}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(("batch_size", "batches"), [(2, 4000), (1000, 100)])
def test_drawn_frequencies_match_the_probabilities(sampler, batch_size, batches):
    buffer = feed(build(sampler, None, 20), 0)
    ids = np.concatenate([buffer.sample(batch_size).ids for _ in range(batches)])
    expected = buffer.probabilities() * len(ids)
    assert expected.sum() == pytest.approx(len(ids))
    assert (abs(np.bincount(ids - buffer.ids.start) - expected) < 4 * np.sqrt(expected)).all()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_an_epoch_draws_as_many_rows_as_the_buffer_holds(sampler):
    assert [len(batch) for batch in feed(build(sampler, None), 0).epoch(10)] == [10, 10, 10, 2]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_one_sampler_object_serves_several_buffers(sampler):
    first = feed(build(sampler, None), 0)
    chances = first.probabilities()
    feed(build(first.sampler, None), 1)
    assert (first.probabilities() == chances).all()
