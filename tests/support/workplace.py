"""A fixture that gives a test an empty working directory, and undoes what its imports do."""

import os
import sys
import textwrap
from pathlib import Path

import gymnasium as gym
import pytest
import toy_envs

from rlbuf.core.registry import PARTS, is_built_in


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(toy_envs.Counting, "made", 0)
    for name in ("RLBUF_DEBUG", "COLUMNS", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    modules, known = set(sys.modules), {role: set(parts) for role, parts in PARTS.items()}
    yield
    for role, parts in PARTS.items():
        for name in parts.keys() - known.get(role, ()):
            if not is_built_in(parts[name]):
                del parts[name]
    for name in sys.modules.keys() - modules:
        if str(tmp_path) in str(getattr(sys.modules[name], "__spec__", "")):
            del sys.modules[name]
    for name in [name for name in gym.registry if name.startswith("Mine")]:
        del gym.registry[name]


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path
