import subprocess
import sys

import numpy as np
import pytest
import torch
from buffer_checks import arrays_of, assert_same_arrays

from rlbuf.buffers import Buffer, Prioritized
from rlbuf.core.data.batch import move_together


@pytest.fixture
def buffer():
    buffer = Buffer(8, Prioritized(alpha=1, beta=1, eps=0), seed=0)
    obs = {
        "image": torch.arange(9, dtype=torch.uint8).reshape(3, 3).T,
        "pair": (torch.tensor([0.5, 1.5, 2.5], dtype=torch.bfloat16), torch.zeros(3, 0)),
    }
    reward = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    ends, extras = torch.tensor([0, 0, 1]), {"value": reward.double() * 2}
    buffer.extend(obs, torch.arange(3), reward, obs, ends, stream=torch.tensor(0), extras=extras)
    return buffer


def test_tensors_are_accepted_wherever_arrays_are(buffer):
    buffer.update(torch.arange(3), torch.tensor([[1.0], [1.0], [2.0]], requires_grad=True))
    buffer.annotate(advantage=torch.ones(3))
    assert buffer.probabilities().tolist() == [0.25, 0.25, 0.5]
    obs = {"image": torch.ones(3), "pair": (torch.tensor(9.0), torch.zeros(0))}
    buffer.add(
        obs, torch.tensor(1), torch.tensor(4.0), obs, torch.tensor(True), extras={"value": 8}
    )
    batch = buffer.get(torch.tensor([2, 3]))
    assert batch.obs["image"].tolist() == [[2, 5, 8], [1, 1, 1]]
    assert batch.obs["pair"][0].tolist() == [2.5, 9]
    assert batch.extras["value"].tolist() == [6, 8]
    assert batch.discount.tolist() == [0, 0]


def test_to_torch_gives_the_same_batch_and_shares_its_memory(buffer):
    batch = buffer.sample(5)
    tensors = batch.to_torch().to_torch("cpu")
    assert_same_arrays({k: t.numpy() for k, t in arrays_of(tensors).items()}, arrays_of(batch))
    assert np.shares_memory(tensors.reward.numpy(), batch.reward)


def test_moving_together_keeps_every_field_in_one_block(buffer):
    batch = buffer.sample(5)
    moved = move_together(arrays_of(batch.to_torch()), "cpu")
    assert_same_arrays({name: t.numpy() for name, t in moved.items()}, arrays_of(batch))
    assert len({t.untyped_storage().data_ptr() for t in moved.values()}) == 1


def test_to_torch_puts_every_field_on_the_device(buffer):
    moved = buffer.sample(5).to_torch("meta")
    assert {tensor.device.type for tensor in arrays_of(moved).values()} == {"meta"}


def test_importing_buffers_does_not_import_torch():
    code = "import sys, rlbuf.buffers.files.loader; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
