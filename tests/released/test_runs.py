"""Paused runs that release 0.1.0 wrote go on to do what it did with them."""

import json
import tarfile
import warnings
from pathlib import Path

import pytest

from .replaying import arithmetic, replay

FOLDER = Path(__file__).parent / "0.1.0"
RESULTS = json.loads((FOLDER / "results.json").read_text())

# Resuming fits a log's embeddings again, every use of the simulator fits it again, and an open
# episode goes on only if it replays to the bit. These results thus hold on like processors alone.
AFTER_RESUMING = ("resumed", "metrics")
BY_PROCESSOR = {
    "ppo_grid_top_k": AFTER_RESUMING,
    "log_flat_ddpg": AFTER_RESUMING,
    "log_gru_bc": AFTER_RESUMING,
    "log_own_encoder": AFTER_RESUMING,
    "slates_ddpg": ("eval", "best", *AFTER_RESUMING),
    "slates_ppo": ("eval", "best", *AFTER_RESUMING),
}


def computes_as_recorded(run):
    """The signs of the simulator's embeddings also depend on the number of threads."""
    then, now = json.loads((FOLDER / "arithmetic.json").read_text()), arithmetic()
    return then == now if run.startswith("slates") else then["rounding"] == now["rounding"]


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
    expected = RESULTS[run]
    if run in BY_PROCESSOR and not computes_as_recorded(run):
        warnings.warn(f"another processor: {BY_PROCESSOR[run]} are not compared", stacklevel=1)
        expected = {key: part for key, part in expected.items() if key not in BY_PROCESSOR[run]}
        expected["resumed"] = {key: RESULTS[run]["resumed"][key] for key in ("steps", "finished")}
    found = list(differences(expected, replay(run), run))
    assert not found, "\n".join(found)
