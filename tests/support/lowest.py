"""Prints the lower bounds in pyproject.toml as pins. The arguments name extras to leave out."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [group for name, group in project["optional-dependencies"].items() if name not in sys.argv]
# An extra comes after the dependencies, so its bound replaces theirs.
bounds = dict(
    requirement.partition(",")[0].split(">=")
    for group in (project["dependencies"], *extras)
    for requirement in group
    if not requirement.startswith("rlbuf[")
)
for name, bound in bounds.items():
    print(f"{name}=={bound}")
