from dataclasses import dataclass

import numpy as np
import pytest
from buffer_checks import add_episode, assert_same, refused
from numpy.testing import assert_allclose

from rlbuf.buffers import LAP, PSER, Buffer, Prioritized, Rank, Sampler


def with_errors(sampler, errors, capacity=8):
    buffer, zeros = Buffer(capacity, sampler, seed=0), np.zeros(len(errors), np.float32)
    buffer.extend(zeros, zeros, zeros, zeros, stream=0)
    buffer.update(buffer.ids, errors)
    return buffer


def assert_masses(buffer, masses):
    assert_allclose(buffer.probabilities(), np.divide(masses, np.sum(masses)))


def test_probabilities_and_weights_follow_the_errors():
    buffer = with_errors(Prioritized(alpha=0.5, beta=1, eps=0), [1, -4, 9, -16])
    assert_allclose(buffer.probabilities(), [0.1, 0.2, 0.3, 0.4])
    batch = buffer.sample(100)
    assert_allclose(batch.weight, 1 / (batch.ids + 1), rtol=1e-6)
    assert np.bincount(batch.ids).tolist() == [10, 20, 30, 40]  # the draws are stratified


def test_beta_can_be_set_for_one_draw():
    buffer = with_errors(Prioritized(alpha=0.5, beta=1, eps=0), [1, 4, 9, 16])
    batch = buffer.sample(100, beta=0.5)
    assert_allclose(batch.weight, (batch.ids + 1) ** -0.5, rtol=1e-6)
    assert (buffer.sample(100, beta=0).weight == 1).all()
    assert buffer.sample(1).weight.tolist() == [1]


def test_beta_anneals_linearly_and_then_stays():
    sampler = Prioritized(beta=0.4, beta_final=1)
    assert [sampler.beta_at(done) for done in (0, 0.5, 1, 1.01)] == pytest.approx([0.4, 0.7, 1, 1])
    assert Prioritized(beta=0.4).beta_at(0.5) == 0.4


def test_a_new_row_takes_the_largest_mass_ever_seen():
    buffer = with_errors(Prioritized(beta=1, alpha=0.5, eps=0), [1, 4, 9, 16])
    assert_masses(add_episode(buffer, [0]), [1, 2, 3, 4, 4])
    buffer.update([3, 4], [1, 1])
    assert_masses(add_episode(buffer, [0]), [1, 2, 3, 1, 1, 4])


def test_a_new_row_can_start_from_an_error_of_zero():
    buffer = with_errors(Prioritized(beta=1, alpha=0.5, eps=0.25, initial="eps"), [3.75])
    assert_masses(add_episode(buffer, [0]), [2, 0.5])


def test_alpha_zero_is_uniform():
    assert_masses(with_errors(Prioritized(alpha=0, eps=0), [0, 4, 9, 16]), [1, 1, 1, 1])


def test_without_any_mass_draws_are_uniform():
    buffer = with_errors(Prioritized(eps=0), [0, 0, 0])
    assert_masses(buffer, [1, 1, 1])
    batch = buffer.sample(100)
    assert set(batch.ids) == {0, 1, 2} and (batch.weight == 1).all()


def test_a_million_wild_updates_leave_no_residue():
    rng = np.random.default_rng(0)
    buffer = with_errors(Prioritized(beta=1, alpha=1, eps=0), np.ones(5000), 5000)
    for _ in range(4000):
        buffer.update(rng.integers(0, 5000, 250), 10 ** rng.uniform(-8, 8, 250))
    for ids in np.split(np.arange(5000), 500):
        buffer.update(ids, np.where(ids == 1234, 1e-8, 0))
    assert set(buffer.sample(10_000).ids) == {1234}


@pytest.mark.parametrize("uniform", [0.0, np.nextafter(1, 0)])
def test_the_extreme_draws_land_on_filled_rows_with_mass(uniform):
    class Extreme(np.random.Generator):
        def random(self, count):
            return np.full(count, uniform)

    buffer = with_errors(Prioritized(beta=1, eps=0), np.arange(100) / 7, 500)
    buffer.sampler.rng = Extreme(np.random.PCG64())
    for count in (1, 3, 256):
        batch = buffer.sample(count)
        assert ((batch.ids >= 1) & (batch.ids < 100)).all()
        assert ((batch.weight > 0) & (batch.weight <= 1)).all()


def test_errors_of_overwritten_rows_are_dropped_and_counted():
    buffer = with_errors(Prioritized(beta=1, alpha=1, eps=0), [1, 1, 1, 1], 4)
    old = buffer.sample(4).ids
    add_episode(buffer, [0] * 4).update(old, [10, 20, 30, 40])
    assert buffer.dropped_updates == 4
    assert_masses(add_episode(buffer, [0]), [1, 1, 1, 1])


def test_a_repeated_id_takes_its_largest_error():
    buffer = with_errors(Prioritized(beta=1, alpha=1, eps=0), [1, 1])
    buffer.update([0, 0, 0], [2, -5, 3])
    assert_masses(buffer, [5, 1])


def test_an_error_too_large_to_sum_is_refused():
    buffer = with_errors(Prioritized(alpha=2), [1, 1])
    with refused(buffer, "errors.*too large"):
        buffer.update([0, 1], [5, 1e200])


def two_episodes(mode):
    buffer = Buffer(8, PSER(beta=1, alpha=1, eps=0, rho=0.5, window=2, eta=0.7, mode=mode))
    return add_episode(add_episode(buffer, [0, 0], "terminated"), [0] * 4)


def test_pser_decays_back_to_the_start_of_the_episode_and_keeps_a_floor():
    buffer = two_episodes("max")
    buffer.update([5], [16])
    assert_masses(buffer, [1, 1, 1, 4, 8, 16])
    buffer.update([3], [32])
    assert_masses(buffer, [1, 1, 16, 32, 8, 16])
    buffer.update([3], [0])
    assert_masses(buffer, [1, 1, 16, 22.4, 8, 16])


def test_pser_in_add_mode_sums_up_to_the_largest_mass():
    buffer = two_episodes("add")
    buffer.update([5, 5], [16, 16])
    assert_masses(buffer, [1, 1, 1, 5, 9, 16])
    buffer.update([5], [16])
    assert_masses(buffer, [1, 1, 1, 9, 16, 16])


def test_pser_sets_every_updated_row_before_it_decays():
    buffer = two_episodes("max")
    buffer.update([5, 4], [16, 2])
    assert_masses(buffer, [1, 1, 1, 4, 8, 16])


def test_the_papers_lap_floors_errors_at_one_and_gives_no_weights():
    buffer = with_errors(LAP(correct=False), [0, 0.5, 32, -243])
    assert_masses(buffer, [1, 1, 4, 9])
    assert (buffer.sample(50, beta=1).weight == 1).all()


def test_rank_ignores_the_size_of_errors_and_puts_new_rows_first():
    buffer = with_errors(Rank(alpha=1, beta=1), [5, -1e9, 0.1])
    assert_masses(buffer, [1 / 2, 1, 1 / 3])
    batch = buffer.sample(100)
    assert_allclose(batch.weight, np.array([2, 1, 3])[batch.ids] / 3, rtol=1e-6)
    assert_masses(add_episode(buffer, [0]), [1 / 3, 1 / 2, 1 / 4, 1])


@pytest.mark.parametrize(("refresh", "changed"), [(0, 1), (0.5, 1500)])
def test_the_ranks_of_a_large_buffer_are_exact_after_a_refresh(refresh, changed):
    errors = np.random.default_rng(0).random(3000)
    buffer = with_errors(Rank(beta=1, alpha=1, refresh=refresh), errors, 3000)
    errors[:changed] += 0.3
    for ids in np.array_split(np.arange(changed), min(changed, 10)):
        buffer.update(ids, errors[ids])
    assert_masses(buffer, 1 / (1 + np.argsort(np.argsort(-errors))))


def test_ranks_between_refreshes_survive_a_save(tmp_path):
    rng = np.random.default_rng(0)
    original = with_errors(Rank(), rng.random(3000), 3000)
    original.update(range(1000), rng.random(1000))
    original.save(tmp_path / "buffer.npz")
    loaded = Buffer.load(tmp_path / "buffer.npz")
    for _ in range(4):
        batch, errors = original.sample(300), rng.random(300)
        assert_same(batch, loaded.sample(300))
        original.update(batch.ids, errors)
        loaded.update(batch.ids, errors)


@dataclass(eq=False)
class LastError(Sampler):
    floor: float = 1.0

    def start(self):
        self.masses = np.zeros(self.rows.capacity)

    def add(self, slots):
        self.masses[slots] = self.floor

    def update(self, slots, errors):
        self.masses[slots] = self.floor + errors

    def probabilities(self):
        masses = self.masses[: len(self.rows)]
        return masses / masses.sum()


def test_a_users_sampler_is_saved_without_code_of_its_own(tmp_path):
    original = with_errors(LastError(floor=2), [0, 1, 3])
    original.save(tmp_path / "buffer.npz")
    with pytest.raises(ValueError, match="'LastError'.*pass `sampler`"):
        Buffer.load(tmp_path / "buffer.npz")
    loaded = Buffer.load(tmp_path / "buffer.npz", sampler=LastError(floor=2))
    assert_masses(loaded, [2, 3, 5])
    assert_same(original.sample(20), loaded.sample(20))


@pytest.mark.parametrize("view", [None, "sequence"])
@pytest.mark.parametrize("slot", [-1, 2, 10**12])
def test_a_sampler_that_draws_an_empty_slot_reads_nothing(slot, view):
    class Astray(Sampler):
        def draw(self, count, beta):
            return np.full(count, slot), None

    with pytest.raises(ValueError, match="slot outside"):
        add_episode(Buffer(8, Astray(), view=view), [0, 0]).sample(1)
