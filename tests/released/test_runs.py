"""Paused runs that release 0.1.0 wrote go on to do what it did with them."""

import json
import tarfile
from pathlib import Path

import pytest

from .replaying import replay

FOLDER = Path(__file__).parent / "0.1.0"
RESULTS = json.loads((FOLDER / "results.json").read_text())


def differences(old, new, path):
    """Keys may be added, and floats may be as far apart as two processors leave them."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, part in old.items():
            yield from differences(part, new.get(key, "absent"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, part in enumerate(old):
            yield from differences(part, new[index], f"{path}[{index}]")
    elif new != (pytest.approx(old, rel=1e-3, abs=1e-5) if isinstance(old, float) else old):
        yield f"{path} was {old!r}, and is now {new!r}"


@pytest.mark.parametrize("run", RESULTS)
def test_a_run_scores_draws_acts_and_resumes_as_it_did(run, monkeypatch):
    with tarfile.open(FOLDER / "runs.tar.xz") as archive:
        wanted = [m for m in archive if m.name.partition("/")[0] not in RESULTS.keys() - {run}]
        archive.extractall(members=wanted, filter="data")
    monkeypatch.syspath_prepend(Path("installed").absolute())
    found = list(differences(RESULTS[run], replay(run), run))
    assert not found, "\n".join(found)
