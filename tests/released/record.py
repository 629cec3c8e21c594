"""Record what a release promises: cd tests && python -m released.record VERSION COMMIT

The rlbuf that Python imports must be that commit's. A release's folder is never made again.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import yaml

from rlbuf.training import train

from . import runs, surface
from .replaying import arithmetic, replay

SCRATCH = Path("/tmp/fixtures")  # a run's spec names its files in full, so keep the name neutral
STEPS, PAUSE = 40, 27
INPUTS = "parts.py", "installed/scaling.py", "ratings.csv", "steps.csv", "pendulum.npz"


@contextlib.contextmanager
def scratch():
    SCRATCH.mkdir()
    try:
        with contextlib.chdir(SCRATCH):
            runs.write_inputs()
            yield
    finally:
        shutil.rmtree(SCRATCH)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def record_runs(folder):
    specs = runs.specs(STEPS, hidden=[4], batch_size=4)
    with scratch():
        for name, spec in specs.items():
            train(spec, out=name, stop_after=PAUSE)
        with tarfile.open(folder / "runs.tar.xz", "w:xz") as archive:
            for name in (*INPUTS, *specs):
                archive.add(name, filter=anonymous)
        results = {name: replay(name) for name in specs}
    (folder / "arithmetic.json").write_text(json.dumps(arithmetic(), indent=1) + "\n")
    lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in results.items()]
    (folder / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_surface(folder):
    sections = {}
    for name, section in surface.SECTIONS.items():
        with scratch():
            sections[name] = section()
    text = yaml.safe_dump(sections, sort_keys=False, default_flow_style=None, width=100)
    (folder / "surface.yaml").write_text(text)


def record_examples(folder, commit):
    """Each page's Python, and the specs on the same page. No formatter touches a .txt."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=runs.HERE.parent.parent, text=True)

    (folder / "examples").mkdir()
    for page in git("ls-tree", "--name-only", commit, "docs/", "README.md").split():
        if page.endswith(".md") and "```python" in (text := git("show", f"{commit}:{page}")):
            for language, suffix in (("python", "py.txt"), ("yaml", "yaml")):
                blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)
                for number, block in enumerate(blocks, 1):
                    (folder / f"examples/{Path(page).stem}-{number}.{suffix}").write_text(block)


if __name__ == "__main__":
    version, commit = sys.argv[1:]
    (runs.HERE / version).mkdir()
    record_examples(runs.HERE / version, commit)
    record_surface(runs.HERE / version)  # before the runs register parts of their own
    record_runs(runs.HERE / version)
