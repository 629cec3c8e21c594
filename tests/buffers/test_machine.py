"""What the machine may refuse: room for numba's cache, the compiler itself, and memory."""

import os
import subprocess
import sys

import pytest

from rlbuf.buffers import Buffer
from rlbuf.core import machine

KERNELS = """
import resource, signal
from rlbuf.core.data import kernel

@kernel
def one(): return {}

@kernel
def two(): return 2

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, ({}, -1))
print(one(), two())
"""


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_a_full_disk_is_noted_once_and_leaves_no_stale_kernel(tmp_path):
    script, cache = tmp_path / "kernels.py", str(tmp_path / "cache")
    script.write_text(KERNELS.format(100, -1))
    assert python(script, NUMBA_CACHE_DIR=cache).stderr == ""
    script.write_text(KERNELS.format(1, 3000))  # room for an index, and not for the code
    for _ in range(2):
        done = python(script, NUMBA_CACHE_DIR=cache)
        assert (done.stdout, done.stderr.count("Kernels are not cached")) == ("1 2\n", 1)


def test_an_edit_to_anything_that_a_kernel_reaches_compiles_it_again(tmp_path):
    head = "from rlbuf.core.data import kernel\n"
    (tmp_path / "near.py").write_text(
        f"{head}import far\nfrom numbers_here import STEP\n"
        "@kernel\ndef two(): return far.three() + STEP"
    )
    (script := tmp_path / "main.py").write_text(
        f"{head}from near import two\n@kernel\ndef one(): return two()\nprint(one())"
    )
    for far, step in ((1, 10), (2, 10), (2, 20)):
        (tmp_path / "far.py").write_text(f"{head}@kernel\ndef three(): return {far}")
        (tmp_path / "numbers_here.py").write_text(f"STEP = {step}")
        done = python("-B", script, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert done.stdout == f"{far + step}\n"


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000\n", "job/step/cpu.max": "max 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100\n"}, 3),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100\n"}, 8),
    ],
)
def test_a_containers_share_of_the_processor_counts(own, files, cores, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert machine.usable_cores() == cores


def test_disabling_the_compiler_is_one_clear_error():
    done = python("-c", "import rlbuf.buffers", NUMBA_DISABLE_JIT="1")
    assert done.returncode == 1 and "NUMBA_DISABLE_JIT is set" in done.stderr.splitlines()[-1]
    done = python("-m", "rlbuf_cli", "train", "cartpole-dqn", NUMBA_DISABLE_JIT="1")
    assert done.returncode and done.stderr.startswith("error: NUMBA_DISABLE_JIT is set")


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/memory.max": "5000\n", "job/step/memory.max": "max\n"}),
        ("0::/job/step", {"job/memory.max": "9000\n", "job/step/memory.max": "5000\n"}),
        ("4:cpu,memory:/job/step\n0::/", {"memory/job/memory.limit_in_bytes": "5000\n"}),
        ("4:memory:/hidden", {"memory/memory.stat": "rss 1\nhierarchical_memory_limit 5000\n"}),
        ("", {"memory.max": "5000\n"}),
    ],
)
def test_the_lowest_limit_of_any_cgroup_above_us_counts(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own, "other/memory.max": "1"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    with pytest.raises(MemoryError, match="has 5.0 kB of memory"):
        Buffer(10_000).add([0.0], 0, 0.0, [0.0], terminated=False)
