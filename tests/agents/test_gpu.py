"""What the GPU path promises. These skip without one."""

import pytest
import torch
from agent_tools import make, random_buffer
from torch.profiler import ProfilerActivity, profile

from rlbuf.agents import DDPG, DQN, PPO, SAC, TD3

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC, DQN, PPO])
def test_an_update_never_waits_for_the_gpu(kind):
    agent = make(kind, device="cuda")
    buffer = random_buffer(agent)
    agent.learn(buffer.sample(32))
    torch.cuda.set_sync_debug_mode("error")
    try:
        reports = [agent.learn(buffer.sample(32)) for _ in range(2)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.is_cuda and loss.isfinite() for loss in reports[-1].losses.values())


def test_a_batch_moves_in_one_transfer():
    batch = random_buffer(make(DDPG)).sample(32)
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as watched:
        moved = batch.to_torch("cuda")
        torch.cuda.synchronize()
    assert sum("HtoD" in event.name for event in watched.events()) == 1
    assert moved.next_obs.cpu().tolist() == batch.next_obs.tolist()
