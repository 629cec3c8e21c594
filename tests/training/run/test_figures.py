"""The figures that explain a run's learning, and plots of them."""

import math
from pathlib import Path

import pytest
import torch
from command_line import assert_same_run, metrics, rlbuf, rows, toy, train
from torch import nn

from rlbuf.agents import DQN, Encoder
from rlbuf.agents.networks.optim import Adam
from rlbuf.training import InputError, register
from rlbuf.training.export import plots
from rlbuf.training.saved.checkpoints import Checkpoint

REPLAY = {"train/q", "train/realized_return", "train/td_error", "buffer/sample_age"}
CRITICS = REPLAY | {"train/actor_grad_norm", "train/critic_grad_norm"}
FIGURES = {
    "dqn": REPLAY | {"train/grad_norm", "train/epsilon"},
    "ppo": {"train/grad_norm", "train/entropy", "train/clip_fraction", "train/explained_variance"},
    "td3": CRITICS,
    "sac": CRITICS,
}
MASKED = toy("Cue") | {"action_mask": True}


def figures(run="run"):
    last = metrics(run)[-1]
    return {key: last[key] for key in last if key.startswith(("train/", "buffer/sample_"))}


@pytest.mark.parametrize("agent", FIGURES)
def test_figures_stay_compiled_and_survive_a_pause_between_an_update_and_its_line(agent):
    slow = ["log.every=25", "train.backend=compiled"] + ["train.update_every=10"] * (agent != "ppo")
    train(*slow, agent=agent, out="whole").ok()
    assert figures("whole").keys() == FIGURES[agent]
    assert FIGURES[agent] <= next(line for line in metrics("whole") if line["step"] == 50).keys()
    train(*slow, agent=agent, options=["--stop-after", 23]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("run", "whole")


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
@pytest.mark.slow
def test_measuring_changes_nothing_even_with_masks_memory_and_a_noisy_network(agent):
    @register("shaky")
    class Shaky(Encoder):
        def __init__(self, space):
            super().__init__(space)
            self.size, self.layer = 4, nn.Linear(space.shape[0], 4)

        def forward(self, obs):
            return self.layer(obs) + torch.randn(4)

    own = ["agent.encoder=shaky", "agent.memory={size: 4, length: 4, burn_in: 2}"]
    for every in (7, 60):
        train(*own, f"log.every={every}", agent=agent, env=MASKED, out=f"every{every}").ok()
    often, once = (Checkpoint(Path(run)).weights() for run in ("every7", "every60"))
    assert all((often[name] == once[name]).all() for name in once)
    assert figures("every7") == figures("every60") and figures("every7").keys() == FIGURES[agent]


def test_an_untrained_policy_is_uniform_over_what_its_mask_allows_and_never_clipped():
    train("agent.lr=0", agent="ppo", env=MASKED).ok()
    allowed = rows()["obs/action_mask"].sum(1)
    assert figures()["train/entropy"] == pytest.approx(sum(map(math.log, allowed)) / 10, abs=0.02)
    assert figures()["train/clip_fraction"] == 0
    train("agent.lr=0.5", agent="ppo", out="hasty").ok()
    assert figures("hasty")["train/clip_fraction"] > 0.5


def test_q_and_the_realised_return_reach_an_endless_rewards_worth_despite_a_time_limit():
    settings = ["agent.gamma=0.8", "agent.target_every=10", "agent.lr=0.01", "train.steps=1500"]
    env = toy("Spaces", action="choice")
    train(
        *settings,
        "agent={batch_size: 64, explore_steps: 150}",
        "log.every=500",
        agent="dqn",
        env=env,
    ).ok()
    found = figures()
    assert found["train/realized_return"] == pytest.approx(5, abs=1e-3)
    assert found["train/q"] == pytest.approx(5, abs=0.2) and found["train/td_error"] < 0.1
    assert found["buffer/sample_age"] == pytest.approx(50, abs=12)
    assert found["train/epsilon"] == pytest.approx(0.05)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("limit", [None, 0.1])
def test_a_gradients_norm_is_taken_before_clipping(fast, limit):
    weights = torch.zeros(2, requires_grad=True)
    adam = Adam([weights], 0.1, limit, fast=fast)
    adam.minimize((weights * torch.tensor([3.0, 4.0])).sum())
    assert float(adam.grad_norm) == pytest.approx(5)


def test_a_file_has_no_ages_and_a_rebuilt_agent_no_q():
    @register("rebuilt")
    class Rebuilt(DQN):
        def build(self):
            super().build()

    train("agent.kind=rebuilt", agent="dqn").ok()
    assert figures().keys() == FIGURES["dqn"] - {"train/q"}
    spec = "data: run/buffer.npz\nagent: dqn\ntrain: {updates: 9}\nenv: %s"
    Path("file.yaml").write_text(spec % toy("Drift", action="choice"))
    rlbuf("train", "file.yaml", "--out", "file").ok()
    assert figures("file").keys() == FIGURES["dqn"] - {"buffer/sample_age", "train/epsilon"}


def test_a_plot_draws_the_keys_and_groups_asked_for_as_moving_means(monkeypatch):
    Path("metrics.jsonl").write_text(
        "".join(
            f'{{"step": {n}, "a/x": {n * n}, "a/y": 1, "b": 2, "c": "text"}}\n' for n in range(4)
        )
    )
    drawn = []
    monkeypatch.setattr(plots, "save", lambda figure, path: drawn.extend(figure.axes))
    plots.run_curves([Path()], Path("plot.png"), ["b", "a"], smooth=2)
    assert [axes.get_title() for axes in drawn] == ["b", "a/x", "a/y"]
    assert drawn[1].lines[0].get_ydata().tolist() == [0, 0.5, 2.5, 6.5]
    with pytest.raises(InputError, match=r"'c'\. Keys: a/x, a/y, b\."):
        plots.run_curves([Path()], Path("plot.png"), ["c"])
    with pytest.raises(InputError, match="at least 1"):
        plots.run_curves([Path()], Path("plot.png"), smooth=0)
