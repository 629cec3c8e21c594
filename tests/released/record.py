"""Record what a release promises: cd tests && python -m released.record VERSION [TREE]

That release must be the installed one, as it writes every stored file and every expected result.
With TREE, a checkout of it, its docs are recorded too. Set OMP_NUM_THREADS=1, as the tests do.
"""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import yaml

import rlbuf_cli
from rlbuf.buffers import Buffer

from . import manual, runs
from .replaying import STUDIES, add_rows, arithmetic, printed, replay, rlbuf

SCRATCH = Path("/tmp/fixtures")  # a run's spec names its files in full, so keep the name neutral
STEPS, PAUSE = 40, 27
STUDY = """
env: {id: Pendulum-v1, kwargs: {max_episode_steps: 100}}
agent: {kind: ddpg, hidden: [4], batch_size: 4, lr: 0.01}
buffer: {capacity: 20, sampler: prioritized}
train: {steps: 20_000, updates_per_step: 0.001, device: cpu}  # long enough to be interrupted
eval: {episodes: 2, max_steps: 9}
log: {every: 10_000}
sweep: {trials: 2, seeds: 1, prune: true, ranges: {agent.lr: {low: 0.02, high: 0.1, log: true}}}
"""


@contextlib.contextmanager
def scratch():
    SCRATCH.mkdir()
    try:
        with contextlib.chdir(SCRATCH):
            yield
    finally:
        shutil.rmtree(SCRATCH)


def interrupt(command, out):
    """Presses Ctrl-C in the study's second run."""
    process = subprocess.Popen([sys.executable, "-m", "rlbuf_cli", *command, "--out", out])
    while process.poll() is None:
        if sum(path.stat().st_size > 0 for path in Path(out).rglob("metrics.jsonl")) == 2:
            break
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    steps = [rlbuf("inspect", path)["step"] for path in Path(out).rglob("checkpoint")]
    assert len(steps) == 2 and 0 < min(steps) < max(steps), steps


def write_files(version):
    """Gives each one's path, after the function in replaying.py that opens it."""
    for name, spec in runs.specs(version, STEPS, hidden=[4], batch_size=4).items():
        Path("spec.yaml").write_text(yaml.safe_dump(spec))
        rlbuf("train", "spec.yaml", "--out", name, "--stop-after", PAUSE)
        Path("spec.yaml").unlink()
        yield "run", name

    for sampler in ("uniform", "prioritized", "pser", "lap", "rank", "top_k"):
        buffer = Buffer(16, sampler, n_step=2, seed=0)
        add_rows(buffer, range(22))
        buffer.update(buffer.ids, 3 * np.cos(np.arange(16)))
        buffer.save(f"{sampler}.npz")
        yield "buffer", f"{sampler}.npz"

    worker = rlbuf_cli.Worker(1, batch_size=4, hidden=[4], warmup=4, seed=0)
    for task in np.linspace(0, 1, 8)[:, None]:
        worker.report(task, worker.demand(task), task[0])
        worker.learn()
    worker.save("saved_worker")
    yield "worker", "saved_worker"

    Path("study.yaml").write_text(STUDY)
    for name, command in STUDIES.items():
        rlbuf(*command.split(), "--out", f"{name}_finished")
        interrupt(command.split(), f"{name}_stopped")
        yield "finished_study", f"{name}_finished"
        yield from (("study", f"{name}_{end}") for end in ("finished", "stopped"))


def anonymous(member):
    if not member.name.endswith(("__pycache__", ".png")):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write_json(path, values):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in values.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_files(version, folder):
    with scratch():
        runs.write_inputs()
        cases = list(write_files(version))
        with tarfile.open(folder / "files.tar.xz", "w:xz", preset=9) as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=anonymous)
        results = {f"{kind} {path}": replay(kind, path) for kind, path in cases}
    write_json(folder / "results.json", {"arithmetic": arithmetic()} | results)


def literal(dumper, text):
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" * ("\n" in text))


def record_manual(tree, folder):
    pages = [tree / "README.md", *sorted((tree / "docs").glob("*.md"))]
    examples = {page.stem: manual.blocks(page) for page in pages if page.stem != "architecture"}
    examples = {page: blocks for page, blocks in examples.items() if blocks}
    yaml.add_representer(str, literal)
    (folder / "examples.yaml").write_text(yaml.dump(examples, allow_unicode=True), "utf-8")
    keys = {}
    for page in manual.scripts(examples):
        with scratch():
            keys[page] = manual.follow(page, examples)
    write_json(folder / "keys.json", keys | {"offered": manual.offered()})


if __name__ == "__main__":
    version, *trees = sys.argv[1:]
    assert version in printed("--version"), "another rlbuf is installed"
    (folder := runs.HERE / version).mkdir(exist_ok=True)
    record_files(version, folder)
    for tree in trees:
        record_manual(Path(tree).absolute(), folder)
