"""What is sent to a worker, and what counts as the same settings and data."""

import pickle
import shutil
from pathlib import Path

import pytest
from workplace import write

from rlbuf.training.cluster.code_bundle import CodeBundle, Sent, pack, portable, settle
from rlbuf.training.cluster.footprint import Usage

NAMED = ["maps/town.txt", "shown.npz", "tables/a.csv", "start/best/manifest.json", "extra/mesh.stl"]
OTHERS = ["maps/other.txt", "cache/log.npz", "start/buffer.npz", "extra/.env", "ppo",
          "start/checkpoint/rows-0123456789abcdef.npz"]  # fmt: skip


@pytest.fixture(autouse=True)
def files(workplace, monkeypatch):
    for name in NAMED + OTHERS:
        write(f"project/{name}", name)
    monkeypatch.chdir("project")


def spec(seed=0):
    here = Path.cwd()
    return {
        "seed": seed,
        "env": {"kwargs": {"map": "maps/town.txt", "mode": "maps", "root": str(here)}},
        "data": {"tables": [str(here / "tables/a.csv")], "cache": str(here / "cache")},
        "agent": {"kind": "ppo"},
        "buffer": {"demonstrations": {"path": str(here / "shown.npz")}},
        "train": {"init_from": str(here / "start")},
    }


def bundle():
    return CodeBundle(spec(), Path.cwd(), Usage(frozenset(), frozenset(), {}), [Path("extra")])


def test_the_named_files_are_sent_and_found_again(tmp_path):
    sent = bundle()
    values, folder = settle(sent.addressed(spec()), str(Path.cwd()), sent.pack(), tmp_path / "far")
    arrived = {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}
    assert arrived == set(NAMED)
    assert values["train"]["init_from"] == str(folder / "start") != spec()["train"]["init_from"]
    assert values["env"] == spec()["env"]


@pytest.mark.parametrize("name", NAMED + OTHERS)
def test_a_change_counts_if_the_spec_names_the_file(name):
    before = bundle()
    fingerprint = before.fingerprint(spec())
    write(name, "changed")
    assert (bundle().fingerprint(spec()) != fingerprint) == before.has_changed == (name in NAMED)


def test_neither_the_seed_nor_the_projects_place_counts(monkeypatch):
    before = bundle().fingerprint(spec())
    monkeypatch.chdir(shutil.copytree(".", "../moved"))
    assert bundle().fingerprint(spec(seed=5)) == before


@pytest.mark.parametrize("home", [r"C:\Users\me", r"\\server\share\me", "D:/me"])
def test_a_path_from_windows_is_a_path_on_the_worker(home, tmp_path):
    packed = pack({portable(rf"{home}\sim\plant.py"): Path("ppo")})
    values = {"env": {"entry_point": Sent(portable(rf"{home}\.\sim\plant.py:Plant"))}}
    there, folder = settle(pickle.loads(pickle.dumps(values)), portable(home), packed, tmp_path)
    assert there["env"]["entry_point"] == f"{folder}/./sim/plant.py:Plant"
    assert (folder / "sim/plant.py").read_text() == "ppo" and folder.name == "me"
