"""Learning from data: iql beside bc and d3rlpy, ICU-Sepsis, and demonstrations.

    python benchmarks/offline.py [PART...] [--seeds 0 1 2 3 4] [--data DIR] [--d3rlpy PYTHON]

Settings are tuned on other seeds (100 and up). `--data` keeps what was collected. d3rlpy pins
gymnasium, so it needs an environment of its own; `sepsis` needs `pip install icu-sepsis`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import runs

from rlbuf.buffers import Buffer
from rlbuf.envs.collect.episodes import Purpose, episode_seed
from rlbuf.training import Callback, estimate, evaluate, train
from rlbuf.training.saved.checkpoints import Checkpoint

COLLECTING_SEED, UPDATES, EPISODES = 1000, 20_000, 30
QUIET = ["eval={every: 0, episodes: 1}"]


def fit(spec: object, out: Path, *changes: str, **options: object) -> dict:
    return train(spec, out=out, changes=changes, overwrite=True, **options)


def show(name: str, values: list[float], digits: int = 0) -> None:
    each = ", ".join(f"{value:,.{digits}f}" for value in values)
    print(f"| {name} | {statistics.median(values):,.{digits}f} | {each} |", flush=True)


def mixed(env: str, folder: Path) -> Path:
    """All that SAC met as it learned from nothing, and on Pendulum thrice as many random steps."""
    run = folder / env
    if not (run / "buffer.npz").exists():
        pace = {"steps": 100_000, "warmup_steps": 10_000}
        if env == "Pendulum-v1":
            pace = {"steps": 60_000, "warmup_steps": 45_000}
        spec = {"env": env, "agent": "sac", "train": pace, "seed": COLLECTING_SEED}
        fit(spec, run, *QUIET, *runs.plain("", "sac"))
    return run / "buffer.npz"


def d3rlpy(options: argparse.Namespace, data: Path, run: Path, updates: int) -> dict:
    """With the settings of our run, and on its test episodes."""
    spec, steps = Checkpoint(run).source().values, Buffer.load(data).steps()
    names = ("obs", "action", "reward", "terminated", "truncated")
    np.savez(run / "peer.npz", **{name: getattr(steps, name) for name in names})
    seeds = [
        episode_seed(spec["seed"], Purpose.TEST, 0, n) for n in range(spec["eval"]["episodes"])
    ]
    job = json.dumps([spec["env"]["id"], spec["agent"], spec["seed"], updates, seeds])
    script = Path(__file__).with_name("d3rlpy_peer.py")
    output = subprocess.check_output([options.d3rlpy, script, run / "peer.npz", job], text=True)
    return json.loads(output.splitlines()[-1])


def iql(options: argparse.Namespace) -> None:
    for env in ("Pendulum-v1", "HalfCheetah-v5"):
        data, run = mixed(env, options.data), options.scratch / "run"
        steps = Buffer.load(data).steps()
        print(f"{env}: the data's mean return is {steps.reward.sum() / steps.truncated.sum():,.0f}")
        spec = {"data": str(data), "env": {"id": env, "normalize": True}}
        scores = {"bc": [], "iql": []} | ({"d3rlpy": []} if options.d3rlpy else {})
        for seed in options.seeds:
            changes = [f"seed={seed}", f"train.updates={UPDATES}", f"eval.episodes={EPISODES}"]
            for agent in ("bc", "iql"):
                scores[agent].append(
                    fit(spec, run, f"agent={agent}", *changes)["eval"]["mean_return"]
                )
            if options.d3rlpy:
                scores["d3rlpy"].append(d3rlpy(options, data, run, UPDATES)["mean_return"])
        for name, values in scores.items():
            show(name, values)


def speed(options: argparse.Namespace) -> None:
    """Needs a quiet machine."""
    data, run = mixed("HalfCheetah-v5", options.data), options.scratch / "run"
    spec = {"data": str(data), "env": {"id": "HalfCheetah-v5", "normalize": True}, "agent": "iql"}
    for width, updates in ((64, 3000), (256, 1000)):
        changes, times = (
            [*QUIET, f"agent.hidden=[{width}, {width}]", f"train.updates={updates}"],
            [],
        )
        for _ in range(3):
            ours = fit(spec, run, *changes)["seconds"]
            times.append((ours, d3rlpy(options, data, run, updates)["seconds"]))
        ours, theirs = 1e6 * np.median(times, 0) / updates
        ratio = statistics.median(b / a for a, b in times)
        print(
            f"| {width} x {width} | {ours:,.0f} µs | {theirs:,.0f} µs | {ratio:.1f}x |", flush=True
        )


def sepsis(options: argparse.Namespace) -> None:
    name, data, run = (
        "icu_sepsis:Sepsis/ICU-Sepsis-v2",
        options.data / "sepsis",
        options.scratch / "run",
    )
    env, found = gym.make(name), {}
    clinicians = env.unwrapped.expert_policy.cumsum(1)
    data.mkdir(exist_ok=True)

    def logged(seed: int) -> Path:
        if not (path := data / f"{seed}.npz").exists():
            buffer, rng = Buffer(10**6), np.random.default_rng(seed)
            for _ in range(20_000):
                obs, is_over = env.reset(seed=int(rng.integers(2**62)))[0], False
                while not is_over:
                    action = int(clinicians[obs].searchsorted(rng.random() * clinicians[obs, -1]))
                    after, reward, *ends, _ = env.step(action)
                    buffer.add(int(obs), action, reward, int(after), *ends)
                    obs, is_over = after, any(ends)
            buffer.save(path)
        return path

    for seed in options.seeds:
        own, fresh = logged(seed), logged(seed + COLLECTING_SEED)
        spec = {"data": str(own), "env": name, "seed": seed, "train": {"updates": 10_000}}
        for agent in ("bc", "iql"):
            truth = fit(spec, run, f"agent={agent}", "eval.episodes=10000", "env.num_envs=16")
            figures = {"true": truth["eval"]["mean_return"]}
            for label, path in (("estimated from its own rows", own), ("from others", fresh)):
                result = estimate(run, path)
                figures[label] = result["estimates"]["fqe"]["value"]
            figures["half the interval"] = np.diff(result["estimates"]["fqe"]["interval"])[0] / 2
            figures["clinicians"] = result["logged"]["value"]
            for label, value in figures.items():
                found.setdefault(f"{agent}, {label}", []).append(value)
    for label, values in found.items():
        show(label, values, 3)


class Solved(Callback):
    step = np.inf

    def on_validation(self, step: int, result: dict) -> bool:
        self.step = step if result["mean_return"] >= -120 else self.step
        return self.step == step


def demonstrations(options: argparse.Namespace) -> None:
    """Steps until 20 validation episodes first average -120."""
    shown, run = options.data / "mountaincar.npz", options.scratch / "run"
    if not shown.exists():
        fit(
            "mountaincar-dqn",
            run,
            f"seed={COLLECTING_SEED}",
            *QUIET,
            *runs.plain("mountaincar-dqn"),
        )
        evaluate(run, episodes=10, record=shown)
    given = f"buffer.demonstrations.path={shown}"
    variants = {
        "none": [],
        "a quarter": [given],
        "without cloning": [given, "buffer.demonstrations.cloning=0"],
    }
    for name, changes in variants.items():
        steps = []
        for seed in options.seeds:
            own = [f"seed={seed}", "eval={every: 2000, episodes: 20}", *changes]
            fit(
                "mountaincar-dqn",
                run,
                *runs.plain("mountaincar-dqn"),
                *own,
                callbacks=[solved := Solved()],
            )
            steps.append(solved.step)
        show(name, steps)


def warm_starts(options: argparse.Namespace) -> None:
    """A clone of 20 good episodes, and the lowest and the last score of runs that go on from it."""
    clone, run, found = options.scratch / "clone", options.scratch / "run", {}
    for env, agents in (("Pendulum-v1", ("sac", "td3", "ppo")), ("CartPole-v1", ("dqn", "ppo"))):
        if not (shown := options.data / f"good-{env}.npz").exists():
            example = "pendulum-sac" if "sac" in agents else "cartpole-ppo"
            own = *runs.plain(example), *runs.SWING * ("sac" in agents)
            fit(example, run, f"seed={COLLECTING_SEED}", *QUIET, *own)
            evaluate(run, episodes=20, record=shown, stochastic=True)
        for seed in options.seeds:
            spec = {"env": env, "seed": seed, "eval": {"episodes": 10}}
            first = fit(spec | {"data": str(shown), "agent": "bc"}, clone)["eval"]["mean_return"]
            found.setdefault(f"{env}, bc", []).append(first)
            for agent in agents:
                changes = [f"train={{steps: 20000, init_from: {clone}}}", "eval.every=2000"]
                changes += ["agent.max_grad_norm=10"] * (agent == "dqn") + runs.plain("", agent)
                fit(spec | {"agent": agent}, run, *changes)
                lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
                scores = [line["eval/mean_return"] for line in lines if "eval/mean_return" in line]
                for label, value in (
                    ("first half", min(scores[:5])),
                    ("lowest", min(scores)),
                    ("last", scores[-1]),
                ):
                    found.setdefault(f"{env}, {agent}, {label}", []).append(value)
    for label, values in found.items():
        show(label, values)


if __name__ == "__main__":
    parts = {f.__name__: f for f in (iql, speed, sepsis, demonstrations, warm_starts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--d3rlpy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        options.scratch, options.data = Path(scratch), (options.data or Path(scratch)).absolute()
        options.data.mkdir(exist_ok=True)
        for part in options.parts:
            if part != "speed" or options.d3rlpy:
                parts[part](options)
