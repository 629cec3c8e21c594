"""Time and memory to start training on a generated log of 20 million rows and 500,000 items."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SPEC = "data: {path: log.csv, cache: cache}"
LIMITS = {"first start": 55, "second start": 10}
MOST_AT_START, MOST_BYTES = 2.5e9, 6e9


def write_log(path: Path) -> None:
    import polars as pl

    from rlbuf.recsys.logs import synthetic

    pl.DataFrame(synthetic.generate(users=400_000, items=500_000, rows=20_000_000)).write_csv(path)


def start(folder: Path) -> tuple[float, float, float]:
    """Seconds until training begins, and the peak memory by then and in the whole run."""
    (folder / "spec.yaml").write_text(SPEC)
    command = [
        sys.executable,
        "-m",
        "rlbuf_cli",
        "train",
        "spec.yaml",
        "--out",
        "run",
        "--overwrite",
    ]
    began, seconds, so_far = time.perf_counter(), float("inf"), 0
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        for line in process.stderr:
            print(f"{time.perf_counter() - began:6.1f} s  {line}", end="", file=sys.stderr)
            if line.startswith("log-bc"):
                seconds = time.perf_counter() - began
                if (status := Path(f"/proc/{process.pid}/status")).exists():
                    so_far = 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the run failed")
    return seconds, so_far, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, since a child inherits its parent's peak memory.
        writer = multiprocessing.Process(target=write_log, args=(Path(name, "log.csv"),))
        writer.start()
        writer.join()
        for label, most_seconds in LIMITS.items():
            seconds, so_far, peak = start(Path(name))
            missed |= seconds > most_seconds or so_far > MOST_AT_START or peak > MOST_BYTES
            print(f"{label}: {seconds:.1f} s, {so_far / 1e9:.2f} GB; {peak / 1e9:.2f} GB in all")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
