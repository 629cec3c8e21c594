"""Whether two commits learn the same weights, bit for bit, in the runs of tests/released/runs.yaml.

python benchmarks/same_weights.py [OLD [NEW]] [--only RUN...] [--cache FOLDER]

OLD is rlbuf 0.2.0 and NEW the working tree, unless they are given. A commit's source and weights
are kept in the cache, so only its first use is slow. Exits with 1 on any difference.
"""

import argparse
import hashlib
import importlib.metadata
import json
import os
import runpy
import subprocess
import sys
import tarfile
import tempfile
import traceback
from pathlib import Path

import numpy as np
import yaml
from llvmlite import binding
from safetensors.numpy import load_file

RELEASE = "deb0bd8"
ROOT = Path(__file__).resolve().parent.parent
RUNS = ROOT / "tests" / "released"
SIZES = {"steps": 120, "hidden": [32, 24], "batch_size": 20}


def train_all(tree: Path, out: Path, names: list[str]) -> None:
    """Runs in a process of its own, which imports rlbuf from `tree`."""
    from rlbuf.training import train

    runs = runpy.run_path(str(RUNS / "runs.py"))
    runs["write_inputs"]()
    specs = runs["specs"](None, **SIZES)
    for name in names:
        try:
            train(specs[name], out=name)
            manifest = json.loads(Path(name, "checkpoint", "manifest.json").read_text())
            weights = Path(name, "checkpoint", manifest["weights"]["file"])
            weights.replace(out / f"{name}.safetensors")
        except Exception:  # it shows as a run with no weights, and the others go on
            traceback.print_exc()
    for name, module in list(sys.modules.items()):
        file = name.startswith("rlbuf") and getattr(module, "__file__", None)
        if file and tree not in Path(file).resolve().parents:
            raise SystemExit(f"{name} came from {file}, not from {tree}")


def extracted(commit: str, cache: Path) -> Path:
    git = ["git", "-C", str(ROOT)]
    tree = cache / subprocess.check_output([*git, "rev-parse", commit], text=True).strip()
    if not tree.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            subprocess.run([*git, "archive", "-o", f"{scratch}/tree.tar", commit], check=True)
            with tarfile.open(f"{scratch}/tree.tar") as archive:
                archive.extractall(f"{scratch}/tree", filter="data")
            os.rename(f"{scratch}/tree", tree)
    return tree


def fingerprint() -> str:
    """Of all that the weights depend on, besides the commit."""
    inputs = [RUNS / "runs.py", RUNS / "runs.yaml", *sorted(RUNS.glob("inputs/*.py"))]
    files = [path.read_bytes() for path in inputs]
    libraries = ("torch", "numpy", "numba", "scipy", "gymnasium")
    versions = [importlib.metadata.version(name) for name in libraries]
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return hashlib.sha256(repr((SIZES, files, versions, processor)).encode()).hexdigest()[:12]


def weights_of(commit: str | None, names: list[str], cache: Path) -> dict[str, dict]:
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        tree = ROOT if commit is None else extracted(commit, cache)
        out = Path(scratch, "weights") if commit is None else Path(f"{tree}-{fingerprint()}")
        out.mkdir(exist_ok=True)
        files = {name: out / f"{name}.safetensors" for name in names}
        if missing := [name for name in names if not files[name].exists()]:
            print(f"training {len(missing)} runs on {commit or ROOT}", file=sys.stderr)
            path = Path(scratch, "path")
            path.mkdir()
            (path / "rlbuf").symlink_to(tree)
            (path / "rlbuf_cli").symlink_to(tree / "rlbuf_cli")
            command = [sys.executable, "-Wignore", Path(__file__).resolve(), "--child", tree, out]
            environment = os.environ | {"PYTHONPATH": str(path)}
            subprocess.run([*command, *missing], cwd=scratch, env=environment, check=True)
        return {name: load_file(file) for name, file in files.items() if file.exists()}


def difference(old: dict[str, np.ndarray] | None, new: dict[str, np.ndarray] | None) -> str:
    if not old or not new:
        return f"the {'new' if old else 'old'} commit's run failed"
    if old.keys() != new.keys():
        return f"lost {sorted(old.keys() - new.keys())}, gained {sorted(new.keys() - old.keys())}"
    if names := [k for k in old if (old[k].shape, old[k].dtype) != (new[k].shape, new[k].dtype)]:
        return f"other shapes or dtypes in {names}"
    changed = [k for k in old if old[k].tobytes() != new[k].tobytes()]
    if not changed:
        return ""
    gap, name = max((np.abs(old[k].astype(float) - new[k]).max(), k) for k in changed)
    return f"{len(changed)} of {len(old)} arrays, most of all {name}, by {gap:.1e}"


def main() -> int:
    groups = yaml.safe_load((RUNS / "runs.yaml").read_text(encoding="utf-8"))
    names = [name for group in groups.values() for name in group]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", nargs="?", default=RELEASE)
    parser.add_argument("new", nargs="?")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="RUN")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rlbuf-same-weights")
    given = parser.parse_args()
    given.cache.mkdir(parents=True, exist_ok=True)
    old, new = (weights_of(c, given.only, given.cache.resolve()) for c in (given.old, given.new))
    differences = {name: difference(old.get(name), new.get(name)) for name in given.only}
    for name, found in differences.items():
        print(f"{name:22}", f"DIFFERS: {found}" if found else f"same, in {len(old[name])} arrays")
    return int(any(differences.values()))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        train_all(Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
    else:
        sys.exit(main())
