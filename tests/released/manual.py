"""The examples in a release's user docs, and what its command lines print with --json."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import numpy as np

from .replaying import metrics, printed, rlbuf
from .runs import write_inputs

# What the docs offer in tables and prose, and not in a block.
MORE = {
    "about_an_env": """
        rlbuf train bitflip-dqn-her --set buffer.sampler=rank --set eval.every=20 --out run
        rlbuf eval run --episodes 2 --seed 1 --record episodes.npz
        rlbuf inspect run
        rlbuf inspect run/best
        rlbuf inspect episodes.npz --episode 0
        rlbuf inspect foreign.npz --map obs=pixels --bounds=-1,1
        rlbuf report run
        rlbuf export buffer.npz --out rows-v0
        rlbuf export run --out policy.onnx
        rlbuf init
        rlbuf list ppo
    """,
    "about_a_log": """
        rlbuf train movies-frame --set data.path=ratings.csv --set eval.every=1 --out run
        rlbuf eval run
        rlbuf inspect run
        rlbuf inspect run/best
        rlbuf recommend run --user 1 --allow stock.txt
        rlbuf recommend run --all --scores --out all.csv
        rlbuf export run --out bundle -k 10
    """,
}
SLOW = re.compile(
    r"rlbuf (compare|sweep|export run|simulate|\w+ (slate-ppo|\S+ .*shown|runs/shown))"
)
SHORT = "--set train.steps=40 --set train.warmup_steps=30 --set eval.episodes=1"
SHORT_ON_DATA = "--set train.updates=2"
# Under these, the keys are the names of the user's fields, of weights and of settings.
NAMED = ("fields", "weights", "inputs", "outputs", "settings", "by_history", "histograms")

PLANT = """
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Plant(CartPoleEnv):
    def __init__(self, size=1, tanks=1):
        super().__init__()

class Bonus(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 1
"""
REGISTER = PLANT + "\ngym.register({!r}, Plant, max_episode_steps=9)\n"
STAND_INS = {
    "config.yaml": "{env: Pendulum-v1, agent: ddpg}",
    "envs/my_env.py": REGISTER.format("MyEnv-v0"),
    "plant.py": REGISTER.format("Plant-v0"),
    "sim.py": PLANT,
    "shaping.py": PLANT,
    "hyperparams/dqn.yml": "CartPole-v1: {n_timesteps: 1000, policy: MlpPolicy, batch_size: 64}",
    "movies.csv": "item,title\n" + "".join(f"{item},Film {item}\n" for item in range(40)),
    "stock.txt": "1\n2\n3\n",
    "sales.csv": "payoff,price,profit\n" + "".join(f"{n}.5,{n % 7}.5,{n % 3}\n" for n in range(99)),
}


def blocks(page):
    """A page's code, by language."""
    found = {}
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8")):
        if language := {"py": "python", "yml": "yaml", "text": "", "bash": ""}.get(
            language, language
        ):
            found.setdefault(language, []).append(code)
    return found


def write_stand_ins():
    """For the files that the docs suppose the reader to have."""
    write_inputs()
    for name, text in STAND_INS.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    shutil.copy("pendulum.npz", "buffer.npz")
    np.savez("foreign.npz", pixels=np.zeros((100, 1)), action=np.zeros(100), reward=np.zeros(100))
    for name in ("today.csv", "impressions.csv"):
        shutil.copy("ratings.csv", name)
    rows = [line.split(",") for line in Path("ratings.csv").read_text().splitlines()[1:]]
    events = ("view", "view", "cart", "purchase", "scroll")
    shop = [f"{user},{item},{events[int(rating) - 1]},{time}" for user, item, rating, time in rows]
    Path("shop.csv").write_text("\n".join(["user,item,event,time", *shop]))
    dated = [f"{user}\t{item}\t{rating}/03/2020" for user, item, rating, _ in rows]
    Path("events.tsv.gz").write_bytes(
        gzip.compress("\n".join(["user\tsku\tdate", *dated]).encode())
    )


def scripts(examples):
    """Each page's command lines, but for those that need a cluster or Box2D."""
    texts = {page: "".join(code.get("sh", ())) for page, code in examples.items()} | MORE
    texts["offline"] += texts.pop("estimates")
    lines = {
        page: re.findall(r"rlbuf .*", text.replace("\\\n", "")) for page, text in texts.items()
    }
    return {
        page: found
        for page, found in lines.items()
        if found and page not in ("cluster", "samplers")
    }


def keys(value, path=""):
    """Each dotted path. A list's items share the path `list[]`."""
    if isinstance(value, list):
        return {key for part in value for key in keys(part, f"{path}[]")}
    found = set()
    if isinstance(value, dict) and not path.endswith(NAMED):
        for key, part in value.items():
            found |= {name := f"{path}.{key}".lstrip(".")} | keys(part, name)
    return found


def keys_printed(line):
    """Runs a command line, with its training cut short."""
    _, *words = shlex.split(line, comments=True)
    if ">" in words:
        Path(words[-1]).write_text(printed(*words[:-2]))
        return set()
    if "--resume" in words or "--out runs/stuck" in line:
        words += ["--set", "train.steps=400"]  # enough for an episode to end
    elif words[0] in ("train", "compare", "sweep"):
        is_on_data = re.search(r"movies-|heater|data=", line)
        words += (SHORT_ON_DATA if is_on_data else SHORT).split()
    words += {"compare": ["--seeds", 1], "sweep": ["--seeds", 1, "--trials", 1]}.get(words[0], [])
    result = rlbuf(*words)
    found = keys(result)
    if words[0] == "train":
        found |= keys(metrics(result["run_dir"]), "metrics")
    return found


def follow(page, examples, slow=True):
    """The keys that each of a page's command lines prints."""
    write_stand_ins()
    if page == "walkthrough":
        Path("tank.py").write_text(examples[page]["python"][0])
    if page == "offline":
        exec(examples[page]["python"][0].replace("range(2000)", "range(40)"), {})
        Path("heater.yaml").write_text(*examples[page]["yaml"])
    lines = [line for line in scripts(examples)[page] if slow or not SLOW.match(line)]
    return {line: sorted(keys_printed(line)) for line in lines}


def offered():
    """Each command's flags, what `rlbuf list` names, and each part's settings."""
    found = {"rlbuf": printed("--help")}
    for command in re.findall(r"(?m)^  (\w+) ", found["rlbuf"].partition("Commands:")[2]):
        if command.islower():
            found[f"rlbuf {command}"] = printed(command, "--help")
    found = {
        name: sorted({*re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)})
        for name, text in found.items()
    }
    listed = rlbuf("list")
    found["envs"] = [name for name in listed["envs"] if name.startswith("rlbuf/")]
    for role in ("agents", "samplers", "views"):
        for name in listed[role]:
            found[name] = [setting["name"] for setting in rlbuf("list", name)["settings"]]
    return found | {"examples": list(listed["examples"])}
