"""The public surface of whichever rlbuf is installed, and what one surface lacks of another.

Each of SECTIONS gives a flat mapping, and needs `runs.write_inputs()` first. A key that ends in
`()` holds parameters, one that ends in `(at least)` a list that may grow, and any other a value.
"""

import importlib
import inspect
import re
from enum import Enum
from pathlib import Path

import gymnasium as gym
import numpy as np
import typer
import yaml
from gymnasium.envs.registration import load_env_creator

from rlbuf import agents, buffers
from rlbuf.training import Callback, Worker, load_policy, train
from rlbuf_cli.app import app

from .replaying import metrics, rlbuf
from .runs import HERE, specs

PACKAGES = ("rlbuf.buffers", "rlbuf.agents", "rlbuf.envs", "rlbuf.training", "rlbuf_cli")
SPECS = specs(steps=20, hidden=[4], batch_size=4)


def parameters(function):
    """As a `def` lists them."""
    found = []
    for part in inspect.signature(function).parameters.values():
        if part.kind is part.KEYWORD_ONLY and not any(text[0] == "*" for text in found):
            found.append("*")
        text = str(part.replace(annotation=part.empty))
        found.append(f"{text} (by position)" if part.kind is part.POSITIONAL_ONLY else text)
    return found


def accepts(new, old):
    """Whether every call that suits the old parameters means the same to the new."""

    def positional(texts):
        end = next((i for i, text in enumerate(texts) if text[0] == "*"), len(texts))
        return [text.partition("=")[0] for text in texts[:end]]

    bare = [text.partition("=")[0] for text in new]
    return (
        positional(new)[: len(positional(old))] == positional(old)
        and all(text in new or text in bare for text in old if text != "*")
        and all(text in old or "=" in text or text[0] == "*" for text in new)
    )


def lacking(old, new):
    """A line for each entry of the old section that the new one has lost or changed."""
    found = []
    for key, was in old.items():
        if key not in new:
            found.append(f"{key} is gone")
        elif key.endswith("(at least)"):
            found += [f"{key} has lost {part}" for part in was if part not in new[key]]
        elif not (accepts(new[key], was) if key.endswith("()") else new[key] == was):
            found.append(f"{key} was {was!r}, and is now {new[key]!r}")
    return found


def names():
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        public = {name: getattr(package, name) for name in package.__all__}
        for name, value in public.items():
            name = f"{package.__name__}.{name}"
            if not (isinstance(value, type) and issubclass(value, Exception | Enum)):
                found[f"{name}()"] = parameters(value)
            bases = getattr(value, "__mro__", ())[1:-1]
            if bases := [b for b in bases if b in public.values() or b.__module__ == "builtins"]:
                found[f"{name}, bases (at least)"] = [base.__name__ for base in bases]
    return found


def members():
    """Those that the docs name, or that a documented subclass needs."""
    buffer = buffers.Buffer(4, buffers.Prioritized())
    buffer.add([0.0], 0, 0.0, [1.0])
    context = agents.Context(gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2))
    agent = agents.DQN(agents.DQN.Settings(), context)
    network = agent.network(1)
    train(SPECS["worker"], out="members", stop_after=2)
    batch, steps = buffer.sample(1), buffer.steps()
    columns = "__len__ obs action reward next_obs terminated truncated extras"
    documented = {
        "Buffer": (
            buffer,
            "__len__ add extend add_step cut sample epoch get steps ids update dropped_updates "
            "probabilities annotate clear save load sampler capacity n_step gamma notes",
        ),
        "Batch": (batch, f"{columns} discount weight ids to_torch"),
        "Steps": (steps, f"{columns} stream"),
        "SumTree": (buffers.SumTree(1), "set get locate total"),
        "Sampler": (
            buffer.sampler,
            "start add update probabilities draw state restore uses_errors follows_links rows rng",
        ),
        "Sampler.rows": (buffer.sampler.rows, "__len__ capacity read predecessors successors"),
        "Agent": (
            agent,
            "Settings build choose learn greedy network optimizer tensors normal settings actions "
            "rng progress takes_sequences",
        ),
        "Agent.actions": (agent.actions, "choices require_discrete"),
        "Agent.network": (network, "forward infer parameters"),
        "Agent.optimizer": (agent.optimizer(network), "minimize"),
        "Target": (agents.Target(network), "forward follow"),
        "Report": (agents.Report({}), "losses errors"),
        "Worker": (Worker(1), "demand report learn save load"),
        "Policy": (load_policy("members"), "__call__ batch reset value observation_space"),
        "Callback": (Callback(), "on_log on_validation on_eval on_checkpoint"),
    }
    found = {}
    for owner, (instance, listed) in documented.items():
        for name in listed.split():
            if inspect.ismethod(value := getattr(instance, name, None)):
                found[f"{owner}.{name}()"] = parameters(value)
            elif hasattr(instance, name):
                found[f"{owner}.{name}"] = True
    return found


def commands():
    group, found = typer.main.get_command(app), {}
    for name, command in {"": group, **group.commands}.items():
        name, place = f"rlbuf {name}".strip(), 0
        found[f"{name}, optional (at least)"] = optional = []
        for part in command.params:
            is_argument = part.param_type_name == "argument"
            place += is_argument
            takes = "many" if part.multiple or part.nargs < 0 else "one"
            for flag in [f"argument {place}"] if is_argument else part.opts:
                found[f"{name} {flag}"] = {
                    "takes": "nothing" if getattr(part, "is_flag", False) else takes,
                    "default": None if part.default is None else str(part.default),
                }
                optional += [] if part.required else [flag]
    return found


def parts():
    """Agents, samplers and views with their settings; envs with their arguments; examples."""
    listed, found = rlbuf("list"), {}
    for name in [*listed["agents"], *listed["samplers"], *listed["views"]]:
        found[name] = True
        found |= {f"{name}.{s['name']}": s["default"] for s in rlbuf("list", name)["settings"]}
    for agent in (getattr(agents, name) for name in agents.__all__):
        if isinstance(agent, type) and issubclass(agent, agents.Agent):
            for key, field in agent.Settings.model_json_schema()["properties"].items():
                forms = field.get("anyOf", [field])
                if choices := [choice for form in forms for choice in form.get("enum", ())]:
                    found[f"{agent.__name__}.{key}, choices (at least)"] = choices
    for name in listed["envs"]:
        if name.startswith("rlbuf/"):
            found[f"{name}()"] = parameters(load_env_creator(gym.spec(name).entry_point))
            if gym.spec(name).vector_entry_point:
                found[f"{name} has a vector env"] = True
    return found | {"examples (at least)": listed["examples"]}


def leaves(value, path=""):
    """Each dotted path with its value. A list's items share the path `list[]`."""
    if path:
        yield path, value
    if isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(part, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for part in value:
            if isinstance(part, dict):
                yield from leaves(part, f"{path}[]")


def settings():
    """The spec that a run saves, when it was given as little as possible."""
    least = {
        "env": {"env": "Pendulum-v1", "agent": "ddpg", "cluster": {}},
        "buffer": {"data": "pendulum.npz", "agent": "td3"},
        "log": {"data": "ratings.csv", "agent": "bc"},
    }
    found = {}
    for task, spec in least.items():
        train(spec, out=task, stop_after=1)
        for key, value in leaves(yaml.safe_load(Path(task, "spec.yaml").read_text())):
            if not (value and isinstance(value, dict)):
                found[f"{key}, on {task}"] = Path(value).name if key == "data.path" else value
    # No run saves its sweep section. Another test holds the reference to the code.
    reference = (HERE.parent.parent / "docs" / "reference.md").read_text(encoding="utf-8")
    table = reference.partition("# sweep\n")[2].partition("\n#")[0]
    for key, default in re.findall(r"(?m)^\| `(\w+)` \| `(.*?)`", table):
        found[f"sweep.{key}"] = yaml.safe_load(default)
    return found


def keys(label, *printed):
    paths = {path for one in printed for path, _ in leaves(one)}
    return {f"{label} (at least)": sorted(paths)}


def spec_file(name):
    Path(f"{name}.yaml").write_text(yaml.safe_dump(SPECS[name]))
    return f"{name}.yaml"


def printed_about_runs():
    """The keys that commands print with --json, and those of metrics.jsonl."""
    found = {}
    for kind, run in {"an env": "dqn_hindsight_rank", "a log": "log_flat_ddpg"}.items():
        found |= keys(f"train on {kind}", rlbuf("train", spec_file(run), "--out", run))
        found |= keys(f"metrics on {kind}", *metrics(run))
        found |= keys(f"eval on {kind}", rlbuf("eval", run))
        found |= keys(f"inspect a run on {kind}", rlbuf("inspect", run))
        found |= keys(f"inspect a checkpoint on {kind}", rlbuf("inspect", f"{run}/best"))
    train(SPECS["table_iql"], out="table_iql")
    odd = {"obs": np.zeros((100, 1)), "action": np.zeros(100), "reward": np.zeros(100)}
    np.savez("odd.npz", **odd)
    Path("titles.csv").write_text("item,title\n" + "".join(f"{i},Film {i}\n" for i in range(40)))
    for command in (
        "inspect pendulum.npz",
        "inspect pendulum.npz --episode 0",
        "inspect odd.npz",
        "inspect ratings.csv",
        "recommend log_flat_ddpg --user 1 --titles titles.csv",
        "recommend log_flat_ddpg --history 1,2",
        "recommend log_flat_ddpg --all --out all.csv",
        "plot dqn_hindsight_rank --out plot.svg",
        "report dqn_hindsight_rank",
        "estimate table_iql --data steps.csv",
        "act table_iql --input steps.csv --out acted.csv",
        "export pendulum.npz --out rows-v0",
        "init",
        "list",
        "list ppo",
    ):
        found |= keys(command, rlbuf(*command.split()))
    return found


def printed_by_onnx_exports():
    for run in ("worker", "log_flat_ddpg"):
        train(SPECS[run], out=run)
    sources = {"policy.onnx": "worker", "bundle": "log_flat_ddpg"}
    found = {}
    for out, source in sources.items():
        found |= keys(f"export --out {out}", rlbuf("export", source, "--out", out))
    return found


def printed_by_studies():
    spec, options = spec_file("worker"), ["--seeds", 1, "--jobs", 1]
    ranges = ["--set", "sweep.ranges={agent.lr: [0.01]}", "--trials", 1]
    found = keys("sweep", rlbuf("sweep", spec, *ranges, *options, "--out", "study"))
    return found | keys("compare", rlbuf("compare", spec, *options, "--out", "study"))


SECTIONS = {
    section.__name__: section
    for section in (
        names, members, commands, parts, settings,
        printed_about_runs, printed_by_onnx_exports, printed_by_studies,
    )
}  # fmt: skip
