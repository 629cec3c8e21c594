"""Which changes make a run stale: those to what it really loaded."""

import shutil
import sys
from pathlib import Path

import pytest
from workplace import write

from rlbuf.envs import user_code
from rlbuf.training.cluster.code_bundle import CodeBundle
from rlbuf.training.cluster.footprint import Usage
from rlbuf.training.studies.provenance import Recorder, changed_since

SIM = """
    import importlib, runpy, mine_physics

    importlib.import_module("mine_" + "computed")
    runpy.run_path("scripts/" + "setup.py")
    open("tab" + "le.csv").close()
    open("visits.txt", "a").close()
    open("visits.txt").close()
    MODEL = ("assets", "cart.xml")  # for a compiled library to open

    def never():
        import mine_unused
"""
USED = {
    "mine_sim/__init__.py": "mine_sim/__init__.py",
    "mine_computed.py": "mine_computed.py",
    "scripts/setup.py": "scripts/setup.py",
    "table.csv": "table.csv",
    "mine_sim/assets/cart.xml": "mine_sim/assets/cart.xml",
    "../site/mine_physics/__init__.py": "mine_physics",
}
UNUSED = ["mine_unused.py", "mine_sim/other.py", "visits.txt", "../site/mine_physics/other.py"]
METADATA = "../site/mine_physics-1.dist-info/METADATA"


def changed(places=None):
    bundle = CodeBundle({}, Path.cwd(), Usage(frozenset(), frozenset(), places or {}))
    return changed_since([Path("run")], bundle, None)


@pytest.fixture
def recorder(workplace, monkeypatch):
    Path("project/run").mkdir(parents=True)
    monkeypatch.chdir("project")
    for name in (*USED, *UNUSED):
        write(name, "")
    write("mine_sim/__init__.py", SIM)
    write(METADATA, "Name: mine_physics\nVersion: 1")
    sys.path.insert(0, str(Path("../site").resolve()))
    recorder = Recorder(Path("run"), True, Path.cwd(), None)
    user_code.load(user_code.locate("mine_sim", [Path.cwd()]))
    yield recorder
    recorder._footprint.close()


def test_a_change_counts_if_the_run_loaded_the_file(recorder):
    recorder.update()
    for name in UNUSED:
        write(name, "# changed")
    assert changed() == set()
    for name in USED:
        write(name, "# changed")
    assert changed() == set(USED.values())


def test_a_project_may_move_but_a_package_may_not_be_replaced(recorder, monkeypatch):
    recorder.update()
    monkeypatch.chdir(shutil.copytree(".", "../moved"))
    assert changed() == set()
    own = write("mine_physics/__init__.py", "# found first").parent.absolute()
    assert changed({"mine_physics": [str(own)]}) == {"mine_physics"}
    write(METADATA, "Name: mine_physics\nVersion: 2")
    assert changed() == {"mine_physics"}


def test_a_module_that_is_edited_just_after_it_was_loaded_counts_as_changed(recorder):
    recorder._footprint.close()  # or it would take the edit for the run's own output
    write("mine_computed.py", "# changed")
    recorder.update()
    assert changed() == {"mine_computed.py"}
