"""Paused runs that a release wrote go on to do what it did with them."""

import json
import tarfile
import warnings
from pathlib import Path

import pytest

from .replaying import arithmetic, replay
from .runs import RELEASES

RESULTS = {folder: json.loads((folder / "results.json").read_text()) for folder in RELEASES}

# Resuming fits a log's embeddings again, the simulator and an estimate are fitted at each use, and
# an open episode goes on only if it replays to the bit. So these hold on like processors alone.
AFTER_RESUMING = ("resumed", "metrics")
BY_PROCESSOR = {
    "ppo_grid_top_k": AFTER_RESUMING,
    "log_flat_ddpg": AFTER_RESUMING,
    "log_gru_bc": AFTER_RESUMING,
    "log_own_encoder": AFTER_RESUMING,
    "log_attention_reinforce": AFTER_RESUMING,
    "table_iql": ("eval", "best", *AFTER_RESUMING),
    "slates_ddpg": ("eval", "best", *AFTER_RESUMING),
    "slates_ppo": ("eval", "best", *AFTER_RESUMING),
}


def computes_as_recorded(folder, run):
    """The signs of the simulator's embeddings also depend on the number of threads."""
    then, now = json.loads((folder / "arithmetic.json").read_text()), arithmetic()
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


def cases():
    """CI takes each run from the first release that had it."""
    seen = set()
    for folder, results in RESULTS.items():
        for run in results:
            marks = [pytest.mark.slow] * (run in seen)
            yield pytest.param(folder, run, id=f"{folder.name}-{run}", marks=marks)
        seen |= results.keys()


@pytest.mark.parametrize(("folder", "run"), list(cases()))
def test_a_run_scores_draws_acts_and_resumes_as_it_did(folder, run, monkeypatch):
    expected = RESULTS[folder][run]
    with tarfile.open(folder / "runs.tar.xz") as archive:
        others = RESULTS[folder].keys() - {run}
        wanted = [member for member in archive if member.name.partition("/")[0] not in others]
        archive.extractall(members=wanted, filter="data")
    monkeypatch.syspath_prepend(Path("installed").absolute())
    if run in BY_PROCESSOR and not computes_as_recorded(folder, run):
        warnings.warn(f"another processor: {BY_PROCESSOR[run]} are not compared", stacklevel=1)
        resumed = {key: expected["resumed"][key] for key in ("steps", "finished")}
        expected = {key: part for key, part in expected.items() if key not in BY_PROCESSOR[run]}
        expected["resumed"] = resumed
    found = list(differences(expected, replay(run), run))
    assert not found, "\n".join(found)
