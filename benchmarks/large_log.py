"""Time and memory to start training on a generated log of 20 million rows and 500,000 items."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SPEC = "data: {path: log.csv, cache: cache}"
LIMITS = {"first start": (180, 4e9), "second start": (10, 4e9)}


def write_log(path: Path) -> None:
    import polars as pl

    from rlbuf.recsys.logs import synthetic

    pl.DataFrame(synthetic.generate(users=400_000, items=500_000, rows=20_000_000)).write_csv(path)


def start(folder: Path) -> tuple[float, float]:
    """Seconds until the first line of training progress, and the peak memory of a short run."""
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
    began, seconds = time.perf_counter(), float("inf")
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        for line in process.stderr:
            print(f"{time.perf_counter() - began:6.1f} s  {line}", end="", file=sys.stderr)
            if line.startswith("log-bc"):
                seconds = time.perf_counter() - began
                if (status := Path(f"/proc/{process.pid}/status")).exists():
                    peak = int(status.read_text().partition("VmHWM:")[2].split()[0])
                    print(f"{peak * 1024 / 1e9:.2f} GB at the peak so far")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the run failed")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, since a child inherits its parent's peak memory.
        writer = multiprocessing.Process(target=write_log, args=(Path(name, "log.csv"),))
        writer.start()
        writer.join()
        for label, (most_seconds, most_bytes) in LIMITS.items():
            seconds, peak = start(Path(name))
            missed |= seconds > most_seconds or peak > most_bytes
            print(f"{label}: {seconds:.1f} s, {peak / 1e9:.2f} GB at the peak", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
