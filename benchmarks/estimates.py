"""How often `rlbuf estimate` is right, on processes whose truth is known.

    python benchmarks/estimates.py [PART...] [--seeds 0 1 2] [--data DIR] [--aside]

`rules` judges fixed rules from exported logs. `defaults` trains the default policy on each log, and
judges it from the same log. `stages` ranks the stages of a run on CartPole and Pendulum. `cost`
needs a quiet machine. The method was designed on seeds from 100, without the processes `--aside`.
"""

import argparse
import functools
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import processes
from gymnasium import spaces
from offline import COLLECTING_SEED, QUIET, fit, show
from scipy import signal, stats

from rlbuf.agents import Policy
from rlbuf.agents.spaces.actions import Actions
from rlbuf.readers.settings import StepsFile
from rlbuf.readers.steps.dataset import opened
from rlbuf.training import estimate, evaluate, load_policy, train
from rlbuf.training.tasks.estimates.candidates import Candidate, Learned
from rlbuf.training.tasks.estimates.logged import Logged
from rlbuf.training.tasks.estimates.report import Estimator, described

truth = functools.cache(processes.truth)


class Rule(Candidate):
    is_stochastic = False

    def __init__(self, actions, rule):
        self.actions, self.rule, self.rng = actions, rule, np.random.default_rng(0)

    def act(self, carry, obs):
        return carry, self.actions.encode(self.rule(obs, self.rng))


def exported(kind, rule, seed, folder, rows=None, others=0):
    """The `data` of a spec that names only the action and the reward. `others` are idle sensors."""
    table, rng = processes.log(kind, rule, seed, rows), np.random.default_rng(seed)
    for n in range(others):
        table[f"sensor {n}"] = signal.lfilter(
            [1], [1, -0.95], rng.normal(size=len(table["reward"]))
        )
    pl.DataFrame(table).write_csv(path := folder / "export.csv")
    return {"path": str(path), "map": {"action": list(kind.actions), "reward": "reward"}}


def is_covered(kind, logger, seen, rule):
    """Whether 95% of its true steps are in the log's range, with actions the logger may give."""
    obs, action, _, _, is_real = processes.played(kind, rule, 20, kind.steps or 1000, 9)
    obs, action, rng = obs[is_real][::5], action[is_real][::5], np.random.default_rng(0)
    tried = np.array([logger(obs, rng) for _ in range(200)])
    is_inside = ((seen.min(0) <= obs) & (obs <= seen.max(0))).all(1)
    return np.mean(is_inside & ((tried.min(0) <= action) & (action <= tried.max(0))).all(1)) >= 0.95


def judged(found, value, gain, matters=False):
    def holds(interval, true):
        low, high = interval
        return (low is None or low <= true) and (high is None or true <= high)

    is_bounded = None not in found["interval"]
    return {
        "the interval holds the truth": holds(found["interval"], value),
        "the same, where it has both ends": holds(found["interval"], value) if is_bounded else None,
        "the difference's interval holds it": holds(found["difference"]["interval"], gain),
        "wrong verdicts": found["verdict"] == ("worse" if gain > 0 else "better"),
        "a verdict": found["verdict"] != "unclear",
        "the same, if covered and far apart": found["verdict"] != "unclear" if matters else None,
    }


def tally(title, cases):
    print(title)
    for name in cases[0]:
        counted = [case[name] for case in cases if case[name] is not None]
        print(f"| {name} | {sum(counted)} of {len(counted)} |", flush=True)


def rules(options):
    everything = []
    for kind in options.processes:
        cases, choices = [], spaces.Discrete(kind.choices or 1)
        actions = Actions(choices if kind.choices else spaces.Box(-50, 50, (len(kind.actions),)))
        for logger, seed in ((logger, seed) for logger in kind.logs for seed in options.seeds):
            with opened(StepsFile(**exported(kind, logger, seed, options.scratch)), "") as data:
                estimator = Estimator(logged := Logged.of(data.record(), actions))
            covered = [r for r in kind.rules if is_covered(kind, logger, logged.points, r)]
            spread = np.ptp([truth(kind, rule) for rule in (*covered, *kind.logs)])
            for rule in kind.rules:
                gain = truth(kind, rule) - truth(kind, logger)
                found = described(*estimator(Rule(actions, rule)))
                matters = rule in covered and abs(gain) > spread / 10
                cases.append(judged(found, truth(kind, rule), gain, matters))
        tally(kind.__name__, cases)
        everything += cases
    tally("All", everything)


def defaults(options):
    """Beyond noise is by over a hundredth of the range of the process's rules."""
    cases, run = [], options.scratch / "run"

    def worth(kind, path):
        policy = load_policy(path)
        return processes.truth(kind, lambda obs, rng: policy.batch(obs).reshape(len(obs), -1))

    for kind in options.processes:
        noise = np.ptp([truth(kind, rule) for rule in kind.rules]) / 100
        for logger, seed in ((logger, seed) for logger in kind.logs for seed in options.seeds):
            data = exported(kind, logger, seed, options.scratch)
            fit({"data": data, "agent": "iql", "seed": seed}, run)
            best, last = worth(kind, run), worth(kind, run / "checkpoint")
            found, gain = estimate(run, data["path"]), best - truth(kind, logger)
            print(
                f"{kind.__name__}: the log {truth(kind, logger):.4g}, best {best:.4g}, last "
                f"{last:.4g}; {found['verdict']}, {found['difference']}",
                flush=True,
            )
            own = {"best is worse than last": best < last - noise, "worse than the log": gain < 0}
            cases.append(judged(found, best, gain) | own)
    tally("All", cases)


def policies(spec, every, folder):
    """Ten stages of one run, each with its return over 200 episodes."""
    if not (scores := folder / "scores.json").exists():
        fit(spec, folder / "run", *QUIET, f"train.steps={10 * every}", stop_after=1)
        returns = []
        for stage in range(10):
            train(folder / "run", stop_after=(stage + 1) * every)
            shutil.copytree(folder / "run/checkpoint", folder / str(stage), dirs_exist_ok=True)
            own = evaluate(folder / str(stage), episodes=200, changes=["env.num_envs=20"])
            returns.append(own["mean_return"])
        scores.write_text(json.dumps(returns))
    return [(folder / str(n), value) for n, value in enumerate(json.loads(scores.read_text()))]


def stages(options):
    """The data is the buffer of another run, which none of the ten policies has seen."""
    tasks = {
        "CartPole-v1": ({"kind": "dqn", "epsilon_final": 0.3, "max_grad_norm": 10}, 2000),
        "Pendulum-v1": ({"kind": "sac"}, 600),
    }
    for env, (agent, every) in tasks.items():
        ranks, cases = [], []
        for seed in options.seeds:
            folder, spec = options.data / f"stages-{env}-{seed}", {"env": env, "agent": agent}
            if not (path := folder / "other/buffer.npz").exists():
                pace = "train={steps: 60000, warmup_steps: 20000, updates_per_step: 0.25}"
                fit(spec, path.parent, *QUIET, f"seed={seed + COLLECTING_SEED}", pace)
            paths, values = zip(*policies(spec | {"seed": seed}, every, folder), strict=True)
            learned = [Learned(Policy(load_policy(own).agent), False) for own in paths]
            with opened(StepsFile(path=str(path)), "") as data:
                estimator = Estimator(Logged.of(data.record(), learned[0].actions))
            found = [described(*estimator(policy)) for policy in learned]
            ranks.append(stats.spearmanr([own["value"] for own in found], values).statistic)
            for own, value in zip(found, values, strict=True):
                cases.append(judged(own, value, value - own["logged"]["value"]))
        show(f"{env}, rank correlation", ranks, 2)
        tally(env, cases)


def cost(options):
    """The whole command, on 100,000 rows."""
    run = options.scratch / "run"
    for kind, others in ((processes.Room, 0), (processes.Reservoir, 0), (processes.Reactor, 17)):
        data = exported(kind, kind.logs[1], 0, options.scratch, 100_000, others)
        fit({"data": data | {"held_out": 0}, "agent": "iql"}, run, "train.updates=2000")
        start = time.perf_counter()
        command = [sys.executable, "-m", "rlbuf_cli", "estimate", run, "--data", data["path"]]
        subprocess.run(command, check=True, capture_output=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
        print(
            f"| {kind.__name__} | {time.perf_counter() - start:.0f} s | {peak:,.0f} MB so far |",
            flush=True,
        )


if __name__ == "__main__":
    parts = {f.__name__: f for f in (rules, defaults, stages, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--aside", action="store_true")
    options = parser.parse_args()
    options.processes = processes.KEPT_ASIDE if options.aside else processes.DESIGNED_ON
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        options.scratch, options.data = Path(scratch), (options.data or Path(scratch)).absolute()
        options.data.mkdir(exist_ok=True)
        for part in options.parts:
            parts[part](options)
