"""Which of the user's files a spec depends on."""

import shutil
from pathlib import Path

import pytest
from workplace import write

from rlbuf.training.cluster.code_bundle import CodeBundle, settle

FILES = {
    "sim/__init__.py": "register(entry_point='models.cart:Cart')",
    "sim/parts.py": "def step():\n    import shared\n    load(join(HERE, 'assets', 'cart.xml'))",
    "sim/assets/cart.xml": "<cart/>",
    "sim/assets/mesh.stl": "named only in the XML",
    "models/cart.py": "from . import wheel",
    "models/wheel.py": "open('table.csv')",
    "shared.py": "open('env.log', 'a')",
    "table.csv": "1",
    "env.log": "",
    "maps/town.txt": "",
    "unrelated.py": "",
    "sim/runs/first/metrics.jsonl": "",
}
NOT_SENT = {"unrelated.py", "sim/runs/first/metrics.jsonl"}


def spec(seed=0):
    env = {"import": [str(Path("sim").absolute())], "kwargs": {"map": "maps/town.txt"}}
    return {"seed": seed, "env": env, "train": {}}


def fingerprint(seed=0):
    return CodeBundle.of(spec(seed)).fingerprint(spec(seed))


@pytest.fixture(autouse=True)
def files(workplace):
    Path("project").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("project")
        for name, text in FILES.items():
            write(name, text)
        yield


def test_all_that_the_code_reaches_is_sent_and_found_again(tmp_path):
    packed = CodeBundle.of(spec()).pack()
    values, folder = settle(spec(), str(Path.cwd()), packed, tmp_path / "far")
    arrived = {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}
    assert arrived == FILES.keys() - NOT_SENT
    assert values["env"]["import"] == [str(folder / "sim")] != spec()["env"]["import"]


@pytest.mark.parametrize("name", FILES)
def test_a_change_counts_if_results_may_depend_on_it(name):
    before = fingerprint()
    write(name, FILES[name] + "\n# changed")
    assert (fingerprint() != before) == (name not in {*NOT_SENT, "env.log", "sim/assets/mesh.stl"})


def test_neither_the_seed_nor_the_projects_place_counts(monkeypatch):
    before = fingerprint()
    monkeypatch.chdir(shutil.copytree(".", "../moved"))
    assert fingerprint(seed=5) == before


def test_folders_keep_the_names_that_the_first_release_gave_them():
    data = {"path": "table.csv", "embeddings": "unrelated.py", "cache": "models"}
    data = {key: str(Path(name).absolute()) for key, name in data.items()} | {"separator": "/"}
    values = spec() | {"data": data}
    assert CodeBundle.of(values).fingerprint(values) == "49620f9b"


def test_any_file_that_the_data_section_names_counts():
    file = Path("unrelated.py").absolute()
    values = {"train": {}, "data": {"kind": "mine", "tables": [str(file)]}}
    bundle = CodeBundle.of(values)
    write(file, "changed")
    assert bundle.files == {file} and CodeBundle.of(values).digests != bundle.digests
