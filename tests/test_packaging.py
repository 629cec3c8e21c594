import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_source_file_and_takes_no_common_name(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    files = [name for name in tracked if (ROOT / name).is_file()]
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)

    # With no --wheel, the wheel is built from the sdist, which is so tested too.
    command = [sys.executable, "-m", "build", "--no-isolation"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}

    expected = {name for name in files if name.startswith("rlbuf_cli/")} | {"rlbuf/examples.yaml"}
    expected |= {
        f"rlbuf/{n}"
        for n in files
        if n.startswith(
            ("agents/", "buffers/", "core/", "envs/", "readers/", "recsys/", "training/")
        )
    }
    assert held == expected
