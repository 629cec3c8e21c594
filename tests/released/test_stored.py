"""Runs, buffers and studies that a release wrote open whole, and go on to do what it did."""

import json
import warnings
from pathlib import Path

import pytest
from released_files import RELEASED, same_gymnasium, unpack
from workplace import workplace  # noqa: F401

from .replaying import arithmetic, replay

RESULTS = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(RELEASED.glob("*/results.json"))
}

# Resuming fits a log's embeddings again, the simulator and an estimate are fitted at each use, and
# an open episode goes on only if it replays to the bit. So these hold on like processors alone.
BY_PROCESSOR = {
    ("ppo_grid_top_k", "log_"): ("resumed",),
    ("slates_", "table_"): ("resumed", "eval"),
}
# These went on wrongly under their release, and go on rightly: a fixed entropy weight drifted, and
# evaluation lacked a wrapper's statistics. So they must resume, but not to the same figures.
MENDED = ("weight_decay_fixed_entropy", "normalized_observations")
# An estimate is made anew at each use, by today's method. The weights and losses must not differ.
ESTIMATED = (
    "estimates", "logged", "findings", "effective_rows", "far_share", "eval/estimated_return",
    "eval/logged_return", "eval/effective_rows", "eval/validation_estimated_return",
)  # fmt: skip


def differences(old, new, path, skipped=()):
    """Keys may be added, and floats may be as far apart as two processors leave them."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in [key for key in old if key not in skipped]:
            yield from differences(old[key], new.get(key, "absent"), f"{path}.{key}", skipped)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, part in enumerate(old):
            yield from differences(part, new[index], f"{path}[{index}]", skipped)
    elif new != (pytest.approx(old, rel=1e-3, abs=1e-5) if isinstance(old, float) else old):
        yield f"{path} was {old!r}, and is now {new!r}"


def cases():
    """A study that goes on starts several processes, so CI takes one."""
    for release, results in RESULTS.items():
        for kind, path in (key.split() for key in results if key != "arithmetic"):
            is_slow = kind == "study" and (release, path) != ("0.2.0", "compare_stopped")
            marks = [pytest.mark.slow] * is_slow + [same_gymnasium] * (kind == "study")
            yield pytest.param(release, kind, path, marks=marks)


@pytest.mark.parametrize(("release", "kind", "path"), list(cases()))
def test_it_opens_and_goes_on_as_it_did(release, kind, path, monkeypatch):
    unpack(release, path)
    monkeypatch.syspath_prepend(Path("installed").absolute())
    skipped = next((keys for names, keys in BY_PROCESSOR.items() if path.startswith(names)), ())
    if RESULTS[release]["arithmetic"] == arithmetic():
        skipped = ()
    elif skipped:
        warnings.warn(f"another processor: {skipped} are not compared", stacklevel=1)
    skipped += ("resumed",) * (path in MENDED) + ESTIMATED * path.startswith("table_")
    expected = RESULTS[release][f"{kind} {path}"]
    found = list(differences(expected, replay(kind, path), path, skipped))
    assert not found, "\n".join(found[:20])
