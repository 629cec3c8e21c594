import contextlib
from pathlib import Path

import pytest
from workplace import write

from rlbuf.core.errors import EnvError
from rlbuf.envs import user_code
from rlbuf.envs.collect.env_processes import start_group
from rlbuf.envs.factory import EnvFactory

REGISTER = """
import gymnasium, toy_envs
gymnasium.register("Mine-v0", toy_envs.Counting, kwargs={"lengths": [LENGTH]})
"""

LAYOUTS = {
    "a file with a neighbour": (
        "lib/my env.py",
        {"lib/my env.py": "from sizes import LENGTH" + REGISTER, "lib/sizes.py": "LENGTH = 1"},
    ),
    "a file named as a standard module": ("random.py", {"random.py": "LENGTH = 1" + REGISTER}),
    "a package named envs": (
        "envs",
        {
            "envs/__init__.py": "from .grid import LENGTH" + REGISTER,
            "envs/grid.py": "from envs.sizes import LENGTH",
            "envs/sizes.py": "from settings import LENGTH",
            "settings.py": "LENGTH = 1",
        },
    ),
    "a file in a package": (
        "lab/grid.py",
        {"lab/__init__.py": "LENGTH = 1", "lab/grid.py": "from . import LENGTH" + REGISTER},
    ),
    "a namespace package": (
        "lab.tasks.grid",
        {
            "lab/tasks/grid.py": "from ..sizes import LENGTH" + REGISTER,
            "lab/sizes.py": "LENGTH = 1",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_users_code_and_its_own_imports_work_here_and_in_a_worker(layout):
    name, files = LAYOUTS[layout]
    for path, text in files.items():
        write(Path("project", path), text)
    recipe = EnvFactory("Mine-v0", imports=[user_code.locate(name, [Path("project")])])
    for workers in (0, 1):
        with contextlib.closing(start_group(recipe, 1, workers)) as group:
            assert group.step([0], group.reset([0], [0])).terminated.all()


def test_code_is_looked_for_in_each_folder_in_turn_and_then_among_installed_packages():
    for path in ("a/both.py", "b/both.py", "b/second.py"):
        write(path, "")
    found = [user_code.locate(name, [Path("a"), Path("b")]) for name in ("both", "second", "json")]
    assert found == [str(Path("a/both.py").resolve()), str(Path("b/second.py").resolve()), "json"]


def test_two_files_of_one_name_stay_apart_and_each_runs_once():
    paths = [str(write(f"{n}/mine.py", f"NAME = {n!r}").absolute()) for n in "ab"]
    first, second, again = map(user_code.load, [*paths, paths[1]])
    assert (first.NAME, second.NAME) == ("a", "b") and again is second


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\n1 / 0", r"ZeroDivisionError.*mine.py:2"),
        ("def (", r"SyntaxError.*line 1"),
        ("import not_a_module", "No module named 'not_a_module'"),
        ("raise SystemExit(3)", "SystemExit"),
    ],
)
def test_a_failing_import_points_at_the_users_line(text, message):
    with pytest.raises(EnvError, match=message):
        user_code.load(str(write("mine.py", text).absolute()))
