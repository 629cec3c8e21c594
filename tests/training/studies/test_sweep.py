import shutil
from pathlib import Path

import pytest
from command_line import metrics, rlbuf, rlbuf_in_a_new_process, sets
from studies import check_here, project
from workplace import write

from rlbuf.training.spec.source import SpecSource

RANGES = """
    sweep:
      seeds: 1
      ranges:
        env.kwargs.bonus: {low: 1e3, high: 1e6, log: true}
        agent: {hidden: [[4], [8, 4]], batch_size: {low: 4, high: 9}}
"""
LURE = """
    import gymnasium as gym, numpy as np

    class Lure(gym.Env):
        observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
        def __init__(self, sign=1):
            self.sign = sign
        def reset(self, seed=None, options=None):
            return np.ones(1, "f"), {}
        def step(self, action):
            return np.ones(1, "f"), self.sign * float(action[0]), True, False, {}
"""
LURE_SPEC = """
    env: {entry_point: lure.py:Lure}
    agent: {kind: ddpg, hidden: [8], batch_size: 8, lr: 0.01}
    train: {steps: 100, warmup_steps: 30, device: cpu}
    eval: {episodes: 2, every: 20, env: {kwargs: {sign: -1}}}
    sweep: {trials: 1, seeds: 1, ranges: {agent.lr: [0.01]}}
"""
VALIDATION = "eval/validation_mean_return"


@pytest.mark.slow
def test_a_sweep_survives_a_kill_prunes_and_confirms_its_winner(tmp_path, monkeypatch):
    check_here(monkeypatch)
    project(RANGES)
    Path("trap.armed").touch()
    out = Path("my sweep?a=%20#1")  # all of which mean something in a URL
    command = ("sweep", "walk.yaml", "--out", out, "--json", "--jobs", 1, "--trials", 7)
    command += tuple(sets(f"env.kwargs.trap={tmp_path / 'trap'}"))
    assert rlbuf_in_a_new_process(*command).status == -9
    (begun,) = out.glob("trials-*/trial-0/spec.yaml")
    before = SpecSource.open(begun).get("env", "kwargs", "bonus")

    result = rlbuf(*command).json()
    assert not list(out.glob("trials-*/trial-*-*"))
    trials = result["trials"]
    bonuses = [trial["settings"]["env.kwargs.bonus"] for trial in trials]
    assert bonuses[0] == before and len(set(bonuses)) == 7
    assert {trial["outcome"] for trial in trials} == {"done", "pruned"}
    assert result["best"]["settings"]["env.kwargs.bonus"] == max(bonuses)
    given, tuned = result["variants"]
    assert (
        tuned["seeds"] == [0] != [SpecSource.open(begun).get("seed")]
        and tuned["iqm"] > given["iqm"]
    )
    ready = rlbuf("train", result["spec"], "--json").json()
    assert ready["eval"]["mean_return"] == tuned["scores"][0]
    assert rlbuf(*command).json()["reused"] == 2
    assert list(Path().glob("my*")) == [out] and (out / "optuna.db").stat().st_size

    # With no database, a trial that finds a run of other settings in its folder must not take it.
    (out / "optuna.db").unlink()
    shutil.rmtree(begun.parent)
    begun.parent.with_name("trial-1").rename(begun.parent)
    anew = rlbuf(*command, "--trials", 1)
    assert anew.json()["trials"] == trials[:1] and "a run with other settings" in anew.err
    assert SpecSource.open(begun).get("env", "kwargs", "bonus") == bonuses[1]

    write("helper.py", "PAY = 0.0")
    other = rlbuf(*command, "--trials", 1).json()
    assert other["reused"] == 0 and other["best"]["validation"] > trials[0]["validation"]


def test_trials_and_their_confirmation_go_by_the_best_weights(monkeypatch):
    """Training pays the opposite of evaluation, so it spoils the policy."""
    check_here(monkeypatch)
    write("lure.py", LURE)
    result = rlbuf("sweep", write("lure.yaml", LURE_SPEC), "--out", "study", "--json").json()
    (trial,) = Path("study").glob("trials-*/trial-0")
    scores = [line[VALIDATION] for line in metrics(trial) if VALIDATION in line]
    assert result["best"]["validation"] == pytest.approx(max(scores)) and max(scores) > scores[-1]
    ((run,),) = {tuple(variant["runs"]) for variant in result["variants"]}
    best, last = (
        rlbuf("eval", Path(run, name), "--trust", "--json").json()["mean_return"]
        for name in ("best", "checkpoint")
    )
    assert result["variants"][1]["scores"] == [best] and best > last


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ("{}", "must say what to tune"),
        ("{agent.lr: 3}", "a list of choices"),
        ("{agent.lr: {low: 1, high: 0.1}}", "low must be below high"),
        ("{agent.lr: {low: 0, high: 1, log: true}}", "above 0"),
        ("{agent.lr: {min: 0, max: 1}}", "It takes: low, high"),
        ("{seed: [1, 2]}", "nothing to tune"),
        ("{agent.gamma: {low: 0.5, high: 2}}", "walk.yaml:7: agent.gamma must be at most 1"),
    ],
)
def test_bad_ranges_are_refused_before_any_trial(ranges, cause, monkeypatch):
    check_here(monkeypatch)
    project(f"    sweep: {{ranges: {ranges}}}\n")
    assert cause in rlbuf("sweep", "walk.yaml").error()
    assert not Path("runs").exists()
