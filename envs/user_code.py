"""Finding and importing the user's file, module or package."""

import hashlib
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from rlbuf.core import startup
from rlbuf.core.errors import EnvError, describe

ROOT_MARK = f"{os.sep}.{os.sep}"
"""In a located path, what follows this mark is the module's name. Only used where it is needed."""

added_folders: set[str] = set()
"""What `load` has put on `sys.path`."""


def locate(name: str, folders: Sequence[Path]) -> str:
    """An absolute path if the code is in one of the folders; else the name of an installed module.

    Nothing is imported.
    """
    if os.path.isabs(name) and ROOT_MARK in name and os.path.exists(name):
        return name
    is_module = all(part.isidentifier() for part in name.split(".")) and not name.endswith(".py")
    stems = [name.replace(".", os.sep)] if is_module else [os.path.expanduser(name)]
    for folder in folders:
        folder = folder.resolve()
        for candidate in (f"{stem}{end}" for stem in stems for end in ("/__init__.py", ".py", "")):
            path = Path(os.path.normpath(folder / candidate))
            if os.path.isfile(path) and path.suffix == ".py":
                return _marked(path.parent if path.name == "__init__.py" else path, folder)
            if os.path.isdir(path) and not (is_module and _installed(name)):
                raise EnvError(
                    f"{path} is a folder with no __init__.py, so importing it would run nothing. "
                    "Name the file in it that registers your env."
                )
    if is_module and _installed(name):
        return name
    places = " or ".join(dict.fromkeys(str(folder.resolve()) for folder in folders))
    where = "" if os.path.isabs(name) else f" in {places}"
    raise EnvError(f"there is no {name}{where}" + (", and it is not installed" * is_module))


def _installed(name: str) -> bool:
    top = name.partition(".")[0]
    return top in sys.modules or find_spec(top) is not None


def _package_root(path: Path) -> Path:
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root


def _marked(path: Path, folder: Path) -> str:
    """Folders without __init__.py can be packages too, but the path alone does not show that."""
    if folder in _package_root(path).parents:
        relative = path.relative_to(folder)
        if all(part.isidentifier() for part in relative.with_suffix("").parts):
            return f"{folder}{ROOT_MARK}{relative}"
    return str(path)


def load(located: str) -> ModuleType:
    """Import what `locate` found, so that its own imports work."""
    startup.admit(located)
    try:
        return _load_path(located) if os.path.isabs(located) else importlib.import_module(located)
    except EnvError:
        raise
    except (Exception, SystemExit) as error:
        raise EnvError(f"importing {Path(located)} failed: {describe(error)}") from error


def root_of(located: str) -> Path:
    """The folder from which a located file or package is imported."""
    is_marked = ROOT_MARK in located
    return Path(located.partition(ROOT_MARK)[0]) if is_marked else _package_root(Path(located))


def _load_path(located: str) -> ModuleType:
    path, root = Path(located), root_of(located)
    parts = path.relative_to(root).with_suffix("").parts
    source = path / "__init__.py" if path.is_dir() else path
    # The second is for a script's imports of its neighbours.
    for place, folder in ((0, str(root)), (len(sys.path) + 1, str(_package_root(path)))):
        if folder not in sys.path:
            sys.path.insert(place, folder)
            added_folders.add(folder)
    importlib.invalidate_caches()

    if all(part.isidentifier() for part in parts) and _leads_to(parts[0], root):
        return importlib.import_module(".".join(parts))
    if len(parts) > 1 and ROOT_MARK not in located:
        raise EnvError(
            f"the package {root / parts[0]} cannot be imported under the name {parts[0]!r}, "
            "which is taken or is not a Python name. Rename its folder."
        )
    name = f"rlbuf_user_{hashlib.sha256(os.fsencode(source)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, source)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _leads_to(top: str, root: Path) -> bool:
    """Whether importing this name gives the code in `root`, and not some other module."""
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else ()
    return any(Path(place).parent == root for place in places)
