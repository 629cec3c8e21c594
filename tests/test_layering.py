import ast
import graphlib
import importlib.util
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from rlbuf.buffers import Buffer
from rlbuf.core.data import jit

ROOT = Path(__file__).parent.parent
LAYERS = {"core": 0, "buffers": 1, "agents": 2, "envs": 2, "readers": 3, "training": 4}
LAYERS |= {"recsys": 5, "rlbuf_cli": 6}


def imports(folder):
    """(file, name) for all that the folder's files import, anywhere in them, with names in full."""
    for path in (ROOT / folder).rglob("*.py"):
        file = path.relative_to(ROOT)
        package = ".".join(["rlbuf", *file.parent.parts])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def source_of(name):
    """The path, without .py, of our file that an imported name comes from. Otherwise None."""
    parts = name.removeprefix("rlbuf.").split(".") if name.startswith("rlbuf") else []
    for stem in (Path(*parts[:length]) for length in range(len(parts), 0, -1)):
        for file in (stem, stem / "__init__"):
            if file.with_suffix(".py").name in files_in(file.parent):
                return file
    return None


def files_in(folder):
    """By their exact names, also where the file system ignores case."""
    return {path.name for path in (ROOT / folder).glob("*.py")}


EDGES = {
    (file.with_suffix(""), source)
    for folder in LAYERS
    for file, name in imports(folder)
    if (source := source_of(name))
}


def test_imports_point_down():
    across = {(a, b) for a, b in EDGES if a.parts[0] != b.parts[0]}
    assert len(across) > 100
    assert [(a, b) for a, b in across if LAYERS[a.parts[0]] <= LAYERS[b.parts[0]]] == []


def test_no_files_or_sub_packages_import_each_other():
    """Among its siblings, a sub-package counts as one."""
    graph = defaultdict(set)
    for a, b in EDGES:
        shared = next(
            (n for n, (x, y) in enumerate(zip(a.parts, b.parts, strict=False)) if x != y), 0
        )
        graph[a].add(b)
        graph[a.parts[: shared + 1]].add(b.parts[: shared + 1])
    graphlib.TopologicalSorter(graph).prepare()  # which raises, naming the cycle


@pytest.mark.parametrize("folder", ["agents", "envs"])
def test_agents_and_envs_know_only_core(folder):
    used = {b.parts[0] for a, b in EDGES if a.parts[0] == folder != b.parts[0]}
    assert used == {"core"}


def names_in_kernels(file):
    return {
        node.id
        for function in ast.walk(ast.parse((ROOT / file).read_text(encoding="utf-8")))
        if isinstance(function, ast.FunctionDef)
        and re.search("kernel|routine|emitted", "".join(map(ast.unparse, function.decorator_list)))
        for node in ast.walk(ast.Module(function.body, []))
        if isinstance(node, ast.Name)
    }


@pytest.mark.parametrize("folder", ["buffers", "agents", "recsys"])
def test_a_kernels_cache_watches_every_file_that_it_takes_a_name_from(folder):
    taken = set()
    for file in (path.relative_to(ROOT) for path in (ROOT / folder).rglob("*.py")):
        used, package = names_in_kernels(file), ".".join(["rlbuf", *file.parent.parts])
        for node in ast.parse((ROOT / file).read_text(encoding="utf-8")).body:
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                source = source_of(f"{module}.{alias.name}")
                if source and (alias.asname or alias.name) in used:
                    taken.add((ROOT / file.parent, (ROOT / source).with_suffix(".py").resolve()))
    assert [(a, b) for a, b in taken if b not in map(Path.resolve, jit.watched(a))] == []


def test_buffers_need_only_numpy_and_numba():
    allowed = ("rlbuf", "numpy", "numba", "llvmlite", *sys.stdlib_module_names)
    others = {
        (f.as_posix(), n)
        for f, n in (*imports("buffers"), *imports("core"))
        if n.split(".")[0] not in allowed
    }
    assert others == {("core/data/batch.py", "torch")}


@pytest.mark.parametrize("folder", ["training", "readers", "agents", "envs"])
def test_only_recsys_knows_of_recommenders(folder):
    """`layers.py` has torch's own names, TD7 embeds states, and old specs have logs' settings."""
    words = re.compile(r"(?i)recommend|catalog|\bratings?\b|embedding(?!\b)|recsys|hit_rate")
    found = [
        f"{path.relative_to(ROOT)}: {line.strip()}"
        for path in (ROOT / folder).rglob("*.py")
        for line in path.read_text(encoding="utf-8").splitlines()
        if words.search(re.sub("(?i)embedding", "", line) if path.name == "td7.py" else line)
        and path.name not in ("layers.py", "log_settings.py", "migrations.py")
    ]
    assert found == []


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"torch", "numba", "numpy", "gymnasium", "pydantic"}),
        (["init"], {"torch", "numba", "gymnasium"}),
        (["inspect", "buffer.npz"], {"torch", "gymnasium"}),
    ],
)
def test_light_commands_import_no_heavy_library(arguments, unwanted, tmp_path):
    buffer = Buffer(2)
    buffer.add(0.0, 0, 1, 1.0)
    buffer.save(tmp_path / "buffer.npz")
    command = [sys.executable, "-X", "importtime", "-m", "rlbuf_cli", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & unwanted


def test_training_starts_without_the_slow_imports_that_it_may_not_need():
    code = "import sys, rlbuf_cli.app, rlbuf_cli.terminal.scores, rlbuf.training.run.session"
    code += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" in loaded
    assert not {"scipy.sparse", "scipy.special", "polars", "matplotlib"}.intersection(loaded)
