"""An older study is known again by its runs' specs, and goes on only if it still holds."""

import json
from pathlib import Path

import pytest
from command_line import rlbuf
from matplotlib.figure import Figure
from released_files import same_gymnasium, unpack
from studies import check_here

from rlbuf.training.run import session
from rlbuf.training.run.resolve import resolve
from rlbuf.training.spec.source import SpecSource
from rlbuf.training.studies import migrations, variants
from rlbuf.training.studies.records import Record

from ...released import runs
from ...released.record import STEPS

SPECS = runs.specs("0.2.0", STEPS, hidden=[4], batch_size=4)
del SPECS["default_evaluations"]  # a study had none
SETTLED_BY_DATA = ("sac_memory_demonstrations", "table_iql", "log_attention_reinforce")


@pytest.mark.parametrize("name", SPECS)
def test_a_spec_leads_to_the_defaults_of_then(name, monkeypatch):
    """If this fails after a default has changed, saved/migrations.py lacks the old one."""
    run = Record(unpack("0.2.0", name))
    monkeypatch.syspath_prepend(Path("installed").absolute())
    source = SpecSource(SPECS[name], name, Path.cwd())
    settle = session.check if name in SETTLED_BY_DATA else resolve  # which is quicker
    variant = variants.Variant(name, settle(source).to_dict(), None, source)
    assert migrations.differences(run, migrations.as_begun(variant)) == set()


def continued(out, *changes):
    cells = variants.grid(["study.yaml"], [], ["buffer.sampler=uniform,rank"], changes)
    return migrations.continued(variants.variants_of(cells, variants.Checker()), out, None)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@same_gymnasium
def test_a_variant_that_is_added_has_the_old_defaults_too(release, monkeypatch):
    check_here(monkeypatch)
    (_, old), (added, new) = continued(unpack(release, "compare_finished"))
    assert old.name == "buffer.sampler=uniform-0adbfeb5"
    assert [file.name for file in new.iterdir()] == ["sources.json"]
    assert (added.values["env"]["normalize"], added.values["eval"]["share"]) == (False, None)


@pytest.mark.parametrize("change", ["setting", "new setting", "code", "unlisted code", "file"])
def test_runs_that_came_from_anything_else_are_not_reused(change, monkeypatch):
    check_here(monkeypatch)
    out = unpack("0.2.0", "compare_finished")
    (record,) = out.glob("*uniform*/seed-0/code.json")
    changes = {"setting": ["agent.lr=null"], "new setting": ["train.init_cloning=0.5"]}
    if change == "code":
        record.write_text(json.dumps(json.loads(record.read_text()) | {"./parts.py": "0" * 16}))
    elif change == "unlisted code":  # as of 0.1.0, which noted only the files that it found
        record.unlink()
        (record.parents[1] / "sources.json").write_text(json.dumps([["parts.py", "0" * 64]]))
    elif change == "file":
        (record.parents[1] / "sources.json").write_text(json.dumps([["map.csv", "0" * 64]]))
    assert continued(out, *changes.get(change, ())) == []


def test_the_first_releases_unmarked_plot_is_replaced():
    out = unpack("0.1.0", "compare_finished")
    Figure().savefig(out / "curves.png")
    rlbuf("report", out).ok()
