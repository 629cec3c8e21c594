"""What this process may use of its machine, which in a container is less than it can see."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def numbers_in(file: Path, pattern: str = r"\b(\d+)\b") -> list[int]:
    try:
        return list(map(int, re.findall(pattern, file.read_text(), re.MULTILINE)))
    except OSError:
        return []


def cgroups(controller: str) -> Iterator[Path]:
    """The folders of our cgroup and of all above it, in version 2 and version 1."""
    own: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for line in os.fsdecode(OWN_CGROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    for name in ("", controller):
        group = Path(own.get(name, ""))
        yield from (CGROUPS / name / part for part in (group, *group.parents))


def usable_cores() -> int:
    """Those that it may run on, or as many as its cgroups give it the time of."""
    has_mask = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    for folder in cgroups("cpu"):
        quota, period = (folder / f"cpu.cfs_{part}_us" for part in ("quota", "period"))
        old = numbers_in(quota, r"^(\d+)$") + numbers_in(period)
        for limit in (numbers_in(folder / "cpu.max"), old):
            if len(limit) == 2:  # with none, the quota is `max` or -1
                cores = min(cores, max(limit[0] // limit[1], 1))
    return cores
