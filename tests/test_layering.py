import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from rlbuf.buffers import Buffer

ROOT = Path(__file__).parent.parent


def imports(folder):
    """(file, name) for all that the folder's files import, with names in full."""
    for path in (ROOT / folder).rglob("*.py"):
        file = path.relative_to(ROOT)
        package = ".".join(["rlbuf", *file.parent.parts])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file.as_posix(), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                yield from ((file.as_posix(), f"{module}.{alias.name}") for alias in node.names)


def is_within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@pytest.mark.parametrize("folder", ["agents", "envs"])
def test_agents_and_envs_know_only_the_buffers_data_types(folder):
    ours = [(file, name) for file, name in imports(folder) if is_within(name, "rlbuf", "rlbuf_cli")]
    assert ours
    assert [
        use for use in ours if not is_within(use[1], f"rlbuf.{folder}", "rlbuf.buffers.data")
    ] == []


def test_buffers_need_only_numpy_and_numba():
    allowed = ("rlbuf.buffers", "numpy", "numba", "llvmlite", *sys.stdlib_module_names)
    others = {use for use in imports("buffers") if not is_within(use[1], *allowed)}
    assert others == {("buffers/data/batch.py", "torch")}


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
